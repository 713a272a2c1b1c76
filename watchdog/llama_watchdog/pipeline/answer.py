"""Whether the servers are as fast as they should be. The largest avoidable part of the whole wait leads."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from llama_watchdog.derive.losses import WAITS
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.labels import label_of
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.report import Answer, FindingReport, problems
from llama_watchdog.model.subjects import HOST, Severity, Side, Subject, Values
from llama_watchdog.model.units import SECONDS, format_value
from llama_watchdog.model.wording import about, moment, plural
from llama_watchdog.pipeline.generation import is_under_a_yardstick, judge_generation, rate_of, shortfall_of
from llama_watchdog.pipeline.speeds import Measured, Speeds
from llama_watchdog.pipeline.waits import LONG_FIRST_TOKEN, Waits

_PROBE = "Run watchdogctl probe."
_BESIDE_IT = "Run watchdogctl probe beside the server."
_WHY = "Run watchdogctl why --slowest."
_IN_THE_CLIENT = "It was idle most of the time, so a longer wait lies in the client."
_MOST_NAMED = 3
_FRESH_FOR = 60.0


class _Server(NamedTuple):
    subject: Subject
    values: Values
    speed: Measured | None
    waits: Waits | None

    @property
    def label(self) -> str:
        return label_of(self.subject, self.values)

    def is_under(self, finding: FindingReport) -> bool:
        return finding.subject == self.subject or not finding.subject.startswith(Side.SERVER)


def answer_of(frame: Frame, speeds: Speeds, rules: Sequence[Rule], findings: Sequence[FindingReport]) -> Answer:
    servers, by_id = _servers(frame, speeds), {rule.id: rule for rule in rules}
    is_measured = HOST in frame.values or any(each.speed or each.waits for each in servers)
    if not is_measured and any(finding.severity == Severity.CRITICAL for finding in findings):
        return Answer("unknown", "No speed was measured before that.")
    causes = (each for each in (*problems(findings), *findings) if _may_lead(each, by_id.get(each.rule), servers))
    cause = next(causes, None)
    answer = _slow(cause, by_id[cause.rule], servers) if cause else _judged(frame, servers)
    times = [each.speed.time for each in servers if each.speed and "tok/s" in answer.text]
    times = times or [each.waits.requests[-1].request.time for each in servers if each.waits and answer.speed == "slow"]
    measured = min(filter(None, (cause.measured if cause else None, *times)), default=frame.time)
    is_old = HOST in frame.values and frame.time - measured > _FRESH_FOR
    return Answer(answer.speed, f"{answer.text} (Measured at {moment(measured)}.)") if is_old else answer


def _servers(frame: Frame, speeds: Speeds) -> list[_Server]:
    """Those that run. Of a log, those that worked."""
    measured, waits = speeds.measured(), speeds.waits()
    present = {server: frame.values[server] for server in frame.subjects(Side.SERVER)}
    worked = {server: each[0] for table in (measured, waits) for server, each in table.items()}
    return [
        _Server(
            server,
            values,
            measured[server][1] if server in measured else None,
            waits[server][1] if server in waits else None,
        )
        for server, values in (present if HOST in frame.values else worked or present).items()
    ]


def _may_lead(finding: FindingReport, rule: Rule | None, servers: Sequence[_Server]) -> bool:
    """Not one that was measured to cost nothing, that is on its way out, or a load that nobody waited for."""
    if not (rule and rule.costs and finding.is_problem) or finding.time_lost == 0 or finding.seen_now == "clearing":
        return False
    waits = [each.waits for each in servers if each.waits and each.is_under(finding)]
    return rule.costs != ["load"] or not waits or bool(finding.time_lost) or any(each.seconds("load") for each in waits)


def _slow(cause: FindingReport, rule: Rule, servers: Sequence[_Server]) -> Answer:
    """A larger wait that is not the cause's doing comes before it."""
    figures = filter(None, (_figures(cause, rule, each) for each in servers if each.is_under(cause)))
    for server in servers if cause.time_lost and not cause.at_least else ():
        if server.waits and (kind := server.waits.largest()) and server.waits.is_slow(kind):
            is_its = kind in rule.costs or (kind == "prompt" and "prefill" in rule.costs)
            if not is_its and sum(server.waits.seconds(kind)) > (cause.time_lost or 0):
                return Answer("slow", f"Slow: {server.waits.describe(kind, server.label)} Also: {cause.title}.")
    return Answer("slow", " ".join([f"Slow: {cause.title}.", *list(figures)[:_MOST_NAMED]]))


