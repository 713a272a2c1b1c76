"""`watchdogctl rules list|check|test|backtest`."""

from pathlib import Path

import click

from llama_watchdog.cli.output import FAILED, FINE, current_config, json_option, print_json, since_option, state_reader
from llama_watchdog.cli.rule_files import all_rules, enabled_rules, timelines_in, with_companions
from llama_watchdog.cli.views.backtest import print_backtest
from llama_watchdog.cli.views.page import Page
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.engine.testing.timeline import play
from llama_watchdog.model.export import to_json
from llama_watchdog.model.wording import plural, unknown_name
from llama_watchdog.pipeline.backtest import backtest
from llama_watchdog.shipped import shipped_folder
from llama_watchdog.userfiles.problems import BadInputError

_paths_argument = click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH]...")


@click.group("rules")
def command() -> None:
    """List, check and test rules.

    Example: watchdogctl rules test my-rules/
    """


@command.command("list")
@click.option("--all", "show_all", is_flag=True, help="Include disabled rules.")
@json_option
def list_rules(show_all: bool, as_json: bool) -> None:
    """List the rules in force.

    Example: watchdogctl rules list --json
    """
    specs = [rule.spec for rule in all_rules(current_config()) if show_all or rule.spec.enabled]
    if as_json:
        print_json([{"id": s.id, "severity": s.severity, "title": s.title, "enabled": s.enabled} for s in specs])
    else:
        rows = [(spec.id, spec.severity.value if spec.enabled else "disabled", spec.title) for spec in specs]
        Page().table(("Rule", "Severity", "Title"), rows)


@command.command("check")
@_paths_argument
@json_option
def check_rules(paths: tuple[Path, ...], as_json: bool) -> None:
    """Check the names, types and units in rule files.

    PATH is read after the shipped and the configured rules. Exits with 2 on a mistake.

    Example: watchdogctl rules check my-rules.yaml
    """
    rules = all_rules(current_config(), paths)
    timelines_in(paths, rules)
    if as_json:
        print_json({"rules": [rule.id for rule in rules]})
    else:
        click.echo(f"{plural(len(rules), 'rule')}, no mistakes.")


@command.command("test")
@_paths_argument
@json_option
def test_rules(paths: tuple[Path, ...], as_json: bool) -> int:
    """Run the timelines in *.test.yaml files through the engine.

    Without PATH, it runs the tests of the shipped and the configured rules.

    Example: watchdogctl rules test my-rules/
    """
    rules = all_rules(current_config(), paths)
    if paths:
        runs = [(timeline, rules) for timeline in timelines_in(paths, rules)]
    else:
        # The shipped tests hold for the shipped thresholds, not for a user's overrides.
        shipped = load_rules()
        runs = [(timeline, shipped) for timeline in timelines_in((shipped_folder("rules"),), shipped)]
        runs += [(timeline, rules) for timeline in timelines_in(current_config().settings.rule_paths, rules)]
    if not runs:
        raise BadInputError.at(paths[0], "no tests found; those of NAME.yaml go in NAME.test.yaml")
    results = [(timeline, play(timeline, its_rules)) for timeline, its_rules in runs]
    failures = [(timeline, failure) for timeline, failure in results if failure]
    if as_json:
        print_json([{"rule": t.rule, "name": t.name, "failure": failure and str(failure)} for t, failure in results])
    else:
        page = Page()
        for timeline, failure in failures:
            page.line(("FAILED ", "red"), f"{timeline.rule}: {timeline.name}")
            page.verbatim(str(failure), indent=2)
        page.line(f"{len(results) - len(failures)} passed, {len(failures)} failed")
    return FAILED if failures else FINE


@command.command("backtest")
@click.argument("targets", nargs=-1, metavar="[PATH|RULE]...")
@since_option("2d")
@json_option
def backtest_rules(targets: tuple[str, ...], since: float, as_json: bool) -> None:
    """Show what rules would have said over the stored history. Nothing is sent.

    It takes the rules that the files define or override, or those named; else all.

    Example: watchdogctl rules backtest my-rules.yaml --since 1d
    """
    config = current_config()
    ids = {rule.id for rule in all_rules(config)}
    paths = tuple(Path(target) for target in targets if target not in ids)
    for path in paths:
        if not path.exists() and not path.suffix:
            raise click.BadParameter(unknown_name("rule or file", str(path), ids), param_hint="PATH|RULE")
    files = {file.resolve() for file in with_companions(paths)}
    rules = enabled_rules(config, paths)
    wanted = {
        rule.id
        for rule in rules
        if not targets or rule.id in targets or any(Path(place.file).resolve() in files for place in rule.places)
    }
    if not wanted:
        raise click.BadParameter("there is no enabled rule in it", param_hint="PATH|RULE")
    with state_reader().connection() as connection:
        result = backtest(connection, wanted, rules, since)
    if as_json:
        checks = [{"rule": check.rule, "result": check.result} for check in result.checks]
        span = {"from": result.first, "to": result.last, "watched": result.watched}
        print_json({**span, "findings": to_json(result.episodes), "checks": checks})
    else:
        print_backtest(result)
