"""Keeps alerts, so that a restart neither forgets one nor sends it again."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

from llama_watchdog.engine.alerts.alert import Alert, Evidence, Repeat, State
from llama_watchdog.engine.blame import Claim
from llama_watchdog.engine.rules.rule import Finding
from llama_watchdog.model.charge import AlertId
from llama_watchdog.model.subjects import HOST, Severity, Side


def save_alerts(connection: sqlite3.Connection, alerts: Iterable[Alert], now: float) -> None:
    """Pass ended alerts before active ones: a new alert may have the same key as an ended one."""
    for alert in alerts:
        if not alert.is_active and not alert.has_fired:
            query = "DELETE FROM alerts WHERE (rule, subject, client) = (?, ?, ?) AND ended IS NULL"
            connection.execute(query, alert.key)
            continue
        row = {
            "rule": alert.rule,
            "subject": alert.subject,
            "client": alert.finding.client or "",
            "state": alert.state.value,
            "since": alert.since,
            "ended": None if alert.is_active else now,
            "finding": json.dumps(asdict(alert.finding)),
            "progress": json.dumps(_progress(alert)),
        }
        update = """UPDATE alerts SET state = :state, ended = :ended, finding = :finding, progress = :progress
                    WHERE (rule, subject, client) = (:rule, :subject, :client) AND ended IS NULL"""
        if not connection.execute(update, row).rowcount:
            insert = f"INSERT INTO alerts ({', '.join(row)}) VALUES (:{', :'.join(row)})"
            connection.execute(insert, row)


def save_cure(connection: sqlite3.Connection, alert: Alert, cure: Sequence[str]) -> None:
    """What ended an alert, and what that did to the speed, which shows only after its row has been closed."""
    query = """UPDATE alerts SET progress = json_set(progress, '$.cure', json(?))
               WHERE (rule, subject, client, since) = (?, ?, ?, ?)"""
    connection.execute(query, (json.dumps(cure), *alert.id))


def load_active_alerts(connection: sqlite3.Connection) -> list[Alert]:
    rows = connection.execute("SELECT state, since, finding, progress FROM alerts WHERE ended IS NULL")
    return [_alert(*row) for row in rows]


def load_ended_alerts(connection: sqlite3.Connection, since: float) -> list[tuple[Alert, float]]:
    """The last alert to end after `since` for each key, with the time of its end."""
    query = """SELECT state, since, finding, progress, max(ended) FROM alerts
               WHERE ended > ? GROUP BY rule, subject, client"""
    return [(_alert(*row), ended) for *row, ended in connection.execute(query, (since,))]


def _progress(alert: Alert) -> dict[str, object]:
    return {
        "worded_at": alert.worded_at,
        "wait": alert.wait,
        "held_for": alert.held_for,
        "clear_for": alert.clear_for,
        "blind_for": alert.blind_for,
        "witnesses": sorted(alert.witnesses),
        "told": sorted(alert.told),
        "repeat": alert.repeat and asdict(alert.repeat),
        "explained_by": alert.explained_by,
        "runs": [run.export() for run in alert.runs.values()] if alert.is_active else [],
    }


def _finding(text: str) -> Finding:
    fields = json.loads(text)
    if "costs" not in fields and fields["rule"] == "prompt-cache-miss":
        fields["costs"] = ["repeated"]
    return Finding(**fields | {"severity": Severity(fields["severity"])})


def _alert(state: str, since: float, finding: str, progress_text: str) -> Alert:
    progress = json.loads(progress_text)
    return Alert(
        _finding(finding),
        since,
        State(state),
        Evidence.PAUSED,
        has_fired=state == State.FIRING,
        worded_at=progress.get("worded_at"),
        wait=progress.get("wait"),
        held_for=progress["held_for"],
        clear_for=progress["clear_for"],
        blind_for=progress["blind_for"],
        witnesses={(subject, signal) for subject, signal in progress["witnesses"]},
        told=set(progress["told"]),
        repeat=Repeat(**progress["repeat"]) if progress.get("repeat") else None,
        saved_runs=progress["runs"],
    )


@dataclass(frozen=True)
class AlertRecord:
    finding: Finding
    state: str
    since: float
    ended: float | None
    explained_by: str | None
    cure: list[str]

    @property
    def id(self) -> AlertId:
        return *self.finding.key, self.since

    @property
    def claim(self) -> Claim:
        finding = self.finding
        server = finding.subject if finding.subject.startswith(Side.SERVER) else finding.server
        servers = frozenset([server] if server and finding.subject != HOST else [])
        return Claim(finding, self.since, self.ended, tuple(filter(None, [self.explained_by])), servers)


def load_alert_records(connection: sqlite3.Connection, since: float) -> list[AlertRecord]:
    """The alerts that fired and stood at some time after `since`, oldest first, each as it was last worded."""
    rows = connection.execute(
        "SELECT finding, state, since, ended, json_extract(progress, '$.explained_by'),"
        " coalesce(json_extract(progress, '$.cure'), '[]') FROM alerts WHERE"
        " state != 'pending' AND (ended IS NULL OR ended >= ?) ORDER BY since, id",
        (since,),
    )
    return [AlertRecord(_finding(row[0]), row[1], row[2], row[3], row[4], json.loads(row[5])) for row in rows]


def load_claims(connection: sqlite3.Connection, since: float) -> list[Claim]:
    """The warnings among those."""
    return [each.claim for each in load_alert_records(connection, since) if each.finding.severity != Severity.INFO]
