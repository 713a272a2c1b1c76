"""`watchdogctl probe`."""

import time

import click

from llama_watchdog.cli.checkup import what_to_watch
from llama_watchdog.cli.output import (
    BAD_INPUT,
    FAILED,
    current_config,
    duration_between,
    exit_status,
    json_option,
    print_json,
    state_reader,
)
from llama_watchdog.cli.rule_files import all_rules
from llama_watchdog.cli.views.probe import print_probe, progress_bar
from llama_watchdog.model.export import Json, request_figures, to_json
from llama_watchdog.model.wording import printable
from llama_watchdog.probe.run import Options, ProbeResult, TimedRequest, probe
from llama_watchdog.probe.sampler import GPU_READINGS
from llama_watchdog.probe.target import ProbeError, choose
from llama_watchdog.runtimes.registry import fronts_title

_BUDGET, _SUSTAINED_BUDGET = 60.0, 300.0


@click.command("probe")
@click.option("--url", metavar="URL", help="The server, or a proxy in front of it.")
@click.option("--model", metavar="NAME", help=f"For {fronts_title()}: the model, which is loaded if need be.")
@click.option(
    "--budget",
    metavar="TIME",
    type=duration_between("5s", "1h"),
    help="The most it may take: 60s, or 5m with --sustained.",
)
@click.option("--sustained", is_flag=True, help="Keep up the load to the end, to see if the server slows.")
@click.option("--force", is_flag=True, help="Start even if the server is busy.")
@json_option
def command(
    url: str | None, model: str | None, budget: float | None, sustained: bool, force: bool, as_json: bool
) -> int:
    """Send test prompts, and name the kind of slowness.

    It is the one command that puts load on your server. It times short, long, repeated and ever deeper prompts, and
    teaches the daemon the usual speed. Ctrl-C prints what it has. Exits with 1 if it finds a slowness or a warning.

    Example: watchdogctl probe --url http://127.0.0.1:8080 --budget 2m
    """
    config = current_config()
    settings, servers = what_to_watch(config, url)
    rules = [rule for rule in all_rules(config) if rule.spec.enabled]
    options = Options(time.monotonic(), budget or (_SUSTAINED_BUDGET if sustained else _BUDGET), sustained, force)
    try:
        target = choose(servers, settings.discover, model, options.budget)
        with progress_bar(options.began, options.budget) as on_step:
            result = probe(config, target, rules, options, state_reader().status_if_running(), on_step)
    except ProbeError as error:
        click.echo("\n".join(map(printable, str(error).splitlines())), err=True)
        return BAD_INPUT
    if as_json:
        print_json(_json(result, options.budget))
    else:
        print_probe(result)
    return FAILED if result.outcome.error else exit_status([*result.verdicts, *result.watched.findings])


def _json(result: ProbeResult, budget: float) -> Json:
    watched, outcome = to_json(result.watched), result.outcome
    return {
        "time": time.time(),
        "url": (result.target.front or result.target).url,
        "budget": budget,
        "elapsed": result.elapsed,
        "was_busy": result.was_busy,
        "interrupted": outcome.interrupted,
        "error": outcome.error,
        "verdicts": [{"kind": each.rule.removeprefix("probe-")} | to_json(each) for each in result.verdicts],
        "requests": list(map(_request, result.requests)),
        "skipped": [{"step": step, "reason": reason} for step, reason in outcome.skipped.items()],
        "baseline": to_json(result.baseline),
        "server": next((server for server in watched["servers"] if server["name"] == result.target.name), None),
        **{key: watched[key] for key in ("findings", "gpus", "host")},
    }


def _request(timed: TimedRequest) -> Json:
    gpu = {name.removeprefix("gpu."): timed.gpu.get(name) for name in GPU_READINGS}
    extra = {"at": timed.at, "wall_time": timed.request.number("duration"), "gpu": gpu}
    return {**request_figures(timed.request), **extra}
