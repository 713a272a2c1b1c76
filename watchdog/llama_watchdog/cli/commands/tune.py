"""`watchdogctl tune`."""

import re
import time
from contextlib import ExitStack, suppress

import click

from llama_watchdog.cli.checkup import what_to_watch
from llama_watchdog.cli.output import (
    BAD_INPUT,
    FINE,
    current_config,
    duration_between,
    end_as_on_ctrl_c,
    json_option,
    print_json,
)
from llama_watchdog.cli.rule_files import enabled_rules
from llama_watchdog.cli.views.probe import progress_bar
from llama_watchdog.cli.views.tune import print_tuning
from llama_watchdog.collect.server.commands import read_command, startable
from llama_watchdog.model.export import to_json
from llama_watchdog.model.observation import Launch, Observation
from llama_watchdog.model.tuning import Command, Tuning, Workload
from llama_watchdog.model.wording import encodable, printable
from llama_watchdog.pipeline.feeds.live import WATCH_INTERVAL, watch
from llama_watchdog.runtimes.llama_server import flags
from llama_watchdog.runtimes.llama_server.invocation import server_position
from llama_watchdog.runtimes.shell import shell_line
from llama_watchdog.store.database import Database
from llama_watchdog.store.reader import StateReader
from llama_watchdog.store.tunings import load_last_command, save_command, save_tuning
from llama_watchdog.tune.program import TuneError
from llama_watchdog.tune.run import Job, tune
from llama_watchdog.tune.workload import PRESETS, usual_workload
from llama_watchdog.userfiles.problems import BadInputError


@click.command("tune", context_settings={"allow_interspersed_args": False})
@click.argument("argv", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--budget", metavar="TIME", type=duration_between("10s", "12h"), default="5m", help="The default is 5m.")
@click.option("--for", "preset", type=click.Choice(list(PRESETS)), help="The work. The default is your own, or chat.")
@json_option
def command(argv: tuple[str, ...], budget: float, preset: str | None, as_json: bool) -> int:
    """Measure settings here, and print the fastest command.

    It starts servers of its own, so stop yours first. Without COMMAND, it takes the last one that was seen. The
    context and the model's output stay as they are. Ctrl-C prints the best so far.

    Example: watchdogctl tune --budget 10m -- llama-server -m model.gguf -c 8192
    """
    began, config = time.monotonic(), current_config()
    end_as_on_ctrl_c()
    (settings, servers), reader = what_to_watch(config, None), StateReader(config)
    try:
        *_, machine = watch(settings, servers, WATCH_INTERVAL)  # without /slots, only a rise in CPU time shows work
        with ExitStack() as stack:
            database = reader.database_if_any(stack)
            chosen = _typed(argv) if argv else _last_seen(machine, database, reader)
            work = PRESETS[preset] if preset else _usual(database, chosen) or PRESETS["chat"]
        with progress_bar(began, budget) as on_step:
            tuning = tune(Job(chosen, work, began, budget, machine), settings, servers, enabled_rules(config), on_step)
            _save(reader, tuning)  # before anything is printed, since the terminal may be gone
    except TuneError as error:
        click.echo("\n".join(map(printable, str(error).splitlines())), err=True)
        return BAD_INPUT
    print_json(to_json(tuning)) if as_json else print_tuning(tuning)
    return FINE


def _typed(argv: tuple[str, ...]) -> Command:
    if variable := re.match(r"(\w+)=", argv[0]):
        raise TuneError(
            f"Set variables in front, where the trials inherit them: {variable[1]}=... watchdogctl tune -- ..."
        )
    name = flags.model_name(flags.read_options(argv[server_position(argv) :], {}))
    return Command(Launch(argv), name and encodable(name))


def _last_seen(machine: Observation, database: Database | None, reader: StateReader) -> Command:
    found = read_command(machine, max(running)[1]) if (running := list(startable(machine))) else None
    if found:  # the owner may have to stop it first, and have no daemon to remember it
        with suppress(BadInputError), reader.connection(create=True) as connection:
            save_command(connection, max(running)[1], time.time(), found)
    elif database:
        with database.transaction() as connection:
            found = load_last_command(connection)
    if not found:
        raise TuneError("No llama-server has been seen yet. Give its command: watchdogctl tune -- llama-server -m ...")
    click.echo(f"Tuning the last command seen: {shell_line(found.launch.argv)}", err=True)
    return found


def _usual(database: Database | None, chosen: Command) -> Workload | None:
    if not database:
        return None
    with database.transaction() as connection:
        return usual_workload(connection, chosen.model, time.time())


def _save(reader: StateReader, tuning: Tuning) -> None:
    try:
        with reader.connection(create=True) as connection:
            save_tuning(connection, tuning)
    except BadInputError as error:
        click.echo(f"The result is not stored: {error}", err=True)
