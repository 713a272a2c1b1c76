"""The whole checklist over a few seconds of observations, as the JSON that `doctor` prints."""

from collections.abc import Sequence
from typing import Any

from llama_watchdog.advice.status import StatusBuilder
from llama_watchdog.engine.engine import Engine
from llama_watchdog.engine.rule import Rule
from llama_watchdog.insight.derived import derive_frame
from llama_watchdog.insight.memory import ServerMemory
from llama_watchdog.insight.placement import surely_has_no_gpu
from llama_watchdog.signals.samples import HOST, Observation, Severity, Side, subject_of

Data = dict[str, Any]

_MOST_NAMED = 3


class Checkup:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._engine = Engine(rules, one_shot=True)
        self._memory = ServerMemory()
        self._builder = StatusBuilder(self._engine)
        self._builder.set_rules(rules)
        self._status: Data = {}
        self._known: set[str] = set()
        self._saw_work = self._may_have_gpu = False

    def take(self, observation: Observation, elapsed: float) -> None:
        frame = derive_frame(observation, self._memory, elapsed)
        self._engine.step(frame)
        self._status = self._builder.build(frame, observation, observation.launches)
        for values in [*frame.values.values(), *(point.values for point in frame.points)]:
            self._known |= values.keys()
            self._saw_work = self._saw_work or bool(values.get("server.busy"))
        has_remote_server = any(values.get("server.local") is False for values in frame.values.values())
        self._may_have_gpu = has_remote_server or not surely_has_no_gpu(observation)

    def report(self, daemon_status: Data | None) -> Data:
        findings = [finding for finding in self._status["findings"] if finding["seen_now"] != "clearing"]
        for finding in findings:
            del finding["since"], finding["seen_now"]
        findings += self._only_the_daemons(daemon_status["findings"], findings) if daemon_status else []
        findings.sort(key=lambda finding: -Severity(finding["severity"]).rank)
        failed = {finding["rule"] for finding in findings}
        return self._status | {"findings": findings, "checks": [self._check(rule, failed) for rule in self._rules]}

    def _only_the_daemons(self, standing: list[Data], found: list[Data]) -> list[Data]:
        """It has watched for longer, and has seen the server at work."""
        subjects = {HOST, *(subject_of(Side.GPU, gpu["id"]) for gpu in self._status["gpus"])}
        subjects |= {subject_of(Side.SERVER, server["name"]) for server in self._status["servers"]}
        wanted = {(rule.id, subject) for rule in self._rules for subject in subjects}
        wanted -= {(finding["rule"], finding["subject"]) for finding in found}
        return [finding for finding in standing if (finding["rule"], finding["subject"]) in wanted]

    def _check(self, rule: Rule, failed: set[str]) -> Data:
        cure = next((spot["fix"] for spot in self._status["blind_spots"] if rule.id in spot["rules"]), None)
        is_decided = rule.id in self._engine.decided and (cure is None or self._has_seen_evidence(rule))
        is_decided = is_decided and not self._lacks_server(rule)
        if rule.id in failed:
            result = "fail"
        elif not self._may_have_gpu and (rule.about == Side.GPU or (not is_decided and _needs_a_gpu(rule))):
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
        if "server.busy" in rule.deciding_signals and not self._saw_work:
            return "Run this during a long reply."
        missing = sorted(rule.deciding_signals - self._known, key=lambda name: (not name.startswith(rule.about), name))
        if cure and missing:
            return cure
        if any(name.startswith("request.") for name in missing):
            return "Run this as a reply ends, or leave it to the daemon."
        return f"Not known here: {', '.join(missing[:_MOST_NAMED])}." if missing else "It does not apply just now."


def _needs_a_gpu(rule: Rule) -> bool:
    """As far as its signals tell. A rule about the host, or about requests, only draws on a GPU if there is one."""
    prefixes = {name.partition(".")[0] for name in rule.deciding_signals}
    return rule.about == Side.SERVER and "gpu" in prefixes and "request" not in prefixes
