"""`watchdogctl status`."""

import time
from pathlib import Path
from typing import Any

import click

from llama_watchdog.cli.output import NO_DAEMON, current_config, exit_status, json_option, print_json
from llama_watchdog.config import paths
from llama_watchdog.signals.units import SECONDS, format_value
from llama_watchdog.store import lock
from llama_watchdog.store.snapshot import read_snapshot

_FIRST_TICK_PATIENCE = 10.0


class NoDaemonError(Exception):
    pass


@click.command("status")
@json_option
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """Show servers, GPUs, the host, and active alerts with their fixes.

    Exits with 1 if a warning stands, and with 3 if no daemon runs.

    Example: watchdogctl status --json
    """
    try:
        status = daemon_status()
    except NoDaemonError as error:
        if as_json:
            print_json({"running": False, "error": str(error), "findings": [], "servers": [], "gpus": [], "host": None})
        click.echo(str(error), err=True)
        ctx.exit(NO_DAEMON)
    if as_json:
        print_json({"running": True} | status)
    else:
        from llama_watchdog.cli.status_page import print_status

        print_status(status)
    ctx.exit(exit_status(status["findings"]))


def daemon_status() -> dict[str, Any]:
    config = current_config()
    folders = [config.state_dir] if config.settings.state_dir else [config.state_dir, paths.SYSTEM_STATE_DIR]
    for folder in folders:
        try:
            if lock.is_held(folder):
                return _fresh_snapshot(folder)
        except OSError as error:
            raise NoDaemonError(f"{folder} cannot be read ({error.strerror}). Run this as the daemon's user.") from None
    raise NoDaemonError(f"llama-watchdog is not running (looked in {folders[0]}). Start it with: llama-watchdog")


def _fresh_snapshot(folder: Path) -> dict[str, Any]:
    deadline = time.monotonic() + _FIRST_TICK_PATIENCE
    while (snapshot := read_snapshot(folder)) is None:
        if time.monotonic() > deadline or not lock.is_held(folder):
            raise NoDaemonError("llama-watchdog has not reported anything. See its log.")
        time.sleep(0.05)
    age = time.time() - snapshot["time"]
    if age > max(30.0, 5 * snapshot["daemon"]["interval"]):
        pid, since = snapshot["daemon"]["pid"], format_value(age, SECONDS)
        raise NoDaemonError(f"llama-watchdog (pid {pid}) has not reported for {since}: it is suspended or stuck.")
    return snapshot
