"""`watchdogctl probe`."""

import time

import click

from llama_watchdog.cli import state
from llama_watchdog.cli.checkup import server_at
from llama_watchdog.cli.output import BAD_INPUT, FAILED, current_config, exit_status, json_option, print_json
from llama_watchdog.cli.probe_page import print_probe, progress_bar
from llama_watchdog.cli.rule_files import enabled_rules
from llama_watchdog.config.load import read_api_keys
from llama_watchdog.probe.run import Options, probe
from llama_watchdog.probe.target import ProbeError, choose
from llama_watchdog.signals.units import parse_duration
from llama_watchdog.signals.wording import printable

_BUDGET, _SUSTAINED_BUDGET = 60.0, 300.0
_LEAST_BUDGET, _MOST_BUDGET = 5.0, 3600.0


def _budget(text: str) -> float:
    if not _LEAST_BUDGET <= (seconds := parse_duration(text)) <= _MOST_BUDGET:
        raise click.BadParameter("the budget must lie between 5s and 1h")
    return seconds


@click.command("probe")
@click.option("--url", metavar="URL", help="The server, or a proxy in front of it.")
@click.option("--budget", metavar="TIME", type=_budget, help="The most it may take: 60s, or 5m with --sustained.")
@click.option("--sustained", is_flag=True, help="Keep up the load to the end, to see if the server slows.")
@click.option("--force", is_flag=True, help="Start even if the server is busy.")
@json_option
@click.pass_context
def command(
    ctx: click.Context, url: str | None, budget: float | None, sustained: bool, force: bool, as_json: bool
) -> None:
    """Send test prompts, and name the kind of slowness.

    It is the one command that puts load on a server. It times short, long, repeated and ever deeper prompts, and
    teaches the daemon the usual speed. Ctrl-C prints what it has. Exits with 1 if it finds a slowness or a warning.

    Example: watchdogctl probe --url http://127.0.0.1:8080 --budget 2m
    """
    options = Options(time.monotonic(), budget or (_SUSTAINED_BUDGET if sustained else _BUDGET), sustained, force)
    config = current_config()
    servers = read_api_keys(config)
    if url is not None:
        servers = [server_at(url, servers)]
    rules = enabled_rules(config)
    try:
        watched = choose(servers, discover=config.settings.discover and url is None)
        with progress_bar(options.began, options.budget) as on_step:
            report = probe(config, watched, rules, options, state.reader().status_if_running(), on_step)
    except ProbeError as error:
        click.echo("\n".join(map(printable, str(error).splitlines())), err=True)
        ctx.exit(BAD_INPUT)
    if as_json:
        print_json(report)
    else:
        print_probe(report)
    ctx.exit(FAILED if report["verdicts"] or report["error"] else exit_status(report["findings"]))
