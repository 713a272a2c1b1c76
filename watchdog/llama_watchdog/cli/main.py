"""`watchdogctl`: finds the command, and turns bad input into exit status 2."""

import atexit
import codecs
import gc
import importlib
import io
import locale
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from llama_watchdog.cli.output import BAD_INPUT, FINE
from llama_watchdog.userfiles.problems import BadInputError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

COMMANDS = (
    "status",
    "top",
    "web",
    "why",
    "history",
    "compare",
    "alerts",
    "report",
    "doctor",
    "fit",
    "run",
    "analyze",
    "probe",
    "trace",
    "tune",
    "record",
    "replay",
    "baseline",
    "digest",
    "explain",
    "signals",
    "rules",
    "silence",
    "notify",
    "config",
    "service",
    "completion",
)


class _Commands(click.Group):
    """Imports only the command that is run, which keeps `status` quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"llama_watchdog.cli.commands.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Suggests a command for a misspelt name. click's own suggestions cover only the imported commands."""
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from llama_watchdog.model.wording import printable, unknown_name

            ctx.fail(printable(unknown_name("command", args[0], COMMANDS)))
        return super().resolve_command(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        """Offers the names without their summaries, which would need every command imported."""
        from click.shell_completion import CompletionItem

        names = [CompletionItem(name) for name in COMMANDS if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> None:
        """A command returns its exit status, or None for 0."""
        try:
            ctx.exit(super().invoke(ctx) or FINE)
        except BadInputError as error:
            click.echo(str(error), err=True)
            ctx.exit(BAD_INPUT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--config", "file", type=click.Path(path_type=Path), metavar="FILE", help="The configuration file.")
@click.option("--state-dir", metavar="PATH", help="The daemon's state folder.")
@click.version_option(package_name="llama-watchdog", message="watchdogctl %(version)s")
@click.pass_context
def cli(ctx: click.Context, file: Path | None, state_dir: str | None) -> None:
    """Ask llama-watchdog why llama-server is slow.

    Example: watchdogctl status
    """
    ctx.obj = (file, {"state_dir": state_dir})


def _nearest_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join("" if sign == "°" else "?" for sign in error.object[error.start : error.end]), error.end


def main() -> None:
    atexit.register(gc.freeze)  # skips the garbage collection at exit, which takes longer than `status` itself
    codecs.register_error("nearest", _nearest_ascii)
    # In the C locale Python writes UTF-8 all the same, which such a terminal shows as garbage.
    is_ascii = codecs.lookup(locale.getencoding()).name == "ascii" and "PYTHONIOENCODING" not in os.environ
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="ascii" if is_ascii else None, errors="nearest")
    cli(prog_name="watchdogctl")
