"""The rules that a command works with: those configured, and those in the files that it is given."""

from collections.abc import Sequence
from pathlib import Path

import click

from llama_watchdog.config.load import Config
from llama_watchdog.engine.rules.loader import is_test_file, load_rules, yaml_files
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.engine.testing.format import Timeline, read_timelines
from llama_watchdog.model.wording import unknown_name
from llama_watchdog.pipeline.checklist import checklist
from llama_watchdog.userfiles.document import Document


def all_rules(config: Config, paths: Sequence[Path] = ()) -> list[Rule]:
    return load_rules([*config.settings.rule_paths, *with_companions(paths)])


def enabled_rules(config: Config, paths: Sequence[Path] = ()) -> list[Rule]:
    return checklist(all_rules(config, paths))


def rule_named(config: Config, rule_id: str) -> Rule:
    rules = {rule.id: rule for rule in all_rules(config)}
    if rule_id not in rules:
        raise click.BadParameter(unknown_name("rule", rule_id, rules), param_hint="RULE")
    return rules[rule_id]


def timelines_in(paths: Sequence[Path], rules: Sequence[Rule]) -> list[Timeline]:
    ids = [rule.id for rule in rules]
    files = filter(is_test_file, with_companions(paths))
    return [timeline for file in files for timeline in read_timelines(Document.read(file), ids)]


def with_companions(paths: Sequence[Path]) -> list[Path]:
    """A rule file brings its test file along, and the other way round."""
    files = yaml_files(paths)
    stems = [(file, file.stem[: -len(".test")] if is_test_file(file) else f"{file.stem}.test") for file in files]
    companions = (file.with_name(stem + file.suffix) for file, stem in stems)
    return yaml_files([*files, *(file for file in companions if file.is_file())])
