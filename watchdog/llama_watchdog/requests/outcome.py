"""What a request asked for, and how it ended."""

from llama_watchdog.model.points import TOO_LONG
from llama_watchdog.model.sources import Source
from llama_watchdog.requests.figures import ROUGHLY, Figures
from llama_watchdog.requests.parts import Parts
from llama_watchdog.runtimes.registry import runtime_named


def add_kind(figures: Figures, parts: Parts) -> None:
    """A model that embeds may be asked to generate too, and not every log shows that a server ranks."""
    server, exchange, task = parts.server, parts.exchange, parts.task
    if parts.record:
        figures.offer(
            "kind", "rerank" if server.pooling == "rerank" else parts.record.values.get("request.kind"), Source.LOG
        )
    generates = (exchange and exchange.is_stream and not server.evidence.framing.always_streams) or (
        task and task.first
    )
    figures.offer("kind", "completion" if generates else server.pooling or "completion", parts.seen_in)


def add_outcome(figures: Figures, parts: Parts) -> None:
    record, exchange, task = parts.record, parts.exchange, parts.task
    logged = record and record.values.get("request.outcome")
    is_cut = any(each and each.is_cut for each in (exchange, parts.outer))
    # A front logs the status that it sent before the client left.
    if record and logged and not (record.is_fronts and logged == "finished" and is_cut):
        figures.offer("outcome", logged, Source.LOG)
    elif _died_with_its_server(parts):
        figures.offer("outcome", "failed", Source.SLOTS)
        figures.offer("failure", "its server ended", Source.SLOTS)
    elif is_cut:
        figures.offer("outcome", "cancelled", Source.CONNECTION)
    elif exchange and parts.is_refused:
        figures.offer("outcome", "failed", Source.CONNECTION)
        # A token is at least a byte, and a slot refuses little else.
        context = float(parts.server.values.get("config.slot_context", 0))
        is_too_long = task and not task.first and 0 < context < (exchange.size or 0)
        figures.offer("failure", TOO_LONG if is_too_long else None, Source.CONNECTION, ROUGHLY)
    elif task and task.is_cancelled and figures["kind"].value == "completion":  # or its slot always looks so
        figures.offer("outcome", "cancelled", Source.SLOTS)
    elif parts.breaks_off and not (task and task.generated):
        figures.offer("outcome", "cancelled", Source.CONNECTION, ROUGHLY)
    else:
        is_sure = (task and task.generated) or (exchange and exchange.is_whole)
        figures.offer("outcome", "finished", parts.seen_in, 0 if is_sure else ROUGHLY)


def _died_with_its_server(parts: Parts) -> bool:
    """A launcher may end its child as soon as a request is over, before anybody can ask."""
    server, exchange = parts.server, parts.exchange
    is_answered = exchange is not None and not (exchange.is_cut or parts.breaks_off or parts.is_refused)
    is_unfinished = parts.task is not None and not parts.task.is_over and not is_answered
    return (
        server.evidence.is_gone
        and is_unfinished
        and not runtime_named(server.values.get("server.launcher")).is_launcher
    )
