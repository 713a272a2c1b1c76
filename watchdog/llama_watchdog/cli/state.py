"""For the commands that read the daemon's state."""

import time
from collections.abc import Callable
from typing import TypeVar

import click

from llama_watchdog.cli.output import current_config
from llama_watchdog.model.units import parse_duration
from llama_watchdog.store.reader import StateReader

Command = TypeVar("Command", bound=Callable[..., None])


def reader() -> StateReader:
    return StateReader(current_config())


def since_option(default: str) -> Callable[[Command], Command]:
    """Gives the command a Unix time."""
    return click.option(
        "--since",
        type=parse_duration,
        metavar="TIME",
        default=default,
        callback=lambda ctx, param, seconds: max(0.0, time.time() - seconds),
        help=f"How far to go back, such as 30m or 7d. The default is {default}.",
    )
