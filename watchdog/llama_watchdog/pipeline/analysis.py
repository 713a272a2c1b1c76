"""A saved log, judged."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO

from llama_watchdog.collect.logs.saved import NotTextError
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.account import Account, summed
from llama_watchdog.model.marks import Marks
from llama_watchdog.model.points import Request
from llama_watchdog.model.report import Report
from llama_watchdog.model.subjects import name_of
from llama_watchdog.pipeline.experience import OwnPast
from llama_watchdog.pipeline.feeds.log import LogFeed, Start
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.requests import SpeedBand, speeds_by_depth
from llama_watchdog.pipeline.selection import EverHeld
from llama_watchdog.runtimes.llama_server.direct import FOR_A_SAVED_LOG, THROUGH_RUN
from llama_watchdog.runtimes.registry import runtime_named
from llama_watchdog.userfiles.problems import BadInputError


@dataclass(frozen=True)
class Untold:
    """Something that the log cannot tell, and what would."""

    problem: str
    fix: str


@dataclass(frozen=True)
class Analysis:
    report: Report
    starts: list[Start]
    speeds: list[SpeedBand]
    account: Account
    marks: Marks  # of the account
    untold: list[Untold]
    notes: list[str]  # on what could not be read


def analyze(
    file: BinaryIO, rules: Sequence[Rule], on_read: Callable[[int], None], bandwidths: dict[str, float] | None = None
) -> Analysis:
    """Raises BadInputError."""
    feed, place = LogFeed(file, on_read, bandwidths or {}), getattr(file, "name", "<stdin>")
    try:
        report = Monitor(rules, EverHeld(rules, feed.proof), OwnPast()).step(feed, feed.note_start)
    except (NotTextError, OSError) as error:
        raise BadInputError.at(place, str(error)) from None
    if cause := feed.why_nothing():
        raise BadInputError.at(place, "; ".join([cause, *feed.notes()]))
    starts = list(feed.starts.values())
    for server in report.servers if starts else ():
        if server.values.get("server.started") == starts[-1].values.get("server.started"):
            starts[-1] = replace(starts[-1], values=server.values)
    speeds = speeds_by_depth((name_of(request.subject), request) for request in report.requests)
    account, marks = summed(report.requests)
    return Analysis(report, starts, speeds, account, marks, list(_untold(starts, report.requests)), feed.notes())


def _untold(starts: list[Start], requests: Collection[Request]) -> Iterator[Untold]:
    def lacking(signal: str) -> list[Start]:
        return [start for start in starts if signal not in start.values and not start.failure]

    if lacking("model.name"):
        problem = "The start of the log is missing, with the model and its settings."
        yield Untold(problem, "Keep the log from its first line.")
    runtimes = [runtime_named(start.values.get("server.launcher")) for start in starts]
    remedies = next((each for each in runtimes if each.is_launcher), runtime_named(None)).remedies
    if without_layers := lacking("server.gpu_layers"):
        problem = "It does not show how many layers are on the GPU, nor the buffer sizes."
        fix = remedies.no_layers(without_layers[-1].values)
        yield Untold(problem, FOR_A_SAVED_LOG if fix == THROUGH_RUN else fix)
    has_speeds = any(request.number("decode_rate") or request.number("prefill_rate") for request in requests)
    if not has_speeds and not all(start.failure for start in starts):
        problem = "Its requests show no speeds." if requests else "It has no finished request, so no speeds."
        yield Untold(problem, remedies.no_requests_in_saved_log)
    problem = "No log shows heat, power limits, VRAM spill, swapping or other programs' load."
    yield Untold(problem, "Run llama-watchdog beside the server.")
