"""One request's times and speed, from its exchange and from what /slots showed of it."""

from dataclasses import dataclass, field
from itertools import pairwise

from llama_watchdog.collect.server.exchanges import SMALLEST_COMPLETION, Exchange, Mark
from llama_watchdog.collect.server.requests import request_of
from llama_watchdog.collect.server.slots import Task
from llama_watchdog.model.subjects import Values
from llama_watchdog.model.units import Value
from llama_watchdog.runtimes.front import Framing

_FEWEST_TOKENS, _SHORTEST = 4, 0.04  # for a rate. The kernel's clock ticks in up to 10 ms
_SLOWER_THAN_TOKENS = 3  # times, for segments to be reports on the prompt's progress
_SMALL_SHARE = 0.25  # of a request's time, for which an earlier request's speed is a good enough guess


@dataclass
class Figures:
    """A request's signals, each measured or estimated. Keys lack `request.`."""

    values: Values = field(default_factory=dict)
    estimated: list[str] = field(default_factory=list)

    def set(self, key: str, value: Value | None, is_estimate: bool = False) -> None:
        """The first value stands, so the best source comes first."""
        if value is not None and f"request.{key}" not in self.values:
            self.values[f"request.{key}"] = value
            self.estimated += [key] * is_estimate

    def number(self, key: str) -> float | None:
        value = self.values.get(f"request.{key}")
        return None if value is None else float(value)

    def signals(self) -> Values:
        return self.values | ({"request.estimated": " ".join(sorted(self.estimated))} if self.estimated else {})


def time_request(
    exchange: Exchange, task: Task | None, kind: str, usual_rate: float | None, framing: Framing
) -> Figures:
    """`usual_rate` is the decode speed of the server's last measured reply."""
    figures = Figures()
    figures.set("kind", kind)
    figures.set("duration", max(0.0, exchange.end - exchange.start))
    if exchange.is_cut or (task and task.cancelled and exchange.is_stream):
        figures.set("outcome", "cancelled")
    elif is_refusal(exchange) and kind != "rerank":  # a ranking may be as short as an error
        figures.set("outcome", "failed")
        return figures  # its slot still shows the last request's count
    figures.set("outcome", "finished", is_estimate=kind == "rerank" or (exchange.is_stream and task is None))
    if task:
        figures.values = request_of(task, with_observed_rate=False) | figures.values
    if kind != "completion":
        figures.values = without_reply(figures.values)
    elif exchange.is_stream:
        _time_stream(figures, exchange, framing)
    elif task:
        _time_by_slots(figures, exchange, task)
    _guess_wait(figures, usual_rate)
    return figures


def without_reply(values: Values) -> Values:
    return {name: value for name, value in values.items() if name != "request.generated_tokens"}


def is_refusal(exchange: Exchange) -> bool:
    return not (exchange.is_cut or exchange.is_stream) and exchange.reply.size < SMALLEST_COMPLETION


def _time_stream(figures: Figures, exchange: Exchange, framing: Framing) -> None:
    """Each token is a segment, so two marks give the pace, and the pace leads back to the first token."""
    closing = framing.closing if figures.values["request.outcome"] == "finished" else 0
    last = exchange.reply._replace(segments=exchange.reply.segments - closing)
    marks = [*(mark for mark in exchange.marks[:-1] if framing.lead < mark.segments < last.segments), last]
    lead, marks = _split_at_first_token(marks, framing.lead)
    figures.set("generated_tokens", max(1, last.segments - lead), is_estimate=True)
    first = marks[0]
    if last.segments - first.segments < _FEWEST_TOKENS or last.time - first.time < _SHORTEST:
        return
    pace = (last.time - first.time) / (last.segments - first.segments)
    began = max(first.time - (first.segments - lead - 1) * pace, min(exchange.silent_until, first.time), exchange.start)
    figures.set("first_token_time", began - exchange.start)
    figures.set("decode_time", last.time - began)
    figures.set("decode_rate", ((figures.number("generated_tokens") or 1) - 1) / (last.time - began) or None)


def _split_at_first_token(marks: list[Mark], lead: int) -> tuple[int, list[Mark]]:
    """The segments that came before the first token, and the marks from there on."""
    paces = [(after.time - before.time) / (after.segments - before.segments) for before, after in pairwise(marks)]
    middle = next((n for n, mark in enumerate(marks[1:]) if 2 * mark.segments >= marks[-1].segments), None)
    if middle is None:
        return lead, marks
    skipped = next(n for n, pace in enumerate(paces) if n == middle or pace <= _SLOWER_THAN_TOKENS * paces[middle])
    return (marks[skipped - 1].segments if skipped else lead), marks[skipped:]


def _time_by_slots(figures: Figures, exchange: Exchange, task: Task) -> None:
    """A whole reply shows only its end. The polls that saw it generate give the rest."""
    if not (task.first and task.last):
        return
    generated, rest = figures.number("generated_tokens"), exchange.end - task.first.time
    if generated and generated - task.first.count >= _FEWEST_TOKENS and rest >= _SHORTEST and not exchange.is_cut:
        figures.set("decode_rate", (generated - task.first.count) / rest)
    figures.set("decode_rate", task.observed_rate())
    rate = figures.number("decode_rate")
    if rate:
        count = task.last.count + rate * max(0.0, exchange.end - task.last.time)
        figures.set("generated_tokens", round(min(count, task.limit or count)), is_estimate=True)
    if rate or task.first.count == 1:
        began = max(exchange.start, task.first.time - (task.first.count - 1) / (rate or 1))
        figures.set("first_token_time", min(began, exchange.end) - exchange.start)
        figures.set("decode_time", max(0.0, exchange.end - began))


def _guess_wait(figures: Figures, usual_rate: float | None) -> None:
    """For a reply that was too short to be seen in progress."""
    generated, duration = figures.number("generated_tokens"), figures.number("duration") or 0
    if figures.values["request.outcome"] != "finished" or not generated:
        return
    if rate := figures.number("decode_rate"):
        figures.set("first_token_time", max(0.0, duration - (generated - 1) / rate))
    elif generated == 1:
        figures.set("first_token_time", duration)
    elif usual_rate and generated / usual_rate < _SMALL_SHARE * duration:
        figures.set("first_token_time", duration - (generated - 1) / usual_rate, is_estimate=True)
