"""What the commands share: exit statuses, the configuration, and ways of printing."""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import click

from llama_watchdog.advice.verdict import is_problem

if TYPE_CHECKING:
    from llama_watchdog.config.load import Config

FINE, FAILED, BAD_INPUT, NO_DAEMON = 0, 1, 2, 3

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")


def check_one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")


def current_config() -> "Config":
    from llama_watchdog.config.load import load_config  # --help and `signals` do without pydantic

    return load_config(*click.get_current_context().obj)


def exit_status(findings: Iterable[Mapping[str, Any]]) -> int:
    return FAILED if any(map(is_problem, findings)) else FINE


def print_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2))
