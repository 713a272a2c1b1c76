"""What the commands share: exit statuses, options, the configuration and state, and ways of printing."""

import json
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

import click

from llama_watchdog.model.report import FindingReport
from llama_watchdog.model.units import parse_duration

if TYPE_CHECKING:
    from llama_watchdog.config.load import Config
    from llama_watchdog.store.reader import StateReader

Command = TypeVar("Command", bound=Callable[..., int | None])

FINE, FAILED, BAD_INPUT, NO_DAEMON = 0, 1, 2, 3

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")


def since_option(default: str) -> Callable[[Command], Command]:
    """The user gives a duration, and the command gets the Unix time that long ago."""
    return click.option(
        "--since",
        type=parse_duration,
        metavar="TIME",
        default=default,
        callback=lambda ctx, param, seconds: max(0.0, time.time() - seconds),
        help=f"How far to go back, such as 30m or 7d. The default is {default}.",
    )


def duration_between(least: str, most: str) -> Callable[[str], float]:
    """A click option type that takes a duration within these bounds."""

    def parse(text: str) -> float:
        if not parse_duration(least) <= (seconds := parse_duration(text)) <= parse_duration(most):
            raise click.BadParameter(f"it must lie between {least} and {most}")
        return seconds

    return parse


def check_one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")


def end_as_on_ctrl_c() -> None:
    """For a kill or a closed terminal, so that what has been measured is kept. Under nohup, SIGHUP stays ignored."""

    def interrupt(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # a closed terminal sends two
        raise KeyboardInterrupt

    for number in (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)


def current_config() -> "Config":
    from llama_watchdog.config.load import load_config  # imported here, so that --help need not load pydantic

    return load_config(*click.get_current_context().obj)


def state_reader() -> "StateReader":
    from llama_watchdog.store.reader import StateReader

    return StateReader(current_config())


def exit_status(findings: Iterable[FindingReport]) -> int:
    return FAILED if any(finding.is_problem for finding in findings) else FINE


def print_json(data: object) -> None:
    """An iterator, at the top or as the value of a last key, is written item by item, since it may have millions."""
    sys.stdout.writelines(_json_pieces(data, "\n"))
    click.echo()


def _json_pieces(data: object, newline: str, is_item: bool = False) -> Iterator[str]:
    inner = f"{newline}  "
    if isinstance(data, Iterator):
        yield "["
        for index, item in enumerate(data):
            yield f"{',' * bool(index)}{inner}"
            yield from _json_pieces(item, inner, is_item=True)
        yield f"{newline}]"
    elif isinstance(data, dict) and isinstance(next(reversed(data.values()), None), Iterator):
        for index, (key, value) in enumerate(data.items()):
            yield f"{',' if index else '{'}{inner}{json.dumps(key)}: "
            yield from _json_pieces(value, inner)
        yield f"{newline}}}"
    else:
        yield json.dumps(data) if is_item else json.dumps(data, indent=2).replace("\n", newline)
