"""Moves each numeric param of the shipped rules down and up, and demands that one of the rule's timelines notices.

A param that fails here needs a `threshold - NAME ...` timeline, with one case just outside it and one just inside.
"""

import json
import re
from dataclasses import replace
from functools import cache

import pytest

from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.engine.testing.format import read_timelines
from llama_watchdog.engine.testing.timeline import play
from llama_watchdog.shipped import shipped_folder
from llama_watchdog.userfiles.document import Document

FACTORS = (0.5, 1.5)
NUMBER = re.compile(r"\d*\.?\d+")
RULES = {rule.id: rule for rule in load_rules()}
TIMELINES = [
    timeline
    for path in sorted(shipped_folder("rules").glob("*.test.yaml"))
    for timeline in read_timelines(Document.read(path), list(RULES))
]
PARAMS = {
    rule.id: [name for name, value in rule.spec.params.items() if NUMBER.match(str(value).lstrip("+-"))]
    for rule in RULES.values()
}
THRESHOLDS = [(rule_id, name) for rule_id, names in PARAMS.items() for name in names]
# These change only a finding's words. Every other must change a verdict, a severity or the settings of a fix.
ADVICE_ONLY = [
    ("partial-offload", "others"),
    ("partial-offload", "least_context"),
    ("below-expected", "waiting"),
    ("below-expected", "others"),
    ("gpu-thermal-throttle", "lower_limit_to"),
]


def scaled(quantity, factor):
    return NUMBER.sub(lambda number: f"{float(number[0]) * factor:.10g}", quantity)


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """Gives a rule with one param moved, by an override file as an owner would write it."""

    @cache
    def load(position, factor):
        # A load builds every rule, so it moves one param of each. They are played apart.
        overrides = [
            {"id": rule_id, "params": {name: scaled(RULES[rule_id].spec.params[name], factor)}}
            for rule_id, name in THRESHOLDS
            if PARAMS[rule_id].index(name) == position
        ]
        path = tmp_path_factory.mktemp("moved") / "moved.yaml"
        path.write_text(json.dumps({"rules": overrides}))
        return {rule.id: rule for rule in load_rules([path])}

    return lambda rule_id, name, factor: load(PARAMS[rule_id].index(name), factor)[rule_id]


def without_words(steps):
    return [
        replace(step, spec=step.spec.model_copy(update={"says": [], "never_says": []}), inner=without_words(step.inner))
        for step in steps
    ]


def is_about(timeline, name):
    kind, _, rest = timeline.name.partition(" - ")
    return kind == "threshold" and name in re.findall(r"\w+", rest)


def is_noticed(changed, name, words_count):
    """Whether a timeline fails with the changed rule. One that fails with the shipped rule alone too proves nothing."""
    own = [timeline for timeline in TIMELINES if timeline.rule == changed.id]
    for timeline in sorted(own, key=lambda timeline: not is_about(timeline, name)):
        played = timeline if words_count else replace(timeline, steps=without_words(timeline.steps))
        if play(played, [changed]) and not play(played, [RULES[changed.id]]):
            return True
    return False


@pytest.mark.parametrize("factor", FACTORS)
@pytest.mark.parametrize(("rule_id", "name"), THRESHOLDS)
def test_a_threshold_cannot_move_by_half_unnoticed(moved, rule_id, name, factor):
    changed = moved(rule_id, name, factor)
    noticed = is_noticed(changed, name, words_count=(rule_id, name) in ADVICE_ONLY)
    assert noticed, f"no test of {rule_id} fails with {name} at {changed.spec.params[name]}"


@pytest.mark.parametrize(("rule_id", "name"), ADVICE_ONLY)
def test_a_param_that_is_listed_as_advice_changes_only_words(moved, rule_id, name):
    assert not any(is_noticed(moved(rule_id, name, factor), name, words_count=False) for factor in FACTORS)
