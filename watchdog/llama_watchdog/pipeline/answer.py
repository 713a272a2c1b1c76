"""Whether the servers are as fast as they should be. That takes a measured speed, and something to hold it against."""

from collections.abc import Sequence

from llama_watchdog.derive.baseline import NEARLY_USUAL
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.report import Answer, FindingReport
from llama_watchdog.model.subjects import Side, Subject
from llama_watchdog.model.units import SHARE, format_value


def slow_answer(rules: Sequence[Rule], findings: Sequence[FindingReport]) -> Answer | None:
    slowing = {rule.id for rule in rules if rule.spec.slows}
    cause = next((finding for finding in findings if finding.is_problem and finding.rule in slowing), None)
    return Answer("slow", f"Slow: {cause.title}.") if cause else None


class ComparedSpeeds:
    """Each server's last reply that had a baseline, for as long as its setup lasts."""

    def __init__(self) -> None:
        self._shares: dict[tuple[Subject, object], float] = {}  # of the baseline

    def take(self, frame: Frame) -> None:
        for request in frame.requests:
            if usual := request.number("decode_baseline"):
                self._shares = {key: share for key, share in self._shares.items() if key[0] != request.subject}
                self._shares[_key(frame, request.subject)] = request.number("decode_rate") / usual

    def answer(self, frame: Frame) -> Answer:
        servers = [server for server in frame.subjects(Side.SERVER) if not frame.values[server].get("server.router")]
        shares = [self._shares.get(_key(frame, server)) for server in servers]
        if not shares or None in shares:
            return Answer(
                "unknown", "Not every server's speed has been held against a usual one: run watchdogctl probe."
            )
        if (least := min(filter(None, shares), default=0.0)) > NEARLY_USUAL:
            return Answer("ok", "Replies are written at their usual speed.")
        return Answer("unknown", f"The last reply ran at {format_value(least, SHARE)} of its usual speed.")


def _key(frame: Frame, server: Subject) -> tuple[Subject, object]:
    return server, frame.values.get(server, {}).get("server.setup")
