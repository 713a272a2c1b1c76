"""Whether the servers are as fast as they should be. The largest avoidable part of the whole wait leads."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from llama_watchdog.derive.baseline import NEARLY_USUAL
from llama_watchdog.derive.losses import WAITS
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.labels import label_of
from llama_watchdog.model.marks import ABOUT
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.report import Answer, FindingReport, SpeedReport, problems
from llama_watchdog.model.subjects import HOST, Severity, Side, Subject, Values
from llama_watchdog.model.units import SECONDS, TOKEN_RATE, format_value
from llama_watchdog.model.wording import about, moment, plural
from llama_watchdog.pipeline.speeds import Measured, Speeds
from llama_watchdog.pipeline.waits import LONG_FIRST_TOKEN, Waits

_PROBE = "Run watchdogctl probe."
_BESIDE_IT = "Run watchdogctl probe beside the server."
_WHY = "Run watchdogctl why --slowest."
_IN_THE_CLIENT = "It was idle most of the time, so a longer wait lies in the client."
_MOST_NAMED = 3
_FRESH_FOR = 60.0
_FAR_UNDER = 0.6  # of the expected speed, however wide its range
_QUICK = 60.0  # tok/s; nobody waits for such replies, on whatever card

Measurements = Mapping[Subject, tuple[Values, Measured]]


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
    of_decode = _loss(server.label, server.values, server.speed) if server.speed else None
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
    waits, label = server.waits, server.label
    speed = _of_generation(label, server.values, server.speed, is_log, bool(waits and waits.are_short))
    if waits and (kind := waits.largest()):
        if waits.is_slow(kind):
            return Answer("slow", f"Slow: {waits.describe(kind, label)}")
        rate = f" It generates at {_rate(server.speed)}." if server.speed else ""
        return Answer("unknown", waits.describe(kind, label) + rate)
    if not is_log and (reading := float(server.values.get("server.prefill_for", 0))) >= LONG_FIRST_TOKEN:
        return Answer("unknown", f"{label} has been reading a prompt for {format_value(reading, SECONDS)}.")
    if (
        waits
        and speed.speed == "ok"
        and server.speed
        and (shared := waits.shared_rate)
        and shared < server.speed.rate / 2
    ):
        alone = _rate(server.speed)
        return Answer(
            "unknown", f"Replies of {label} run side by side, at about {about(shared)} tok/s; one alone got {alone}."
        )
    is_idle = server.values.get("server.state") != "busy"
    if waits and is_idle and waits.leaves_it_to_the_client(now) and not _is_under_a_yardstick(server):
        return Answer(speed.speed, f"{speed.text} {waits.how_long()} {_IN_THE_CLIENT}")
    if waits and (not server.speed or waits.is_untold):
        text = _generates(label, server.speed) if server.speed and speed.speed == "ok" else speed.text
        return Answer("unknown", f"{text} {waits.how_long()}")
    return speed


def _nothing_to_judge(servers: Mapping[Subject, Values]) -> str | None:
    if not servers:
        return "No llama-server is running."
    if silent := [label_of(server, values) for server, values in servers.items() if not values.get("server.up")]:
        return f"Nothing is heard from {', '.join(silent)}."
    if all(values.get("server.router") for values in servers.values()):
        return "No model is loaded. Send a prompt, or run watchdogctl probe --model NAME."
    return None


def _expected(server: Values) -> float:
    """0 if it is unknown, or comes without its range, as it does from the history."""
    keys = ("expected_decode_rate", "expected_decode_low", "expected_decode_high", "runs_on")
    return float(server["server.expected_decode_rate"]) if all(f"server.{key}" in server for key in keys) else 0.0


def speed_report(server: Values, speed: Measured) -> SpeedReport:
    if not (middle := _expected(server)):
        return SpeedReport(speed.rate, speed.time, speed.usual, is_estimate=speed.is_estimate)
    expected = speed.expected or middle
    low, high = (expected * float(server[f"server.expected_decode_{end}"]) / middle for end in ("low", "high"))
    return SpeedReport(speed.rate, speed.time, speed.usual, expected, low, high, speed.is_estimate)


def with_expected(server: Values, speed: SpeedReport | None) -> Values:
    """A server's signals with the expected speed that its replies were held against, so that a report gives one."""
    if not (speed and speed.expected and speed.low and speed.high):
        return server
    figures = {"rate": speed.expected, "low": speed.low, "high": speed.high}
    if server.get("server.all_gpu_decode_rate") == server.get("server.expected_decode_rate"):
        server = server | {"server.all_gpu_decode_rate": speed.expected}
    return server | {f"server.expected_decode_{key}": value for key, value in figures.items()}


def _rate(speed: Measured) -> str:
    return ABOUT * speed.is_estimate + format_value(speed.rate, TOKEN_RATE)


def _generates(label: str, speed: Measured) -> str:
    return f"{label} generates at {_rate(speed)}."


def _is_under_usual(speed: Measured) -> bool:
    return speed.rate <= NEARLY_USUAL * (speed.usual or 0)


def _is_under_expected(server: Values, speed: Measured) -> bool:
    held = speed_report(server, speed)
    return speed.rate < max(held.low or 0, _FAR_UNDER * (held.expected or 0))


def _is_under_a_yardstick(server: _Server) -> bool:
    return bool(server.speed and (_is_under_usual(server.speed) or _is_under_expected(server.values, server.speed)))


def _of_generation(label: str, server: Values, speed: Measured | None, is_log: bool, has_short_waits: bool) -> Answer:
    if speed is None:
        should = f", which should reach about {about(middle)} tok/s" if (middle := _expected(server)) else ""
        return Answer("unknown", f"Not measured yet: the speed of {label}{should}.")
    rate = _rate(speed)
    if speed.usual and _is_under_usual(speed):
        return Answer("unknown", f"{label} generates at {rate}, under its usual {about(speed.usual)}.")
    held = speed_report(server, speed)
    if held.expected and held.low and held.high:
        span = f"{about(held.low)} to {about(held.high)}"
        should = f"{server['server.runs_on']} should give about {about(held.expected)} ({span})"
        if not _is_under_expected(server, speed):
            return Answer("ok", f"{label} is as fast as it should be: {rate}, where {should}.")
        suspects, trial = server.get("server.suspects"), server.get("server.trial")
        trial = f" Suspects, the likeliest first: {suspects}. Try one change: {trial}." if trial else ""
        return Answer("unknown", f"{label} generates at only {rate}, where {should}.{trial}")
    if speed.usual and not is_log:  # a log that is slow throughout matches itself too
        return Answer("ok", f"{label} is as fast as usual: {rate}, against {about(speed.usual)}.")
    if speed.rate >= _QUICK and has_short_waits:
        return Answer("ok", f"{label} is quick: {rate}, and no long wait for a first token.")
    return Answer("unknown", f"{label} generates at {rate}, with nothing to hold that against yet.")


def _loss(label: str, server: Values, speed: Measured) -> str | None:
    """The figures that show it, if generation is what is slow."""
    placed, whole = _expected(server), float(server.get("server.all_gpu_decode_rate", 0))
    now = f"{label} generates at {_rate(speed)}"
    if whole > max(placed, speed.rate / NEARLY_USUAL):
        return f"{now}; all on the GPU, it should reach about {about(whole)}."
    if placed and _is_under_expected(server, speed):
        return f"{now}; {server['server.runs_on']} should give about {about(speed.expected or placed)}."
    return f"{now}; usual is {about(speed.usual)}." if speed.usual and _is_under_usual(speed) else None
