"""Plays rules/*.test.yaml, and holds each rule to the kinds of test that the prefixes of their names promise."""

from dataclasses import replace

import pytest

from llama_watchdog.engine.engine import Engine
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.engine.testing.format import read_timelines
from llama_watchdog.engine.testing.timeline import play
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.subjects import Side, subject_of
from llama_watchdog.shipped import shipped_folder
from llama_watchdog.userfiles.document import Document

RULES = load_rules()
TIMELINES = [
    timeline
    for path in sorted(shipped_folder("rules").glob("*.test.yaml"))
    for timeline in read_timelines(Document.read(path), [rule.id for rule in RULES])
]
KINDS = ("essential", "gap", "quiet")
NAMES = {"server.name", "gpu.name"}  # every subject has one


def kind_of(timeline):
    return timeline.name.partition(" - ")[0]


def each(kind=None):
    chosen = [timeline for timeline in TIMELINES if kind in (None, kind_of(timeline))]
    return pytest.mark.parametrize("timeline", chosen, ids=lambda timeline: f"{timeline.rule}: {timeline.name}")


def flat(steps):
    return [part for step in steps for part in (*flat(step.inner), step)]


def expected(steps):
    return {step.spec.expect for step in flat(steps)} - {None}


def without(signal, steps):
    return [
        replace(
            step,
            assignments=[item for item in step.assignments if item.signal != signal],
            inner=without(signal, step.inner),
        )
        for step in steps
    ]


@each()
def test_it_passes_and_no_finding_lacks_a_fix(timeline, monkeypatch):
    write = Rule.finding

    def checked(*arguments):
        finding = write(*arguments)
        assert finding.fix, finding
        return finding

    monkeypatch.setattr(Rule, "finding", checked)
    assert play(timeline, RULES) is None


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.id)
def test_every_rule_is_described_and_has_each_kind_of_test(rule):
    assert {kind_of(timeline) for timeline in TIMELINES if timeline.rule == rule.id} >= set(KINDS)
    assert rule.spec.description


@each("essential")
def test_an_essential_test_fires_whole_and_needs_each_of_its_signals(timeline):
    last = timeline.steps[-1].spec
    assert (last.expect, last.never_says) == ("firing", ["unknown"])
    alone = [rule for rule in RULES if rule.id == timeline.rule]
    signals = {item.signal for step in flat(timeline.steps) for item in step.assignments} - NAMES
    spare = [name for name in signals if not play(replace(timeline, steps=without(name, timeline.steps)), alone)]
    assert spare == []


@each("gap")
def test_a_gap_test_shows_that_a_gap_neither_fires_nor_resolves(timeline):
    gaps = [
        step for step in flat(timeline.steps) if step.spec.gone or any(item.first is None for item in step.assignments)
    ]
    assert expected(gaps) == {"quiet", "firing"}


@each("quiet")
def test_a_quiet_test_ends_quiet_and_never_expects_more(timeline):
    assert (timeline.steps[-1].spec.expect, expected(timeline.steps)) == ("quiet", {"quiet"})


@pytest.mark.parametrize(
    ("rule", "thin", "enough"),
    [
        ("gpu-not-used", {"server.state": "idle"}, {"server.gpu_layers": 17.0}),
        ("cpu-fallback", {"config.cache_type_k": "q8_0", "config.cache_type_v": "q8_0"}, {"server.graph_splits": 2.0}),
    ],
)
def test_thin_evidence_is_no_pass(rule, thin, enough):
    engine, server = Engine(RULES, one_shot=True), subject_of(Side.SERVER, "main")
    engine.step(Frame(2.0, 2.0, {server: thin}, []))
    assert rule not in engine.decided
    engine.step(Frame(4.0, 2.0, {server: thin | enough}, []))
    assert rule in engine.decided


def test_any_rules_condition_and_texts_can_be_overridden_though_its_lets_go_unused(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("rules:\n" + "".join(f"- {{id: {rule.id}, when: server.busy, fix: Wait.}}\n" for rule in RULES))
    assert {rule.spec.when for rule in load_rules([path])} == {"server.busy"}
