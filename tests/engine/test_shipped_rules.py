import pytest

from llama_watchdog.engine.loader import load_rules
from llama_watchdog.engine.timeline import play
from llama_watchdog.engine.timeline_format import read_timelines
from llama_watchdog.shipped import shipped_folder
from llama_watchdog.userfiles.document import Document

RULES = load_rules()
TIMELINES = [
    timeline
    for path in sorted(shipped_folder("rules").glob("*.test.yaml"))
    for timeline in read_timelines(Document.read(path), [rule.id for rule in RULES])
]


@pytest.mark.parametrize("timeline", TIMELINES, ids=lambda timeline: f"{timeline.rule}: {timeline.name}")
def test_timeline(timeline):
    assert play(timeline, RULES) is None


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.id)
def test_every_rule_is_described_and_tested_both_ways(rule):
    expected = {step.spec.expect for timeline in TIMELINES if timeline.rule == rule.id for step in timeline.steps}
    assert {"firing", "quiet"} <= expected
    assert rule.spec.description
