"""`watchdogctl signals`."""

import click

from llama_watchdog.cli.output import json_option, print_json
from llama_watchdog.cli.views.page import Page
from llama_watchdog.engine.facts import RULE_SIGNALS
from llama_watchdog.model.catalogue import Signal
from llama_watchdog.model.wording import unknown_name


@click.command("signals")
@click.argument("word", required=False, default="")
@json_option
def command(word: str, as_json: bool) -> None:
    """List the signals that rules can use.

    With WORD, only those that have it in their name.

    Example: watchdogctl signals gpu
    """
    signals = [signal for signal in RULE_SIGNALS.values() if word.lower() in signal.name]
    if not signals:
        raise click.BadParameter(unknown_name("signal", word, RULE_SIGNALS), param_hint="WORD")
    if as_json:
        print_json([_json(signal) for signal in signals])
    else:
        Page().table(("Signal", "Unit", "Meaning"), [(each.name, each.unit.symbol, each.summary) for each in signals])


def _json(signal: Signal) -> dict[str, object]:
    values = signal.choices or None
    return {"name": signal.name, "unit": signal.unit.symbol, "meaning": signal.meaning, "values": values}
