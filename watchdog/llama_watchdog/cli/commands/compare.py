"""`watchdogctl compare`."""

from collections.abc import Iterator
from typing import BinaryIO

import click

from llama_watchdog.cli.output import current_config, json_option, print_json, since_option, state_reader
from llama_watchdog.cli.views.compare import print_comparison
from llama_watchdog.derive.settings import is_same_model
from llama_watchdog.model.points import Request
from llama_watchdog.pipeline.analysis import analyze
from llama_watchdog.pipeline.comparison import compare, compare_stored, step_json
from llama_watchdog.store.lookup import Period
from llama_watchdog.store.tunings import load_tunings
from llama_watchdog.userfiles.problems import BadInputError


@click.command("compare")
@click.argument("logs", nargs=-1, metavar="[LOG LOG]", type=click.File("rb"))
@since_option("90d")
@json_option
def command(logs: tuple[BinaryIO, ...], since: float, as_json: bool) -> None:
    """Compare a model's speeds across builds, drivers and flags.

    It goes by the daemon's history, or by two saved logs, the earlier one first.

    Example: watchdogctl compare before.log after.log
    """
    if len(logs) not in (0, 2):
        raise click.UsageError("give two logs, or none for the history")
    if logs and logs[0] is logs[1]:
        raise click.UsageError("only one of the logs can come from standard input")
    if logs:
        models, tunings = compare(_of_logs(logs)), []
    else:
        with state_reader().connection() as connection:
            models = compare_stored(connection, Period(since))
            tunings = load_tunings(connection, since)
    if as_json:
        rows = [{"model": name, "variants": list(map(step_json, steps))} for name, steps in models.items()]
        print_json({"models": rows, "tunings": tunings})
    else:
        print_comparison(models, tunings)


def _of_logs(logs: tuple[BinaryIO, ...]) -> Iterator[tuple[str, str, Request]]:
    """A model may go by another name in each log. Two models are never held against each other."""
    bandwidths, names = current_config().settings.bandwidths, [getattr(log, "name", "<stdin>") for log in logs]
    sides = [analyze(log, [], lambda count: None, bandwidths).report.requests for log in logs]
    if empty := [name for name, requests in zip(names, sides, strict=True) if not requests]:
        raise BadInputError.at(empty[0], "it has no finished request, so there is no speed to compare")
    models = [{each.model_or_server: each for each in requests} for requests in sides]
    is_one = set(map(len, models)) == {1} and _may_be_one_model(
        *(request for each in models for request in each.values())
    )
    both = " and ".join(dict.fromkeys(min(each) for each in models)) if is_one else None
    sources = names if names[0] != names[1] else [names[0], f"{names[1]} again"]
    for source, requests in zip(sources, sides, strict=True):
        yield from ((both or request.model_or_server, source, request) for request in requests)


def _may_be_one_model(*requests: Request) -> bool:
    old, new = (dict(each.variant.flags) if each.variant else {} for each in requests)
    if "model.size" in old.keys() & new.keys():
        return is_same_model(old, new)
    return len({each.model for each in requests if each.model}) < 2
