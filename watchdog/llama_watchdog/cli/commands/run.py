"""`watchdogctl run`."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import click

from llama_watchdog.cli import relay
from llama_watchdog.collect.logs.kept import Keeper, create_file
from llama_watchdog.model.wording import printable
from llama_watchdog.runtimes.llama_server.additions import KEPT_LOG, Additions, LogStyle, additions
from llama_watchdog.runtimes.llama_server.flags import RUN_VARIABLE
from llama_watchdog.runtimes.llama_server.invocation import UnclearCommandError, understand
from llama_watchdog.runtimes.llama_server.trace_lines import TraceFilter

_CANNOT_RUN, _NOT_FOUND = 126, 127  # as a shell has them


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("argv", nargs=-1, required=True, metavar="-- COMMAND...")
def command(argv: tuple[str, ...]) -> int:
    """Start llama-server so that the daemon and doctor see it whole.

    It turns on what this build needs, and hands over the log without its prompts. Your own flags win.

    Example: watchdogctl run -- llama-server -m model.gguf
    """
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if not shutil.which(argv[0]):
        is_there = os.sep in argv[0] and Path(argv[0]).exists()
        return _refuse(argv[0], "it is not a program" if is_there else "there is no such program", is_there)
    added = _additions(argv)
    try:
        file, path = create_file()

        def remove_file() -> None:
            file.close()
            with contextlib.suppress(OSError):
                Path(path).unlink()

        environment = os.environ | added.variables | {RUN_VARIABLE: " ".join(added.variables), KEPT_LOG: path}
        edit = TraceFilter(added.style) if added.style and added.raises_level else None
        return relay.run(argv, environment, Keeper(file).take, edit, remove_file)
    except OSError as error:
        return _refuse(argv[0], str(error.strerror), is_there=True)


def _additions(argv: tuple[str, ...]) -> Additions:
    try:
        added = additions(understand(argv, os.environ))
    except UnclearCommandError as error:
        advice = "Put `watchdogctl run --` right before llama-server itself."
        click.echo(printable(f"watchdogctl run adds nothing, and only keeps the log: {error}. {advice}"), err=True)
        return Additions({})
    if added.style is LogStyle.UNKNOWN:
        click.echo("watchdogctl run leaves the log's level as it is: this build did not show what 4 prints.", err=True)
    return added


def _refuse(program: str, reason: str, is_there: bool) -> int:
    click.echo(printable(f"{program} cannot be started: {reason}"), err=True)
    return _CANNOT_RUN if is_there else _NOT_FOUND
