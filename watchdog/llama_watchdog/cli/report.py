"""`watchdogctl report`."""

import contextlib
import platform
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

import click

from llama_watchdog.analysis.report import speeds_by_depth
from llama_watchdog.cli import state
from llama_watchdog.cli.checkup import check_up
from llama_watchdog.cli.output import current_config, json_option, print_json
from llama_watchdog.cli.redaction import redacted
from llama_watchdog.cli.report_page import markdown_lines
from llama_watchdog.cli.rule_files import enabled_rules
from llama_watchdog.signals.samples import Side, subject_of
from llama_watchdog.sources.files import read_text
from llama_watchdog.store.history import load_requests
from llama_watchdog.store.reader import StateReader
from llama_watchdog.userfiles.problems import BadInputError

# These name the machine, its other programs, or a card's serial number.
_PRIVATE = (
    "id",
    "gpus",
    "pid",
    "log",
    "top_cpu",
    "top_memory",
    "other_programs",
    "delivery_problem",
    "storage_problem",
)


@click.command("report")
@state.since_option("7d")
@json_option
def command(since: float, as_json: bool) -> None:
    """Print a Markdown summary for a forum or a bug report.

    It has the hardware, build, settings, speeds and findings, without user and host names, folders or keys. With no
    daemon it looks for itself, as `doctor` does.

    Example: watchdogctl report > report.md
    """
    config = current_config()
    reader = StateReader(config)
    status = reader.status_if_running()
    status = status or check_up(config, enabled_rules(config))
    report = {
        "version": version("llama-watchdog"),
        "system": f"{platform.system()} {platform.release()} ({platform.machine()})",
        "cpu": _cpu(),
        "host": _public(status["host"]) | {"name": None},
        "gpus": [_public(gpu) for gpu in status["gpus"]],
        "servers": [_public(server) for server in status["servers"]],
        "speeds": _speeds(reader, since),
        "findings": [finding | {"subject": finding["subject"].partition(":")[0]} for finding in status["findings"]],
        "blind_spots": [spot["problem"] for spot in status["blind_spots"]],
    }
    report = redacted(report, [urlsplit(server["url"] or "").hostname or "" for server in status["servers"]])
    if as_json:
        print_json(report)
    else:
        print("\n".join(markdown_lines(report)))


def _public(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in _PRIVATE}


def _cpu() -> str:
    lines = (read_text("/proc/cpuinfo") or "").splitlines()
    return next(
        (line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.processor()
    )


def _speeds(reader: StateReader, since: float) -> list[dict[str, Any]]:
    with contextlib.suppress(BadInputError), reader.connection() as connection:
        requests = load_requests(connection, since)
        return list(speeds_by_depth((subject_of(Side.SERVER, each.model or "?"), each.values) for each in requests))
    return []
