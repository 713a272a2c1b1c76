"""`watchdogctl status`."""

import click

from llama_watchdog.cli.output import NO_DAEMON, exit_status, json_option, print_json, state_reader
from llama_watchdog.model.export import to_json
from llama_watchdog.store.reader import NoDaemonError


@click.command("status")
@json_option
def command(as_json: bool) -> int:
    """Show servers, GPUs, the host, and alerts with their fixes.

    Exits with 1 if a warning stands, and with 3 if no daemon runs.

    Example: watchdogctl status --json
    """
    try:
        status = state_reader().status()
    except NoDaemonError as error:
        if as_json:
            print_json({"running": False, "error": str(error), "findings": [], "servers": [], "gpus": [], "host": None})
        click.echo(str(error), err=True)
        return NO_DAEMON
    if as_json:
        print_json({"running": True} | to_json(status))
    else:
        from llama_watchdog.cli.views.status import print_status

        print_status(status)
    return exit_status(status.report.findings)
