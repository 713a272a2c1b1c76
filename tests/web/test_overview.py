"""The verdict, the alerts and the checklist, from a snapshot."""

from types import SimpleNamespace

import pytest

from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.model.report import Answer, BlindSpotReport, Check, ServerReport
from llama_watchdog.web.overview import Overview
from tests.support.reports import finding, status

RULES = load_rules()
SPOT = BlindSpotReport("server:main", "No log.", "Name its log.", ["small-batch"])


FAST = {"answer": Answer("ok", "")}


def overview(**parts):
    snapshot = status(**{"servers": [ServerReport("main", {"server.up": True})]} | parts)
    return Overview(SimpleNamespace(status=lambda patience: snapshot), RULES).now()


@pytest.mark.parametrize(
    ("parts", "level", "title"),
    [
        (FAST, "fine", "All is well"),
        ({"blind_spots": [SPOT]}, "unknown", "No alerts"),
        ({"servers": []}, "unknown", "No llama-server is running"),
        (FAST | {"findings": [finding("a", "info"), finding("b", silenced=True)]}, "fine", "All is well"),
        ({"findings": [finding("a", "critical"), finding("b")]}, "critical", "2 problems found"),
    ],
)
def test_the_verdict(parts, level, title):
    verdict = overview(**parts)["verdict"]
    assert (verdict["level"], verdict["title"]) == (level, title)


def test_symptoms_go_under_their_cause_but_a_hint_hides_no_warning():
    findings = [finding("hint", "info"), finding("a", explained_by="hint")]
    findings += [finding("b", explained_by="a"), finding("c", explained_by="b")]
    alerts = overview(findings=findings)["alerts"]
    assert [(alert["rule"], alert["symptoms"]) for alert in alerts] == [("a", ["B", "C"]), ("hint", [])]


def test_a_command_is_quoted_for_the_shell():
    (alert,) = overview(findings=[finding("a", command=["llama-server", "-m", "my model.gguf"])])["alerts"]
    assert [line["text"] for line in alert["advice"] if line["is_command"]] == ["llama-server -m 'my model.gguf'"]


def test_the_checklist_is_the_daemons_own():
    checks = [Check("small-batch", "fail"), Check("cpu-only", "fail"), Check("gpu-error", "skipped")]
    checks += [Check("swapping", "pass"), Check("slow-load", "unknown", "Name its log.")]
    shown = overview(checks=checks, findings=[finding("small-batch"), finding("cpu-only", "info")])["checklist"]
    rows = {row["rule"]: (row["result"], row["note"]) for section in shown for row in section["checks"]}
    assert [rows[check.rule] for check in checks] == [
        ("fail", "Small-Batch"),
        ("hint", "Cpu-Only"),
        ("skipped", "There is no GPU."),
        ("pass", ""),
        ("unknown", "Name its log."),
    ]
    assert rows["vram-spill"][0] == "unknown"  # a rule that the daemon does not have