def _figures(cause: FindingReport, rule: Rule, server: _Server) -> str | None:
    """Those of the phase in which the cause costs most."""
    if rule.spec.catch_all and rule.spec.costs == ["change"]:
        return next(iter(cause.evidence), None)
    of_decode = shortfall_of(server.label, server.values, server.speed) if server.speed else None
    if not (waits := server.waits):
        return of_decode
    if kinds := [kind for kind in WAITS if kind in rule.costs]:
        kind = max(kinds, key=lambda each: sum(waits.seconds(each, True)))
        return waits.describe(kind, server.label, True) if waits.seconds(kind, True) or kind == "prompt" else None
    is_of_reading = rule.spec.slows == ["prefill"] or cause.speedup_of == "prefill"
    if is_of_reading or ("prefill" in rule.costs and waits.largest() == "prompt"):
        return " ".join(filter(None, [waits.describe("prompt", server.label), None if is_of_reading else of_decode]))
    return of_decode


def _judged(frame: Frame, servers: Sequence[_Server]) -> Answer:
    is_log = HOST not in frame.values
    if not is_log and (nothing := _nothing_to_judge({each.subject: each.values for each in servers})):
        return Answer("unknown", nothing)
    generating = (
        each for each in servers if not each.values.get("server.router") and "config.pooling" not in each.values
    )
    answers = [_answer_for(each, frame.time, is_log) for each in generating]
    if not answers:
        return Answer("unknown", "Not measured: only the speed of generation is judged, and no model here generates.")
    answers.sort(key=lambda answer: ("slow", "unknown", "ok").index(answer.speed))
    texts = [answer.text for answer in answers[:_MOST_NAMED]]
    texts += [f"And {plural(len(answers) - _MOST_NAMED, 'more model')}."] if len(answers) > _MOST_NAMED else []
    steps = {"slow": "" if is_log else _WHY, "unknown": _BESIDE_IT if is_log else _PROBE, "ok": ""}
    return Answer(answers[0].speed, " ".join([*texts, steps[answers[0].speed]]).strip())


def _answer_for(server: _Server, now: float, is_log: bool) -> Answer:
    waits, label, speed = server.waits, server.label, server.speed
    if waits and (kind := waits.largest()):
        if waits.is_slow(kind):
            return Answer("slow", f"Slow: {waits.describe(kind, label)}")
        return Answer("unknown", waits.describe(kind, label) + (f" It generates at {rate_of(speed)}." if speed else ""))
    if not is_log and (reading := float(server.values.get("server.prefill_for", 0))) >= LONG_FIRST_TOKEN:
        return Answer("unknown", f"{label} has been reading a prompt for {format_value(reading, SECONDS)}.")
    answer = judge_generation(label, server.values, speed, is_log, bool(waits and waits.are_short))
    return _with_waits(answer, server, waits, now) if waits else answer


def _with_waits(answer: Answer, server: _Server, waits: Waits, now: float) -> Answer:
    """The speed of a reply that ran alone may say little of how long requests take."""
    speed, label = server.speed, server.label
    if speed and answer.speed == "ok":
        if (shared := waits.shared_rate) and shared < speed.rate / 2:
            rates = f"at about {about(shared)} tok/s; one alone got {rate_of(speed)}"
            return Answer("unknown", f"Replies of {label} run side by side, {rates}.")
        if waits.is_untold:
            return Answer("unknown", f"{label} generates at {rate_of(speed)}. {waits.how_long()}")
    is_idle = server.values.get("server.state") != "busy"
    if is_idle and waits.leaves_it_to_the_client(now) and not is_under_a_yardstick(server.values, speed):
        return Answer(answer.speed, f"{answer.text} {waits.how_long()} {_IN_THE_CLIENT}")
    return Answer("unknown", f"{answer.text} {waits.how_long()}") if not speed or waits.is_untold else answer


def _nothing_to_judge(servers: Mapping[Subject, Values]) -> str | None:
    if not servers:
        return "No llama-server is running."
    if silent := [label_of(server, values) for server, values in servers.items() if not values.get("server.up")]:
        return f"Nothing is heard from {', '.join(silent)}."
    if all(values.get("server.router") for values in servers.values()):
        return "No model is loaded. Send a prompt, or run watchdogctl probe --model NAME."
    return None
