"""`watchdogctl analyze`."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import click
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from llama_watchdog.analysis.analyzer import Analyzer
from llama_watchdog.analysis.report import build_report, export_request
from llama_watchdog.analysis.requests import RequestTable
from llama_watchdog.cli.analyze_page import print_analysis
from llama_watchdog.cli.output import current_config, exit_status, json_option
from llama_watchdog.cli.rule_files import enabled_rules
from llama_watchdog.llama.log.parser import LogParser
from llama_watchdog.signals.wording import plural
from llama_watchdog.sources.logs.saved import LogFile, NotTextError
from llama_watchdog.userfiles.problems import BadInputError, Place, Problem

_BIG_FILE = 8 * 2**20


@click.command("analyze")
@click.argument("file", type=click.File("rb"))
@json_option
@click.pass_context
def command(ctx: click.Context, file: BinaryIO, as_json: bool) -> None:
    """Diagnose a saved log.

    FILE is that of llama-server, Ollama, LM Studio or llama-swap. It may be gzipped, or - for standard input.
    Exits with 1 if it shows a warning or worse.

    Example: journalctl -u llama-server | watchdogctl analyze -
    """
    analyzer = Analyzer(enabled_rules(current_config()))
    notes = _read(file, analyzer)
    report = build_report(analyzer)
    report["notes"] = notes
    if as_json:
        _print_json(report, analyzer.requests)
    else:
        print_analysis(report, len(analyzer.requests))
    ctx.exit(exit_status(report["findings"]))


def _read(file: BinaryIO, analyzer: Analyzer) -> list[str]:
    """Feeds the analyzer, and returns notes on what could not be read."""
    parser, place = LogParser(), Place(str(getattr(file, "name", "<stdin>")))
    try:
        with _progress(file) as advance:
            log = LogFile(file, advance)
            for chunk in log.chunks():
                for moment in parser.feed(chunk):
                    analyzer.take(moment)
    except (NotTextError, OSError) as error:
        raise BadInputError(Problem(place, str(error))) from None
    for moment in parser.finish():
        analyzer.take(moment)

    notes = ["the gzip file is cut short or damaged"] if log.is_damaged else []
    if huge := parser.splitter.huge_lines:
        notes.append(f"{plural(huge, 'line')} of over 1 MiB could not be read whole")
    if not (parser.matcher.is_llama_log and analyzer.starts):
        raise BadInputError(Problem(place, "; ".join([_why_nothing(parser), *notes])))
    return notes


def _why_nothing(parser: LogParser) -> str:
    if not parser.matcher.lines_read:
        return "the log is empty; llama-server writes it to standard error, so save it with 2> or --log-file"
    if parser.matcher.is_llama_log:
        return "this llama.cpp log has no start, request or error to judge; keep it from the server's first line"
    count = plural(parser.matcher.lines_read, "line")
    return f"this does not look like a llama.cpp log: none of its {count} is known"


@contextmanager
def _progress(file: BinaryIO) -> Iterator[Callable[[int], None]]:
    size = os.fstat(file.fileno()).st_size if sys.stderr.isatty() else 0
    columns = ("Reading", BarColumn(), DownloadColumn(binary_units=True), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=size < _BIG_FILE) as progress:
        task = progress.add_task("", total=size)
        yield lambda count: progress.advance(task, count)


def _print_json(report: dict[str, Any], requests: RequestTable) -> None:
    """The requests are written one by one, since a long log has hundreds of thousands."""
    sys.stdout.write(json.dumps(report, indent=2).removesuffix("\n}") + ',\n  "requests": [')
    for index, request in enumerate(requests):
        sys.stdout.write(f"{',' if index else ''}\n    {json.dumps(export_request(*request))}")
    sys.stdout.write("\n  ]\n}\n")
