"""The whole checklist over a few seconds of observations, as the JSON that `doctor` prints."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from llama_watchdog.advice.alerts import report_alert
from llama_watchdog.advice.status import StatusBuilder
from llama_watchdog.analysis.backtest import Backtest, backtest, frames_for
from llama_watchdog.analysis.baselines import add_baselines
from llama_watchdog.engine.engine import Engine
from llama_watchdog.engine.rule import Rule
from llama_watchdog.insight.baseline import needs_baseline
from llama_watchdog.insight.derived import derive_frame
from llama_watchdog.insight.memory import ServerMemory
from llama_watchdog.insight.placement import surely_has_no_gpu
from llama_watchdog.signals.catalogue import SIGNALS
from llama_watchdog.signals.samples import HOST, Frame, Launch, Observation, Severity, Side, Subject, subject_of
from llama_watchdog.store.database import Database
from llama_watchdog.store.history import load_deepest
from llama_watchdog.store.silences import Silence, load_silences, mark_silenced

Data = dict[str, Any]

_MOST_NAMED = 3
_REPORTERS = {Side.HOST: "a system", Side.GPU: "a card and driver", Side.SERVER: "a server"}


class Checkup:
    def __init__(self, rules: Sequence[Rule], database: Database | None = None) -> None:
        """With the daemon's `database`, requests are set against their baselines."""
        self._database = database
        self._rules = rules
        self._engine = Engine(rules, one_shot=True)
        self._memory = ServerMemory()
        self._silences: list[Silence] = []
        if database:
            with database.transaction() as connection:
                self._memory.deepest = load_deepest(connection, time.time())
                self._silences = load_silences(connection, time.time())
        self._builder = StatusBuilder(self._engine)
        self._builder.set_rules(rules)
        self._status: Data = {}
        self._known: set[str] = set()
        self._saw_work = self._may_have_gpu = False
        self._starts: dict[Subject, object] = {}
        self._recalled = Backtest()
        self._launches: Mapping[Subject, Launch] = {}

    def take(self, observation: Observation, elapsed: float) -> None:
        frame = derive_frame(observation, self._memory, elapsed)
        if self._database:
            add_baselines(self._database, frame)
        self._engine.step(frame)
        mark_silenced(self._engine.alerts, self._silences)
        self._launches = observation.launches
        self._known |= {"event.damaged_model"} if observation.models else set()  # a header was read, and had none
        self._starts = {subject: values.get("server.started") for subject, values in frame.values.items()}
        self._status = self._builder.build(frame, observation, observation.launches)
        self._note(frame)
        has_remote_server = any(values.get("server.local") is False for values in frame.values.values())
        self._may_have_gpu = has_remote_server or not surely_has_no_gpu(observation)

    def recall(self, since: float) -> None:
        """Goes through the daemon's history of what was just seen, which has the servers at work."""
        if self._database:
            with self._database.transaction() as connection:
                frames = map(self._present_part, frames_for(connection, self._rules, since))
                self._recalled = backtest(self._rules, frames)

    def _present_part(self, frame: Frame) -> Frame:
        """An earlier start of a server may have had other settings."""
        values = {
            subject: known
            for subject, known in frame.values.items()
            if subject in self._starts and self._starts[subject] == known.get("server.started")
        }
        part = replace(frame, values=values, points=[point for point in frame.points if point.subject in values])
        self._note(part)
        return part

    def _note(self, frame: Frame) -> None:
        for values in [*frame.values.values(), *(point.values for point in frame.points)]:
            self._known.update(values)
            self._saw_work = self._saw_work or bool(values.get("server.busy"))

    def report(self, daemon_status: Data | None) -> Data:
        findings = [finding for finding in self._status["findings"] if finding["seen_now"] != "clearing"]
        for finding in findings:
            del finding["since"], finding["seen_now"]
        findings += self._only_the_daemons(
            daemon_status["findings"] if daemon_status else self._left_standing(), findings
        )
        findings.sort(key=lambda finding: -Severity(finding["severity"]).rank)
        failed = {finding["rule"] for finding in findings}
        return self._status | {"findings": findings, "checks": [self._check(rule, failed) for rule in self._rules]}

    def _left_standing(self) -> list[Data]:
        """What a daemon that has stopped saw last, unless it has just been seen to be over."""
        alerts = [alert for alert in self._recalled.alerts if alert.is_active]
        mark_silenced(alerts, self._silences)
        open_ = (alert for alert in alerts if alert.rule not in self._engine.decided)
        return [dict(report_alert(alert, alerts, self._launches)) for alert in open_]

    def _only_the_daemons(self, standing: list[Data], found: list[Data]) -> list[Data]:
        """It has watched for longer, and has seen the server at work."""
        subjects = {HOST, *(subject_of(Side.GPU, gpu["id"]) for gpu in self._status["gpus"])}
        subjects |= {subject_of(Side.SERVER, server["name"]) for server in self._status["servers"]}
        wanted = {(rule.id, subject) for rule in self._rules for subject in subjects}
        wanted -= {(finding["rule"], finding["subject"]) for finding in found}
        return [finding for finding in standing if (finding["rule"], finding["subject"]) in wanted]

    def _check(self, rule: Rule, failed: set[str]) -> Data:
        cure = next((spot["fix"] for spot in self._status["blind_spots"] if rule.id in spot["rules"]), None)
        lacks_server = self._lacks_server(rule)
        was_judged = rule.id in self._recalled.decided or rule.id in self._engine.decided
        is_decided = was_judged and not lacks_server and (cure is None or self._has_seen_evidence(rule))
        is_left_open_for_a_gpu = not (is_decided or lacks_server) and _needs_a_gpu(rule)
        if rule.id in failed:
            result = "fail"
        elif not self._may_have_gpu and (rule.about == Side.GPU or is_left_open_for_a_gpu):
            result = "skipped"
        else:
            result = "pass" if is_decided else "unknown"
        return {"rule": rule.id, "result": result, "needs": self._needs(rule, cure) if result == "unknown" else None}

    def _lacks_server(self, rule: Rule) -> bool:
        is_seen = any(server["up"] or server["log"] or server["pid"] for server in self._status["servers"])
        return Side.SERVER in rule.sides and not is_seen

    def _has_seen_evidence(self, rule: Rule) -> bool:
        """A rule that waits for an error is also false where no error could have been seen."""
        return any(not name.startswith("config.") for name in rule.condition_signals & self._known)

    def _needs(self, rule: Rule, cure: str | None) -> str:
        """What would let a rule tell, or else why it cannot."""
        if self._lacks_server(rule):
            return "Start llama-server."
        if "host.failing_targets" in rule.deciding_signals:
            return "Run watchdogctl notify test."
        if "host.storage_failing" in rule.deciding_signals:
            return "Start llama-watchdog."
        if "server.busy" in rule.deciding_signals and not self._saw_work:
            return "Run this during a reply, or watchdogctl probe."
        missing = sorted(rule.deciding_signals - self._known, key=lambda name: (not name.startswith(rule.about), name))
        if cure and missing:
            return cure
        if needs_baseline(missing):
            return "It needs a baseline: run watchdogctl probe, or leave it to the daemon."
        if any(name.startswith("request.") for name in missing):
            return "Run this as a reply ends, or leave it to the daemon."
        return _not_reported(missing) if missing else "It does not apply just now."


def _not_reported(missing: list[str]) -> str:
    """No setting would show these, so it says who withholds them."""
    side = SIGNALS[missing[0]].side
    names = [name for name in missing if SIGNALS[name].side == side][:_MOST_NAMED]
    return f"It needs {_REPORTERS[side]} that reports {', '.join(names)}."


def _needs_a_gpu(rule: Rule) -> bool:
    """As far as its signals tell. A rule about the host, or about requests, only draws on a GPU if there is one."""
    prefixes = {name.partition(".")[0] for name in rule.deciding_signals}
    names_one = "gpu" in prefixes or "server.gpu_layers" in rule.deciding_signals
    return rule.about == Side.SERVER and names_one and "request" not in prefixes
