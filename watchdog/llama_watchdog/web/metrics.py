"""The daemon's state for Prometheus. It reads the snapshot and the database, and never asks a server."""

import re
import threading
from collections import Counter
from collections.abc import Mapping, Sequence

from llama_watchdog.engine.rules.format import RuleSpec
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.report import Report, Status
from llama_watchdog.model.subjects import Side, name_of
from llama_watchdog.store.reader import StateReader
from llama_watchdog.web.metrics_counters import Counters
from llama_watchdog.web.metrics_page import Page
from llama_watchdog.web.metrics_signals import add_signals

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metrics:
    def __init__(self, reader: StateReader, rules: Sequence[Rule]) -> None:
        self._reader = reader
        self._rules = {rule.id: rule.spec for rule in rules}
        self._counters = Counters(reader)
        self._lock = threading.Lock()

    def render(self) -> bytes:
        page, status = Page(), self._reader.status_if_running(patience=0)
        page.gauge("up", "The daemon runs, and its last tick is recent.", {}, status is not None)
        if status:
            _add_daemon(page, status)
            _add_alerts(page, status.report, self._rules)
            add_signals(page, status.report)
        with self._lock:
            page.gauge("history_readable", "The database can be read, so counters advance.", {}, self._counters.read())
            self._counters.add_to(page, status.report.servers if status else [], status.report.gpus if status else [])
        return page.render()


def _add_daemon(page: Page, status: Status) -> None:
    page.gauge("last_tick_timestamp_seconds", "When the daemon last took its readings.", {}, status.report.time)
    page.gauge("problems", "The daemon's own troubles, such as a failed reload.", {}, len(status.daemon.problems))
    for subject, count in Counter(spot.subject for spot in status.report.blind_spots).items():
        page.gauge("blind_spots", "Things that cannot be seen of this subject.", {"subject": subject}, count)
    for target in status.delivery:
        labels = {"target": target.target}
        page.gauge("delivery_waiting_messages", "Messages that wait for this target.", labels, target.waiting)
        page.gauge("delivery_failing", "The last attempt to reach this target failed.", labels, bool(target.error))
        page.gauge("delivery_last_sent_timestamp_seconds", "When it last took a message.", labels, target.last_sent)


def _add_alerts(page: Page, report: Report, rules: Mapping[str, RuleSpec]) -> None:
    for finding in report.findings:
        side = finding.subject.partition(":")[0]
        identity = {"rule": finding.rule, "subject": finding.subject}
        if side != Side.HOST:
            identity[side] = name_of(finding.subject)
        if finding.client:
            identity["client"] = finding.client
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
        page.gauge("alert_time_lost_seconds", "What it has cost its server's requests.", identity, finding.time_lost)
        for mark, keys in (("estimated", finding.estimated), ("at_least", finding.at_least)):
            page.gauge("alert_time_lost_inexact", "That is not exact.", identity | {"mark": mark}, bool(keys) or None)
        page.gauge("alert_speedup_ratio", "The factor that its fix should give.", identity, finding.speedup)


def _names(report: Report, identity: Mapping[str, str]) -> dict[str, str]:
    card = next((gpu.values.get("gpu.name") for gpu in report.gpus if gpu.id == identity.get("gpu")), None)
    return {
        "host.name": str(report.host.get("host.name", "the machine")),
        "gpu.name": str(card or identity.get("gpu", "the GPU")),
        "gpu.label": report.label_of(f"gpu:{identity['gpu']}") if card else identity.get("gpu", "the GPU"),
        **dict.fromkeys(("server.name", "server.label"), identity.get("server", "the server")),
    }


def _steady_title(rule: RuleSpec, names: Mapping[str, str]) -> str:
    """Readings are left out: a title that changed with them would start a new series at each scrape."""
    steady = {**names, **{f"params.{name}": value for name, value in rule.params.items() if isinstance(value, str)}}
    return re.sub(r"\{([^{}]*)\}", lambda match: steady.get(match[1].strip(), "..."), " ".join(rule.title.split()))
