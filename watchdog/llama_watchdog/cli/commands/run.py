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
from llama_watchdog.runtimes.llama_server.additions import KEPT_LOG, additions, adds_trace, without_trace
from llama_watchdog.runtimes.llama_server.flags import RUN_VARIABLE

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
    added = additions(argv, os.environ)
    try:
        file, path = create_file()

        def remove_file() -> None:
            file.close()
            with contextlib.suppress(OSError):
                Path(path).unlink()

        environment = os.environ | added | {RUN_VARIABLE: " ".join(added), KEPT_LOG: path}
        edit = without_trace if adds_trace(added) else None
        return relay.run(argv, environment, Keeper(file).take, edit, remove_file)
    except OSError as error:
        return _refuse(argv[0], str(error.strerror), is_there=True)


def _refuse(program: str, reason: str, is_there: bool) -> int:
    click.echo(printable(f"{program} cannot be started: {reason}"), err=True)
    return _CANNOT_RUN if is_there else _NOT_FOUND
