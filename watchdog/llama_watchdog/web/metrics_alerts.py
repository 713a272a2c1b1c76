"""The alerts of a snapshot as metrics."""

import re
from collections.abc import Mapping

from llama_watchdog.engine.rules.format import RuleSpec
from llama_watchdog.model.report import Report
from llama_watchdog.model.subjects import Side, name_of
from llama_watchdog.web.metrics_page import Page


def add_alerts(page: Page, report: Report, rules: Mapping[str, RuleSpec]) -> None:
    for finding in report.findings:
        side = finding.subject.partition(":")[0]
        identity = {"rule": finding.rule, "subject": finding.subject}
        if side != Side.HOST:
            identity[side] = name_of(finding.subject)
        rule = rules.get(finding.rule)
        state = {
            "severity": finding.severity,
            "explained": finding.explained_by is not None,
            "explained_by": finding.explained_by,
            "silenced": finding.silenced,
            "title": _steady_title(rule, _names(report, identity)) if rule else finding.rule,
        }
        page.gauge("alert_firing", "This alert stands.", identity | state, 1)
        page.gauge("alert_start_timestamp_seconds", "Since when it stands.", identity, finding.since)


def _names(report: Report, identity: Mapping[str, str]) -> dict[str, str]:
    card = next((gpu.values.get("gpu.name") for gpu in report.gpus if gpu.id == identity.get("gpu")), None)
    return {
        "host.name": str(report.host.get("host.name", "the machine")),
        "gpu.name": str(card or identity.get("gpu", "the GPU")),
        "server.name": identity.get("server", "the server"),
    }


def _steady_title(rule: RuleSpec, names: Mapping[str, str]) -> str:
    """Readings are left out: a title that changed with them would start a new series at each scrape."""
    steady = {**names, **{f"params.{name}": value for name, value in rule.params.items() if isinstance(value, str)}}
    return re.sub(r"\{([^{}]*)\}", lambda match: steady.get(match[1].strip(), "..."), " ".join(rule.title.split()))
