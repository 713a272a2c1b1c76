"""`watchdogctl trace`."""

import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial

import click

from llama_watchdog.cli.checkup import server_at
from llama_watchdog.cli.output import (
    FAILED,
    current_config,
    duration_between,
    end_as_on_ctrl_c,
    exit_status,
    json_option,
    print_json,
)
from llama_watchdog.cli.rule_files import all_rules
from llama_watchdog.cli.views.trace import notes_on, print_trace
from llama_watchdog.config.load import Config, read_api_keys
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.export import Json, request_json, to_json
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.report import Report
from llama_watchdog.model.wording import printable
from llama_watchdog.pipeline.checklist import checklist
from llama_watchdog.pipeline.checkup import check_up
from llama_watchdog.pipeline.feeds.live import watch
from llama_watchdog.store.reader import StateReader
from llama_watchdog.store.relayed import HandOver
from llama_watchdog.trace.report import TraceReport, judge
from llama_watchdog.trace.rows import PART_KEYS, Row
from llama_watchdog.trace.run import Options, run_trace
from llama_watchdog.trace.target import Target, choose, is_same_server
from llama_watchdog.userfiles.problems import BadInputError
from llama_watchdog.web.server import Address

_LOOK = 0.5  # seconds, for the server's settings


@click.command("trace", context_settings={"allow_interspersed_args": False})
@click.option("--url", metavar="URL", help="The server. The default is the only one, or the one that CLIENT is set to.")
@click.option("--listen", metavar="HOST:PORT", help="A loopback address, for a client that is set up by hand.")
@click.option("--for", "seconds", metavar="TIME", type=duration_between("1s", "7d"), help="End after so long.")
@json_option
@click.argument("argv", nargs=-1, metavar="[-- CLIENT...]")
def command(url: str | None, listen: str | None, seconds: float | None, as_json: bool, argv: tuple[str, ...]) -> int:
    """Relay one client's requests, and say where its time goes.

    It starts the client, and reports when that ends: the size of each part of its prompts, what changes between them,
    and what that costs. It stores no text. Exits with 1 if it finds a warning, or if the client got no reply.

    Example: watchdogctl trace -- opencode
    """
    config = current_config()
    rules, servers = [rule for rule in all_rules(config) if rule.spec.enabled], read_api_keys(config)
    address = Address.parse(listen or "127.0.0.1:0")
    if not address.is_loopback:
        raise BadInputError.at("--listen", f"others can reach {address.host}; give 127.0.0.1 or [::1], and a port")
    if argv and not shutil.which(argv[0]):
        raise BadInputError.at(argv[0], "there is no such program")
    target = Target(server_at(url, servers)) if url else choose(servers, config.settings.discover, os.environ)
    with address.listen() as listener, closing(HandOver(StateReader(config).daemons_folder())) as daemon:
        own_url = address.url(listener).rstrip("/")
        if is_same_server(own_url, target.url):
            raise BadInputError.at("--url", "this is the relay's own address; give the server's")
        end_as_on_ctrl_c()
        how = "" if argv else " Give your client that address, with /v1 for OpenAI's API. Ctrl-C ends the trace."
        announce = partial(click.echo, printable(f"Relaying {own_url} to {target.url}.{how}"), err=True)
        options = Options(argv, seconds, keeps_stdout=as_json)
        trace = run_trace(target, listener, own_url, options, announce, daemon.add)
    report = judge(trace, rules, *(_look_at(target, config, rules) if trace.requests else (Observation(), None)))
    if as_json:
        print_json(_json(report, notes_on(trace, report)))
    else:
        print_trace(report, notes_on(trace, report), shows_words=sys.stdout.isatty())
    return exit_status(report.findings) if report.has_replies else FAILED


def _look_at(target: Target, config: Config, rules: Sequence[Rule]) -> tuple[Observation, Report | None]:
    """Only now, so that nothing but the client's requests competes with the relay."""
    settings, reader = config.settings.model_copy(update={"discover": False}), StateReader(config)
    watched = list(watch(settings, [target.server], _LOOK))
    if not any(values.get("server.up") for values in watched[-1].values.values()):
        return watched[-1], None
    status = reader.status_if_running(patience=0)
    with ExitStack() as stack:
        database = reader.database_if_any(stack)
        return watched[-1], check_up(checklist(rules), watched, database, status.report if status else None)


def _json(report: TraceReport, notes: list[str]) -> Json:
    parts = {"answer": to_json(report.answer), "findings": to_json(report.findings), "notes": notes}
    return parts | {"requests": map(_request, report.rows)}


def _request(row: Row) -> Json:
    data, change = request_json(row.request), row.change
    estimated = [key for key in data["estimated"] if key in data and key not in PART_KEYS]
    return data | {
        "estimated": estimated + ["parts"] * bool(row.parts) + ["part_seconds"] * bool(row.seconds),
        "parts": row.parts and row.parts._asdict(),
        "part_seconds": row.seconds and row.seconds._asdict(),
        "change": change and {"part": change.part, "index": change.index, "kind": change.kind},
        "client_time": row.company.client_time,
        "side": row.company.is_side,
        "waited_behind": row.company.waited_behind,
    }
