"""`watchdogctl history`."""

import math
import sqlite3
import time
from collections.abc import Iterator, Sequence

import click

from llama_watchdog.cli.output import check_one_format, csv_option, json_option, print_json, since_option, state_reader
from llama_watchdog.cli.views.csv import iso_time, print_csv
from llama_watchdog.cli.views.history import AXIS, MOST_ROWS, print_history, print_requests
from llama_watchdog.cli.views.page import Page
from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.export import Json, export, flat_request, request_json
from llama_watchdog.model.subjects import Side
from llama_watchdog.model.wording import unknown_name
from llama_watchdog.store.charges import load_causes
from llama_watchdog.store.curves import Grid
from llama_watchdog.store.history import load_latest, load_requests
from llama_watchdog.store.labels import load_label, load_served_as
from llama_watchdog.store.lookup import Period, count_requests
from llama_watchdog.store.series import Series, curves_of, is_plotted, load_estimates, series_of

_USUAL = (
    "request.decode_rate",
    "request.prefill_rate",
    "request.depth",
    "gpu.temperature",
    "gpu.power",
    "gpu.vram_used",
    "host.cpu_usage",
)
_MOST_STEPS = 5000


def _complete(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    return [name for name in (*SIGNALS, "requests") if name.startswith(incomplete)]


@click.command("history")
@click.argument("signals", nargs=-1, metavar="[SIGNAL]...", shell_complete=_complete)
@since_option("2h")
@click.option("--requests", "of_requests", is_flag=True, help="List the requests, in place of signals.")
@csv_option
@json_option
def command(signals: tuple[str, ...], since: float, of_requests: bool, as_csv: bool, as_json: bool) -> None:
    """Plot or export past figures.

    Without SIGNAL, it shows speeds, depth, temperature, power, VRAM and CPU. `watchdogctl signals` lists the others.

    Example: watchdogctl history gpu.temperature gpu.clock --since 6h
    """
    check_one_format(as_json, as_csv)
    if signals == ("requests",):
        signals, of_requests = (), True
    if signals and of_requests:
        raise click.UsageError("give signals or --requests, not both")
    for signal in signals:
        if signal not in SIGNALS:
            raise click.BadParameter(unknown_name("signal", signal, SIGNALS), param_hint="SIGNAL")
    with state_reader().connection() as connection:
        if of_requests:
            _requests(connection, since, as_csv, as_json)
        elif as_csv or as_json:
            _export(connection, list(dict.fromkeys(signals or _USUAL)), since, as_csv)
        else:
            _plot(connection, list(dict.fromkeys(signals)), since)


def _requests(connection: sqlite3.Connection, since: float, as_csv: bool, as_json: bool) -> None:
    requests, causes = load_requests(connection, since), load_causes(connection, since, math.inf)
    rows: Iterator[Json] = (request_json(each) | {"cause": causes.get(each.id)} for each in requests)
    if as_json:
        print_json(rows)
    elif as_csv:
        keys = ["server", "model", *export("request", {}), "id", "cause"]
        print_csv(["time", *keys], ([iso_time(row["time"]), *map(row.get, keys)] for row in map(flat_request, rows)))
    else:
        last = list(load_latest(connection, since, math.inf, MOST_ROWS))[::-1]
        print_requests(last, count_requests(connection, Period(since)), since, lambda request: causes.get(request.id))


def _export(connection: sqlite3.Connection, signals: Sequence[str], since: float, as_csv: bool) -> None:
    grid = Grid.over(since, time.time(), _MOST_STEPS)
    estimates = load_estimates(connection, grid)
    found = [(each, (each.subject, each.signal) in estimates) for each in series_of(connection, signals, grid)]
    if as_csv:
        rows = (
            (iso_time(at), each.subject, each.signal, value, is_estimate)
            for each, is_estimate in found
            for at, value in each.points
        )
        print_csv(("time", "subject", "signal", "value", "is_estimate"), rows)
    else:
        series = (_series_json(*each) for each in found)
        print_json({"from": grid.start, "to": grid.end, "step": grid.step, "series": series})


def _series_json(series: Series, is_estimate: bool) -> Json:
    unit = SIGNALS[series.signal].unit.symbol
    about = {"subject": series.subject, "signal": series.signal, "unit": unit, "is_estimate": is_estimate}
    return about | {"points": iter(series.points)}


def _plot(connection: sqlite3.Connection, asked: Sequence[str], since: float) -> None:
    page, signals = Page(), asked or _USUAL
    grid = Grid.over(since, time.time(), max(10, min(page.width, 200) - AXIS))
    curves = curves_of(connection, list(filter(is_plotted, signals)), grid)
    lists = series_of(connection, [signal for signal in signals if not is_plotted(signal)], grid)
    subjects = {each.subject for each in curves} | {each.subject for each in lists}
    labels = {subject: load_label(connection, subject) for subject in subjects if subject.startswith(Side.SERVER)}
    labels |= {subject: " / ".join(its) for subject, its in load_served_as(connection, grid.start, grid.end).items()}
    print_history(page, grid, curves, lists, asked, labels, load_estimates(connection, grid))
