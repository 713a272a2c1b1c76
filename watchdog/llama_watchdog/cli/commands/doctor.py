"""`watchdogctl doctor`."""

from pathlib import Path

import click

from llama_watchdog.cli.checkup import check_machine, url_option
from llama_watchdog.cli.output import current_config, exit_status, json_option, print_json
from llama_watchdog.cli.rule_files import enabled_rules
from llama_watchdog.cli.views.doctor import print_checkup, print_whole_checkup
from llama_watchdog.model.export import to_json


@click.command("doctor")
@url_option
@click.option("--model", type=click.Path(path_type=Path), metavar="FILE", help="Also check this GGUF file for damage.")
@click.option("--all", "whole", is_flag=True, help="Show the machine and every check.")
@json_option
def command(url: str | None, model: Path | None, whole: bool, as_json: bool) -> int:
    """Say whether it is as fast as it should be, and why not.

    It needs no daemon. It watches for a few seconds and sends no prompt, so it tells most while the server
    works on one. Exits with 1 if it finds a warning or worse.

    Example: watchdogctl doctor --url http://127.0.0.1:8080
    """
    config = current_config()
    rules = enabled_rules(config)
    report = check_machine(config, rules, url, model)
    if as_json:
        print_json(to_json(report))
    elif whole:
        print_whole_checkup(report, rules)
    else:
        print_checkup(report)
    return exit_status(report.findings)
