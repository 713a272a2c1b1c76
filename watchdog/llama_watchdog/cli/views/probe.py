"""`watchdogctl probe` for a person: its progress, then the figures, the findings and the verdict."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from statistics import median

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from llama_watchdog.cli.views.page import Page, verdict
from llama_watchdog.cli.views.status import describe_expected
from llama_watchdog.model.phrases import phrases
from llama_watchdog.model.points import Request
from llama_watchdog.model.report import problems
from llama_watchdog.model.subjects import Values
from llama_watchdog.model.units import SECONDS, TOKEN_RATE, format_value
from llama_watchdog.model.wording import plural
from llama_watchdog.probe.measurement import Step
from llama_watchdog.probe.run import ProbeResult, Teaching

_HEADERS = ("  Step", "Depth", "Read", "Reused", "Prefill", "Decode", "Usual", "First", "Outside")
_LEGEND = (
    "Speeds are in tok/s; Usual is the decode baseline. First is the wait for the first token, and Outside the time "
    "that the server does not account for."
)
_LATEST = 5


@contextmanager
def progress_bar(began: float, budget: float) -> Iterator[Callable[[str], None]]:
    """Yields a function to call with the name of each step as it begins."""
    steps = ["looking at the server"]

    def draw() -> Table:
        spent, row = time.monotonic() - began, Table.grid(padding=(0, 1))
        row.add_row(ProgressBar(budget, spent, width=24), f"{spent:.0f} s of at most {budget:.0f} s:", steps[-1])
        return row

    if not sys.stderr.isatty():
        yield steps.append
        return
    with Live(console=Console(stderr=True), get_renderable=draw, transient=True, refresh_per_second=2):
        yield steps.append


def print_probe(result: ProbeResult) -> None:
    page, requests = Page(), [timed.request for timed in result.requests]
    server = next((each.values for each in result.watched.servers if each.name == result.target.name), {})
    what = phrases("model", server, " ({name})")
    page.line(f"Probed {(result.target.front or result.target).url}{what} for {format_value(result.elapsed, SECONDS)}.")
    if rows := list(_rows(requests)):
        page.blank()
        page.table(_HEADERS, rows)
        page.line(_LEGEND, indent=2, style="dim")
    page.blank()
    for note in _notes(result, requests, server):
        page.line(note)
    page.findings("Seen while it ran", result.watched.findings)
    page.paragraph(_headline(result, requests, server))
    for found in result.verdicts:
        page.finding(replace(found, since=None), ())


def _step(request: Request) -> str:
    return str(request.values["request.step"])


def _was_shared(request: Request) -> bool:
    return request.values.get("request.alone") is False


def _rows(requests: list[Request]) -> Iterator[list[str]]:
    """Requests that are alike share a row of medians."""
    for step, group in groupby(requests, _step):
        alike = list(group)
        if step == Step.DEPTH:
            yield from (_row(step, [request]) for request in alike)
        elif step == Step.SUSTAINED:
            yield _row(step, alike[-_LATEST:])
        elif step != Step.WARM_UP or len(requests) == 1:
            yield _row(step, alike)


def _row(step: str, requests: list[Request]) -> list[str]:
    def cell(key: str, show: Callable[[float], str]) -> str:
        values = [request.number(key) for request in requests if f"request.{key}" in request.values]
        return "~" * any(key in each.estimated for each in requests) + show(median(values)) if values else "-"

    counts = [cell(key, "{:,.0f}".format) for key in ("depth", "prompt_tokens", "cached_tokens")]
    speeds = [cell(key, _speed) for key in ("prefill_rate", "decode_rate", "decode_baseline")]
    if all(request.tokens("prefill") < min(request.number("cached_tokens"), 16) for request in requests):
        speeds[0] = "-"  # a few tokens always look slow
    times = [cell(key, "{:.2f} s".format) for key in ("first_token_time", "overhead")]
    return [f"  {step}" + (f" x{len(requests)}" if len(requests) > 1 else ""), *counts, *speeds, *times]


def _speed(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.1f}"


def _notes(result: ProbeResult, requests: list[Request], server: Values) -> Iterator[str]:
    readings = [phrases("gpu", timed.gpu, "{temperature}", "{clock}", "{power}") for timed in result.requests]
    if readings := [reading for reading in readings if reading]:
        yield f"GPU: {readings[0]} at first; {readings[-1]} at the end."
    if expected := describe_expected(server):
        yield f"{expected}."
    done = set(map(_step, requests))
    for reason, group in groupby(result.outcome.skipped.items(), lambda skip: skip[1]):
        yield f"Skipped: {', '.join(f'more of {step}' if step in done else step for step, _ in group)} ({reason})."
    if shared := sum(map(_was_shared, requests)):
        yield f"Not judged: {plural(shared, 'request')} that shared the server."
    if result.was_busy:
        yield "Not judged: the cache and the overhead, since the server was busy."
    if server and "server.pid" not in server:
        yield "No llama-server here owns this address, so its flags were not checked."
    yield _baseline(result.baseline)


def _baseline(baseline: Teaching) -> str:
    if baseline.refused:
        return f"Baseline: nothing added ({baseline.refused})."
    state = "short chats have one" if baseline.ready else "short chats have none yet"
    return f"Baseline: {plural(baseline.added, 'sample')} added; {state}."


def _headline(result: ProbeResult, requests: list[Request], server: Values) -> tuple[str, str]:
    outcome = result.outcome
    if outcome.error:
        return f"The probe failed: {outcome.error}", "bold red"
    if result.verdicts:
        return f"Found {plural(len(result.verdicts), 'kind')} of slowness:", "bold yellow"
    if found := problems(result.watched.findings):
        text, style = verdict(found)
        return f"The prompts showed no slowness, but the checklist did. {text}", style
    shorts = [request for request in requests if _step(request) == Step.SHORT]
    if all(map(_was_shared, shorts)):
        return "Cannot tell: too little was measured.", "bold"
    rate = median(short.number("decode_rate") for short in shorts if not _was_shared(short))
    low = float(server.get("server.expected_decode_low", 0))
    if 0 < rate < low:
        return f"No cause found, though {format_value(rate, TOKEN_RATE)} is under the expected range.", "bold yellow"
    is_whole = not outcome.interrupted and outcome.skipped.keys() <= set(map(_step, requests))
    text = "No slowness found." if is_whole else "No slowness found in the steps that ran."
    if not low and not any(short.number("decode_baseline") for short in shorts):
        text += " There was no usual speed to compare with."
    return text, "bold green" if is_whole else "bold"
