"""The verdict, the alerts and the checklist, from a snapshot."""

import pytest

from llama_watchdog.engine.loader import load_rules
from llama_watchdog.web.checklist import Checklist
from llama_watchdog.web.overview import overview_of

RULES = load_rules()
SPOT = {"subject": "server:main", "problem": "No log.", "fix": "Name its log.", "rules": ["small-batch"]}


def overview(decided=tuple(rule.id for rule in RULES), **changes):
    status = {"findings": [], "servers": [{"name": "main", "up": True}], "gpus": [{}], "blind_spots": []}
    return overview_of(status | {"daemon": {"decided": decided}} | changes, Checklist(RULES))


def result(rule, **changes):
    checks = (check for section in overview(**changes)["checklist"] for check in section["checks"])
    return next(check["result"] for check in checks if check["rule"] == rule)


def finding(rule, **keys):
    usual = {"severity": "warning", "fix": ["Rest."], "command": None, "also_mends": [], "explained_by": None}
    return {"rule": rule, "title": rule.title()} | usual | keys


@pytest.mark.parametrize(
    ("changes", "level", "title"),
    [
        ({}, "fine", "All is well"),
        ({"blind_spots": [SPOT]}, "fine", "No problems found, with 1 blind spot"),
        ({"servers": []}, "unknown", "No llama-server is running"),
        ({"servers": [{"name": "main", "up": False}]}, "unknown", "No alerts, but nothing is heard from main"),
        ({"findings": [finding("a", severity="info"), finding("b", silenced=True)]}, "fine", "All is well"),
        ({"findings": [finding("a", severity="critical"), finding("b")]}, "critical", "2 problems found"),
    ],
)
def test_the_verdict(changes, level, title):
    verdict = overview(**changes)["verdict"]
    assert (verdict["level"], verdict["title"]) == (level, title)


def test_symptoms_go_under_their_cause_but_a_hint_hides_no_warning():
    findings = [finding("hint", severity="info"), finding("a", explained_by="hint")]
    findings += [finding("b", explained_by="a"), finding("c", explained_by="b")]
    alerts = overview(findings=findings)["alerts"]
    assert [(alert["rule"], alert["symptoms"]) for alert in alerts] == [("a", ["B", "C"]), ("hint", [])]


def test_a_command_is_quoted_for_the_shell():
    (alert,) = overview(findings=[finding("a", command=["llama-server", "-m", "my model.gguf"])])["alerts"]
    assert [line["text"] for line in alert["advice"] if line["is_command"]] == ["llama-server -m 'my model.gguf'"]


@pytest.mark.parametrize(
    ("rule", "changes"),
    [
        ("small-batch", {"decided": []}),
        ("small-batch", {"blind_spots": [SPOT]}),
        ("small-batch", {"servers": []}),
        ("small-batch", {"servers": [{"name": "main", "up": False}]}),
        ("gpu-thermal-throttle", {"gpus": []}),
    ],
)
def test_what_cannot_be_seen_never_passes(rule, changes):
    assert (result(rule), result(rule, **changes)) == ("pass", "unknown")


def test_a_finding_fails_its_check_even_in_a_blind_spot():
    assert result("small-batch", findings=[finding("small-batch")], blind_spots=[SPOT]) == "fail"
    assert result("small-batch", findings=[finding("small-batch", severity="info")]) == "hint"
