"""`watchdogctl config show|check`."""

import sys

import click
from ruamel.yaml import YAML

from llama_watchdog.cli.output import current_config, json_option, print_json
from llama_watchdog.config.load import read_api_keys
from llama_watchdog.config.settings import DESKTOP
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.model.units import MIB
from llama_watchdog.model.wording import plural, printable
from llama_watchdog.notify.targets import read_recipients
from llama_watchdog.runtimes.llama_server.flags import MASK


@click.group("config")
def command() -> None:
    """Show and check the configuration.

    Example: watchdogctl --config config.yaml config check
    """


@command.command("show")
@json_option
def show(as_json: bool) -> None:
    """Print the settings in force, with secrets masked.

    Example: watchdogctl config show
    """
    config = current_config()
    data = config.settings.model_dump(mode="json")
    data["state_dir"] = str(config.state_dir)
    for shown, target in zip(data["notify"] or (), config.settings.notify or (), strict=True):
        if target.url and (url := target.url.get_secret_value()) != DESKTOP:
            shown["url"] = f"{url.partition('://')[0]}://{MASK}" if "://" in url else MASK
        elif target.url:
            shown["url"] = DESKTOP
    if as_json:
        print_json(data)
    else:
        click.echo(f"# {printable(config.file or 'no configuration file')}")
        with_units = {
            "interval": f"{data['interval']:g}s",
            "remind_every": f"{data['remind_every'] / 86400:g}d" if data["remind_every"] else "never",
            "max_history_size": f"{data['max_history_size'] / MIB:g}MiB",
        }
        YAML().dump(data | with_units, sys.stdout)


@command.command("check")
def check() -> None:
    """Look for mistakes in the configuration.

    It loads the file, its key files, targets and rules, as the daemon would.

    Example: watchdogctl --config config.yaml config check
    """
    config = current_config()
    counts = {
        "server": len(read_api_keys(config)),
        "notification target": len(read_recipients(config)),
        "rule": len(load_rules(config.settings.rule_paths)),
    }
    summary = ", ".join(plural(count, noun) for noun, count in counts.items())
    click.echo(f"{printable(config.file or 'No configuration file')}: {summary}, no mistakes.")
