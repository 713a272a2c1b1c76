"""`watchdogctl digest`."""

import time

import click

from llama_watchdog.cli.output import current_config, json_option, print_json, since_option
from llama_watchdog.cli.views.page import Page
from llama_watchdog.model.export import to_json
from llama_watchdog.model.wording import moment
from llama_watchdog.pipeline.digest import build_digest, digest_lines
from llama_watchdog.store.reader import StateReader


@click.command("digest")
@since_option("7d")
@json_option
def command(since: float, as_json: bool) -> None:
    """Sum up requests, where their time went, and energy.

    Example: watchdogctl digest --since 1d
    """
    until = time.time()
    config = current_config()
    with StateReader(config).connection() as connection:
        digest = build_digest(connection, since, until, config.settings.price_per_kwh)
    if as_json:
        print_json({"from": since, "to": until} | to_json(digest))
        return
    page = Page()
    page.line(f"Since {moment(since)}", style="bold")
    for line in digest_lines(digest) or ["No request was seen, and there were no alerts."]:
        page.line(line, indent=2)
