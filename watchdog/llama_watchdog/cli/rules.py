"""`watchdogctl rules list|check|test`."""

from pathlib import Path

import click

from llama_watchdog.cli.output import FAILED, FINE, current_config, json_option, print_json
from llama_watchdog.cli.page import Page
from llama_watchdog.engine.loader import is_test_file, load_rules, yaml_files
from llama_watchdog.engine.rule import Rule
from llama_watchdog.engine.timeline import play
from llama_watchdog.engine.timeline_format import Timeline, read_timelines
from llama_watchdog.shipped import shipped_folder
from llama_watchdog.signals.wording import plural
from llama_watchdog.userfiles.document import Document
from llama_watchdog.userfiles.problems import BadInputError, Place, Problem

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
    specs = [rule.spec for rule in _load(()) if show_all or rule.spec.enabled]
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
    rules = _load(paths)
    _timelines(paths, rules)
    if as_json:
        print_json({"rules": [rule.id for rule in rules]})
    else:
        click.echo(f"{plural(len(rules), 'rule')}, no mistakes.")


@command.command("test")
@_paths_argument
@json_option
@click.pass_context
def test_rules(ctx: click.Context, paths: tuple[Path, ...], as_json: bool) -> None:
    """Run the timelines in *.test.yaml files through the engine.

    Without PATH, it runs the tests of the shipped and the configured rules.

    Example: watchdogctl rules test my-rules/
    """
    rules = _load(paths)
    if paths:
        runs = [(timeline, rules) for timeline in _timelines(paths, rules)]
    else:
        # The shipped tests hold for the shipped thresholds, not for a user's overrides.
        shipped = load_rules()
        runs = [(timeline, shipped) for timeline in _timelines((shipped_folder("rules"),), shipped)]
        runs += [(timeline, rules) for timeline in _timelines(tuple(current_config().settings.rule_paths), rules)]
    if not runs:
        raise BadInputError(Problem(Place(str(paths[0])), "no tests found; those of NAME.yaml go in NAME.test.yaml"))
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
    ctx.exit(FAILED if failures else FINE)


def _with_companions(paths: tuple[Path, ...]) -> list[Path]:
    """A rule file brings its test file along, and the other way round."""
    files = yaml_files(paths)
    stems = [(file, file.stem[: -len(".test")] if is_test_file(file) else f"{file.stem}.test") for file in files]
    companions = (file.with_name(stem + file.suffix) for file, stem in stems)
    return yaml_files([*files, *(file for file in companions if file.is_file())])


def _load(paths: tuple[Path, ...]) -> list[Rule]:
    return load_rules([*current_config().settings.rule_paths, *_with_companions(paths)])


def _timelines(paths: tuple[Path, ...], rules: list[Rule]) -> list[Timeline]:
    ids = [rule.id for rule in rules]
    files = filter(is_test_file, _with_companions(paths))
    return [timeline for file in files for timeline in read_timelines(Document.read(file), ids)]
