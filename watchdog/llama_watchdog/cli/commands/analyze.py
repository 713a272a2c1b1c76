"""`watchdogctl analyze`."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import click
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from llama_watchdog.cli.output import current_config, exit_status, json_option, print_json
from llama_watchdog.cli.rule_files import enabled_rules
from llama_watchdog.cli.views.analyze import print_analysis
from llama_watchdog.model.export import SERVER_GROUPS, Json, export, request_figures, to_json
from llama_watchdog.model.subjects import name_of
from llama_watchdog.pipeline.analysis import Analysis, analyze
from llama_watchdog.pipeline.feeds.log import Start

_BIG_FILE = 8 * 2**20


@click.command("analyze")
@click.argument("file", type=click.File("rb"))
@json_option
def command(file: BinaryIO, as_json: bool) -> int:
    """Diagnose a saved log.

    FILE is that of llama-server, Ollama, LM Studio or llama-swap. It may be gzipped, or - for standard input.
    Exits with 1 if it shows a warning or worse.

    Example: journalctl -u llama-server | watchdogctl analyze -
    """
    config = current_config()
    rules = enabled_rules(config)
    with _progress(file) as advance:
        analysis = analyze(file, rules, advance, config.settings.bandwidths)
    if as_json:
        requests = analysis.report.requests  # without their times, which a log need not have
        rows = ({"server": name_of(each.subject)} | request_figures(each) for each in requests)
        print_json(_json(analysis) | {"requests": rows})
    else:
        print_analysis(analysis)
    return exit_status(analysis.report.findings)


@contextmanager
def _progress(file: BinaryIO) -> Iterator[Callable[[int], None]]:
    size = os.fstat(file.fileno()).st_size if sys.stderr.isatty() else 0
    columns = ("Reading", BarColumn(), DownloadColumn(binary_units=True), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=size < _BIG_FILE) as progress:
        task = progress.add_task("", total=size)
        yield lambda count: progress.advance(task, count)


def _json(analysis: Analysis) -> Json:
    return {
        "answer": to_json(analysis.report.answer),
        "findings": to_json(analysis.report.findings),
        "checks": [{"rule": check.rule, "result": check.result} for check in analysis.report.checks],
        "starts": [_start(start) for start in analysis.starts],
        "speeds": to_json(analysis.speeds),
        "account": to_json(analysis.account),
        **to_json(analysis.marks),
        "blind_spots": to_json(analysis.untold),
        "notes": analysis.notes,
    }


def _start(start: Start) -> Json:
    server = export("server", start.values)
    shown = {key: server[key] for key in ("name", "launcher", "build", "backend", "gpu_layers", "expected_decode_rate")}
    groups = {group: export(group, start.values) for group in SERVER_GROUPS}
    return {**shown, **groups, **{key: value for key, value in vars(start).items() if key != "values"}}
