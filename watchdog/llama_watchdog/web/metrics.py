"""The daemon's state for Prometheus. It reads the snapshot and the database, and never asks a server."""

import threading
from collections import Counter
from collections.abc import Sequence

from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.report import Status
from llama_watchdog.store.reader import StateReader
from llama_watchdog.web.metrics_alerts import add_alerts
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
            add_alerts(page, status.report, self._rules)
            add_signals(page, status.report)
        with self._lock:
            page.gauge("history_readable", "The database can be read, so counters advance.", {}, self._counters.read())
            self._counters.add_to(page, status.report.servers if status else [])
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
