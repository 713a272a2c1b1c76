"""`watchdogctl doctor`."""

import time
from collections.abc import Iterator
from typing import Any

import click
from pydantic import ValidationError

from llama_watchdog.analysis.checkup import Checkup
from llama_watchdog.cli.doctor_page import print_checkup
from llama_watchdog.cli.output import current_config, exit_status, json_option, print_json
from llama_watchdog.cli.status import NoDaemonError, daemon_status
from llama_watchdog.config.load import read_api_keys
from llama_watchdog.config.settings import Server, Settings
from llama_watchdog.engine.loader import load_rules
from llama_watchdog.signals.samples import Observation
from llama_watchdog.sources.collector import Collector

_INTERVAL, _DURATION = 0.5, 4.0


@click.command("doctor")
@click.option("--url", metavar="URL", help="Check only this server.")
@json_option
@click.pass_context
def command(ctx: click.Context, url: str | None, as_json: bool) -> None:
    """Go through the whole checklist once. It needs no daemon.

    It watches for a few seconds and sends no prompt, so it tells most while the server works on one.
    Exits with 1 if it finds a warning or worse.

    Example: watchdogctl doctor --url http://127.0.0.1:8080
    """
    config = current_config()
    servers = read_api_keys(config)
    if url is not None:
        servers = [_server_at(url, servers)]
    changes = {"interval": _INTERVAL, "discover": config.settings.discover and url is None}
    rules = [rule for rule in load_rules(config.settings.rule_paths) if rule.spec.enabled]

    checkup = Checkup(rules)
    for observation, elapsed in _watch(config.settings.model_copy(update=changes), servers):
        checkup.take(observation, elapsed)
    report = checkup.report(_status_if_running())
    if as_json:
        print_json(report)
    else:
        print_checkup(report, rules)
    ctx.exit(exit_status(report["findings"]))


def _server_at(url: str, configured: list[Server]) -> Server:
    """A configured server brings its key and its log."""
    try:
        named = Server.model_validate({"url": url})
    except ValidationError as failure:
        raise click.BadParameter(failure.errors()[0]["msg"].removeprefix("Value error, "), param_hint="--url") from None
    return next((server for server in configured if server.url == named.url), named)


def _watch(settings: Settings, servers: list[Server]) -> Iterator[tuple[Observation, float]]:
    """Each observation, with the time since the one before."""
    collector = Collector({}, reads_idle_hardware=True)
    collector.configure(settings, servers)
    began = last = time.monotonic()
    try:
        while True:
            observation, now = collector.observe(), time.monotonic()
            yield observation, now - last
            if now - began >= _DURATION:
                return
            last = now
            time.sleep(_INTERVAL)
    finally:
        collector.close()


def _status_if_running() -> dict[str, Any] | None:
    try:
        return daemon_status()
    except NoDaemonError:
        return None
