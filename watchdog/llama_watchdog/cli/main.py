"""`watchdogctl`: finds the command, and turns bad input into exit status 2."""

import importlib
import io
import sys
from pathlib import Path
from typing import Any

import click

from llama_watchdog.cli.output import BAD_INPUT
from llama_watchdog.userfiles.problems import BadInputError

COMMANDS = ("status", "doctor", "analyze", "baseline", "explain", "signals", "rules", "config")


class _Commands(click.Group):
    """Imports only the command that is run, which keeps `status` quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"llama_watchdog.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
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


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an ASCII locale has no degree sign
    cli(prog_name="watchdogctl")
