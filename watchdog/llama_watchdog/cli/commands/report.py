"""`watchdogctl report`."""

import contextlib
import platform
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version

import click

from llama_watchdog.cli.checkup import check_machine
from llama_watchdog.cli.output import current_config, json_option, print_json, since_option
from llama_watchdog.cli.rule_files import enabled_rules
from llama_watchdog.cli.views.report import Summary, markdown_lines
from llama_watchdog.collect.files import read_text
from llama_watchdog.model.export import Json, to_json
from llama_watchdog.model.points import Request, Variant
from llama_watchdog.model.report import Report, ServerReport
from llama_watchdog.model.subjects import known
from llama_watchdog.pipeline.anonymous import Anonymiser
from llama_watchdog.pipeline.requests import SpeedBand, stored_speeds_by_depth
from llama_watchdog.store.history import load_request, load_variants
from llama_watchdog.store.lookup import last_ids
from llama_watchdog.store.reader import StateReader
from llama_watchdog.userfiles.problems import BadInputError

# JSON keys to leave out: they name the machine, its other programs, or a card's serial number.
_PRIVATE = {
    "id",
    "gpus",
    "pid",
    "log",
    "top_cpu",
    "top_memory",
    "other_programs",
    "delivery_problem",
    "storage_problem",
}


@click.command("report")
@since_option("7d")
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
    report = status.report if status else check_machine(config, enabled_rules(config))
    speeds, last_requests, variants = _stored(reader, since)
    report = replace(report, servers=[*report.servers, *_stopped_servers(last_requests, report)])
    readings = [each.values for each in report.servers] + [each.values for each in report.gpus]
    readings += [dict(each.flags) for each in variants]
    anonymiser = Anonymiser(readings, (each.command or () for each in report.servers))
    system = f"{platform.system()} {platform.release()} ({platform.machine()})"
    speeds = [
        replace(band, server=anonymiser.model(band.server), variant=band.variant and anonymiser.text(band.variant))
        for band in speeds
    ]
    summary = Summary(version("llama-watchdog"), anonymiser.text(system), _cpu(), anonymiser.report(report), speeds)
    if as_json:
        print_json(_json(summary))
    else:
        print("\n".join(markdown_lines(summary)))


def _json(summary: Summary) -> Json:
    def public(values: Json) -> Json:
        return {key: value for key, value in values.items() if key not in _PRIVATE}

    report = to_json(summary.report)
    return {
        "answer": report["answer"],
        "version": summary.version,
        "system": summary.system,
        "cpu": summary.cpu,
        "host": public(report["host"]) | {"name": None},
        "gpus": list(map(public, report["gpus"])),
        "servers": list(map(public, report["servers"])),
        "speeds": to_json(summary.speeds),
        "findings": report["findings"],
        "blind_spots": [spot.problem for spot in summary.report.blind_spots],
    }


def _cpu() -> str:
    lines = (read_text("/proc/cpuinfo") or "").splitlines()
    return next(
        (line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.processor()
    )


def _stored(reader: StateReader, since: float) -> tuple[list[SpeedBand], list[Request], list[Variant]]:
    """The speeds, each model's last request, and all that models have run with."""
    with contextlib.suppress(BadInputError), reader.connection() as connection:
        last = (load_request(connection, id_) for id_ in last_ids(connection, since))
        return (
            stored_speeds_by_depth(connection, since),
            list(filter(None, last)),
            list(load_variants(connection).values()),
        )
    return [], [], []


def _stopped_servers(last_requests: list[Request], report: Report) -> Iterator[ServerReport]:
    """Each model that no longer runs, with the build and flags of its last request."""
    running = {server.values.get("model.name") for server in report.servers}
    for last in last_requests:
        if (model := last.model) and model not in running and last.variant:
            # It goes by its model, since its own name may be that of a host.
            names = dict.fromkeys(("server.name", "server.label", "model.name"), model)
            values = known({**names, "server.state": "down", "server.build": last.variant.build})
            yield ServerReport(model, values | dict(last.variant.flags), None, last)
