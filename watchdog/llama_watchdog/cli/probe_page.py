"""`watchdogctl probe` for a person: its progress, then the figures, the findings and the verdict."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby
from statistics import median
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from llama_watchdog.advice.verdict import problems
from llama_watchdog.cli.page import Page, verdict
from llama_watchdog.cli.phrases import phrases
from llama_watchdog.probe.measurement import Step
from llama_watchdog.signals.units import SECONDS, format_value
from llama_watchdog.signals.wording import plural

Data = dict[str, Any]

_HEADERS = ("  Step", "Depth", "Read", "Reused", "Prefill", "Decode", "Usual", "First", "Outside")
_LEGEND = (
    "Speeds are in tok/s; Usual is the decode baseline. First is the wait for the first token, and Outside the time "
    "that the server does not account for."
)
_LATEST = 5


@contextmanager
def progress_bar(began: float, budget: float) -> Iterator[Callable[[str], None]]:
    """Gives a function that names the step in hand."""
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


def print_probe(report: Data) -> None:
    page, server = Page(), report["server"]
    what = f" ({server['model']['name']})" if server and server["model"]["name"] else ""
    page.line(f"Probed {report['url']}{what} for {format_value(report['elapsed'], SECONDS)}.")
    if rows := list(_rows(report["requests"])):
        page.blank()
        page.table(_HEADERS, rows)
        page.line(_LEGEND, indent=2, style="dim")
    page.blank()
    for note in _notes(report):
        page.line(note)
    if report["findings"]:
        page.heading("Seen while it ran")
        page.findings(report["findings"])
    page.blank()
    page.line(_headline(report))
    for found in report["verdicts"]:
        page.blank()
        page.line((found["title"], "bold yellow"), indent=2)
        first, *others = found["fix"]
        for line in [*found["evidence"], f"Fix: {first}", *(f"Also: {step}" for step in others)]:
            page.line(line, indent=4)


def _rows(requests: list[Data]) -> Iterator[list[str]]:
    """Requests that are alike share a row of medians."""
    for step, group in groupby(requests, lambda request: request["step"]):
        alike = list(group)
        if step == Step.DEPTH:
            yield from (_row(step, [request]) for request in alike)
        elif step == Step.SUSTAINED:
            yield _row(step, alike[-_LATEST:])
        elif step != Step.WARM_UP or len(requests) == 1:
            yield _row(step, alike)


def _row(step: str, requests: list[Data]) -> list[str]:
    def cell(key: str, show: Callable[[float], str]) -> str:
        values = [request[key] for request in requests if request[key] is not None]
        return show(median(values)) if values else "-"

    counts = [cell(key, "{:,.0f}".format) for key in ("depth", "prompt_tokens", "cached_tokens")]
    speeds = [cell(key, _speed) for key in ("prefill_rate", "decode_rate", "decode_baseline")]
    if all(request["prompt_tokens"] < min(request["cached_tokens"], 16) for request in requests):
        speeds[0] = "-"  # a few tokens always look slow
    times = [cell(key, "{:.2f} s".format) for key in ("first_token_time", "overhead")]
    return [f"  {step}" + (f" x{len(requests)}" if len(requests) > 1 else ""), *counts, *speeds, *times]


def _speed(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.1f}"


def _notes(report: Data) -> Iterator[str]:
    requests = report["requests"]
    readings = [phrases("gpu", request["gpu"], "{temperature}", "{clock}", "{power}") for request in requests]
    if readings := [reading for reading in readings if reading]:
        yield f"GPU: {readings[0]} at first; {readings[-1]} at the end."
    done = {request["step"] for request in requests}
    for reason, group in groupby(report["skipped"], lambda skip: skip["reason"]):
        steps = (f"{'more of ' if skip['step'] in done else ''}{skip['step']}" for skip in group)
        yield f"Skipped: {', '.join(steps)} ({reason})."
    if shared := sum(request["alone"] is False for request in requests):
        yield f"Not judged: {plural(shared, 'request')} that shared the server."
    if report["was_busy"]:
        yield "Not judged: the cache and the overhead, since the server was busy."
    if report["server"] and report["server"]["pid"] is None:
        yield "No llama-server here owns this address, so its flags were not checked."
    yield _baseline(report["baseline"])


def _baseline(baseline: Data) -> str:
    if baseline["refused"]:
        return f"Baseline: nothing added ({baseline['refused']})."
    state = "short chats have one" if baseline["ready"] else "short chats have none yet"
    return f"Baseline: {plural(baseline['added'], 'sample')} added; {state}."


def _headline(report: Data) -> tuple[str, str]:
    if report["error"]:
        return f"The probe failed: {report['error']}", "bold red"
    if report["verdicts"]:
        return f"Found {plural(len(report['verdicts']), 'kind')} of slowness:", "bold yellow"
    if found := problems(report["findings"]):
        text, style = verdict(found)
        return f"The prompts showed no slowness, but the checklist did. {text}", style
    shorts = [request for request in report["requests"] if request["step"] == Step.SHORT]
    if all(short["alone"] is False for short in shorts):
        return "Cannot tell: too little was measured.", "bold"
    done = {request["step"] for request in report["requests"]}
    is_whole = not report["interrupted"] and all(skip["step"] in done for skip in report["skipped"])
    text = "No slowness found." if is_whole else "No slowness found in the steps that ran."
    if not any(short["decode_baseline"] for short in shorts):
        text += " There was no usual speed to compare with."
    return text, "bold green" if is_whole else "bold"
