"""`watchdogctl baseline`."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import Any

import click

from llama_watchdog.cli.output import current_config, json_option, print_json
from llama_watchdog.cli.page import Page
from llama_watchdog.insight.baseline import ENOUGH, Sample, curve
from llama_watchdog.signals.units import TOKEN_RATE, format_value
from llama_watchdog.signals.wording import plural, unknown_name
from llama_watchdog.store.baselines import delete_samples, load_samples, load_setups
from llama_watchdog.store.database import FILE_NAME, Database, StoreError
from llama_watchdog.userfiles.problems import BadInputError, Place, Problem


@click.group("baseline", invoke_without_command=True)
@json_option
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """Show the usual speeds that the daemon has learned.

    Example: watchdogctl baseline
    """
    if ctx.invoked_subcommand:
        return
    with _connection() as connection:
        baselines = [
            asdict(setup) | {"since": since, "speeds": _speeds(load_samples(connection, setup))}
            for setup, since in load_setups(connection)
        ]
    if as_json:
        print_json(baselines)
    else:
        _print(baselines)


@command.command()
@click.argument("model", required=False)
def reset(model: str | None) -> None:
    """Forget the speeds of MODEL, or of all models, and learn them anew.

    Example: watchdogctl baseline reset qwen3-14b
    """
    with _connection() as connection:
        models = {setup.model for setup, _ in load_setups(connection)}
        if model is not None and model not in models:
            raise click.BadParameter(unknown_name("model", model, models), param_hint="MODEL")
        click.echo(f"Forgot {plural(delete_samples(connection, model), 'sample')}.")


@contextmanager
def _connection() -> Iterator[sqlite3.Connection]:
    folder = current_config().state_dir
    try:
        if not (folder / FILE_NAME).exists():
            raise StoreError("holds no history; the daemon learns baselines as it watches")
        with closing(Database(folder)) as database, database.transaction() as connection:
            yield connection
    except (StoreError, sqlite3.Error, PermissionError) as error:
        raise BadInputError(Problem(Place(str(folder)), str(error))) from None


def _speeds(samples: list[Sample]) -> list[dict[str, Any]]:
    return [
        {"phase": phase, "depth": round(depth), "samples": count, "rate": rate}
        for phase in ("decode", "prefill")
        for depth, count, rate in curve(samples, phase)
    ]


def _print(baselines: list[dict[str, Any]]) -> None:
    page = Page()
    page.line(f"A baseline takes {ENOUGH} requests at about one depth.{'' if baselines else ' None is seen yet.'}")
    for baseline in baselines:
        since = time.strftime("%d %b %Y %H:%M", time.localtime(baseline["since"]))
        page.heading(f"{baseline['model']} on {baseline['device']}, with the settings first seen on {since}")
        rows = [
            (f"  {speed['phase']}", f"{speed['depth']:,}", str(speed["samples"]), _rate(speed["rate"]))
            for speed in baseline["speeds"]
        ]
        page.table(("  Phase", "Depth", "Requests", "Usual speed"), rows)


def _rate(rate: float | None) -> str:
    return "still learning" if rate is None else format_value(rate, TOKEN_RATE)
