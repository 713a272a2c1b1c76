"""Builds what `status` and `doctor` show of the servers, GPUs, host and alerts."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from llama_watchdog.advice.alerts import report_alert
from llama_watchdog.advice.verdict import problems
from llama_watchdog.engine.alert import State
from llama_watchdog.engine.engine import Engine
from llama_watchdog.engine.rule import Rule
from llama_watchdog.signals.export import export
from llama_watchdog.signals.samples import HOST, Frame, Launch, Observation, Side, Subject, name_of
from llama_watchdog.signals.wording import plural


class StatusBuilder:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._last_requests: dict[Subject, dict[str, Any]] = {}
        self.set_rules([])

    def set_rules(self, rules: Sequence[Rule]) -> None:
        self._hindered = cache(lambda signals: [rule.id for rule in rules if rule.depends_on(signals)])

    def build(self, frame: Frame, observation: Observation, launches: Mapping[Subject, Launch]) -> dict[str, Any]:
        servers = frame.subjects(Side.SERVER)
        self._last_requests = {server: last for server, last in self._last_requests.items() if server in servers}
        points = [(past.time, past.point) for past in observation.past] + [
            (frame.time, point) for point in frame.points
        ]
        for time, point in points:
            if point.is_request:
                self._last_requests[point.subject] = export("request", point.values) | {"time": time}
        firing = [alert for alert in self._engine.alerts if alert.state == State.FIRING]
        firing.sort(key=lambda alert: (-alert.finding.severity.rank, alert.since))
        return {
            "time": frame.time,
            "findings": [report_alert(alert, self._engine.alerts, launches) for alert in firing],
            "servers": [self._server(server, frame, observation) for server in servers],
            "gpus": [_gpu(gpu, frame, observation) for gpu in frame.subjects(Side.GPU)],
            "host": export("host", frame.values.get(HOST, {})),
            "blind_spots": [
                {
                    "subject": spot.subject,
                    "problem": spot.problem,
                    "fix": spot.fix,
                    "rules": self._hindered(spot.signals),
                }
                for spot in observation.blind_spots
            ],
        }

    def _server(self, server: Subject, frame: Frame, observation: Observation) -> dict[str, Any]:
        values, launch = frame.values[server], observation.launches.get(server)
        return {
            **export("server", values),
            "model": export("model", values),
            "config": export("config", values),
            "fit": export("fit", values),
            "command": list(launch.argv) if launch else None,
            "last_request": self._last_requests.get(server),
        }


def summary_of(status: Mapping[str, Any]) -> str:
    """One line, as `systemctl status` shows it."""
    watching = f"Watching {plural(len(status['servers']), 'server')} and {plural(len(status['gpus']), 'GPU')}"
    alerts = problems(status["findings"])
    return f"{watching}; {plural(len(alerts), 'alert')}: {alerts[0]['title']}" if alerts else f"{watching}; no alerts"


def _gpu(gpu: Subject, frame: Frame, observation: Observation) -> dict[str, Any]:
    """A card that has been let go shows its last reading."""
    read_at, last = observation.last_readings.get(gpu, (None, {}))
    age = None if read_at is None else max(0.0, frame.time - read_at)
    return {"id": name_of(gpu), "age": age} | export("gpu", last | frame.values[gpu])
