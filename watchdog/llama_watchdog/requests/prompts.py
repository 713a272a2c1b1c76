"""A request's prompt and depth, where no log gives them. Its size in bytes is too rough a measure of either."""

from llama_watchdog.model.sources import Source
from llama_watchdog.requests.counters import Rise
from llama_watchdog.requests.figures import Figures
from llama_watchdog.requests.parts import Parts


def add_counters(figures: Figures, parts: Parts) -> None:
    """A request that no source saw may have a part in a rise. Then the reply's tokens differ from the slot's."""
    prompt, reply, task, exchange = parts.prompt_rise, parts.reply_rise, parts.task, parts.exchange
    is_watched = exchange is not None and not (exchange.after_gap or exchange.end_error)
    if reply and task and task.generated:
        is_its_own = abs(reply.tokens - task.generated) <= reply.token_error + reply.untimed
    else:
        is_its_own = reply is not None and (reply.is_one or is_watched)
    if reply and is_its_own and figures["kind"].value == "completion":
        _add_rise(figures, "generated_tokens", "decode", reply)
    shown = task.slot.processed if task and task.slot and task.last else None
    if prompt and (is_watched or is_its_own) and abs(prompt.tokens - (shown or prompt.tokens)) <= prompt.token_error:
        _add_rise(figures, "prompt_tokens", "prefill", prompt)


def _add_rise(figures: Figures, key: str, phase: str, rise: Rise) -> None:
    figures.offer(key, rise.tokens, Source.METRICS, rise.token_error / rise.tokens)
    timed = rise.tokens - rise.untimed
    if rise.seconds > 0 and timed > (phase == "decode"):
        error = rise.second_error / rise.seconds
        figures.offer(f"{phase}_time", rise.seconds, Source.METRICS, error)
        figures.offer(f"{phase}_rate", timed / rise.seconds, Source.METRICS, error + rise.token_error / timed)


def add_prompt(figures: Figures, parts: Parts) -> None:
    if task := parts.task:
        figures.offer("prompt_tokens", task.slot.processed if task.slot and task.last else None, Source.SLOTS)
        figures.offer("cached_tokens", task.slot.cached if task.slot and task.last else None, Source.SLOTS)
        figures.offer("depth", task.depth, Source.SLOTS)
    read, cached, generated = map(figures.number, ("prompt_tokens", "cached_tokens", "generated_tokens"))
    if read and (seconds := figures.number("prefill_time")):
        figures.offer("prefill_rate", read / seconds, figures["prefill_time"].source, figures["prefill_time"].error)
    if read is not None and cached is not None and generated:
        source = figures["cached_tokens"].source
        depth = read + cached + generated - 1  # the last token is not in the context yet
        figures.offer("depth", depth, source, figures.margin("generated_tokens") / max(1.0, depth))
