"""Whether the servers are as fast as they should be. That takes a measured speed, and something to hold it against."""

from collections.abc import Mapping, Sequence

from llama_watchdog.derive.baseline import NEARLY_USUAL
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.labels import label_of
from llama_watchdog.model.marks import ABOUT
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.report import Answer, FindingReport, SpeedReport, problems
from llama_watchdog.model.subjects import HOST, Severity, Side, Subject, Values
from llama_watchdog.model.units import TOKEN_RATE, format_value
from llama_watchdog.model.wording import about, moment, plural
from llama_watchdog.pipeline.speeds import Measured

_PROBE = "Run watchdogctl probe."
_BESIDE_IT = "Run watchdogctl probe beside the server."
_MOST_NAMED = 3
_FRESH_FOR = 60.0

Measurements = Mapping[Subject, tuple[Values, Measured]]


def answer_of(frame: Frame, speeds: Measurements, rules: Sequence[Rule], findings: Sequence[FindingReport]) -> Answer:
    answer = _judged(frame, speeds, rules, findings)
    cause = _cause_of_slowness(rules, findings)
    times = [speed.time for server, (_, speed) in speeds.items() if server in frame.values and "tok/s" in answer.text]
    measured = min(filter(None, (cause.measured if cause else None, *times)), default=frame.time)
    is_old = HOST in frame.values and frame.time - measured > _FRESH_FOR
    return Answer(answer.speed, f"{answer.text} (Measured at {moment(measured)}.)") if is_old else answer


def _judged(frame: Frame, speeds: Measurements, rules: Sequence[Rule], findings: Sequence[FindingReport]) -> Answer:
    is_log = HOST not in frame.values
    present = {server: frame.values[server] for server in frame.subjects(Side.SERVER)}
    servers = {server: values for server, (values, _) in speeds.items()} or present if is_log else present
    if cause := _cause_of_slowness(rules, findings):
        named = [server for server in servers if server == cause.subject or not cause.subject.startswith(Side.SERVER)]
        losses = [_loss(label_of(server, servers[server]), *speeds[server]) for server in named if server in speeds]
        return Answer("slow", " ".join([f"Slow: {cause.title}.", *filter(None, losses[:_MOST_NAMED])]))
    if is_log and not speeds and any(finding.severity == Severity.CRITICAL for finding in findings):
        return Answer("unknown", "No speed was measured before that.")
    if not is_log and (nothing := _nothing_to_judge(servers)):
        return Answer("unknown", nothing)
    answers = [
        _answer_for(label_of(server, values), values, speeds[server][1] if server in speeds else None, is_log)
        for server, values in servers.items()
        if not values.get("server.router") and "config.pooling" not in values
    ]
    if not answers:
        return Answer("unknown", "Not measured: only the speed of generation is judged, and no model here generates.")
    answers.sort(key=lambda answer: answer.speed == "ok")
    texts = [answer.text for answer in answers[:_MOST_NAMED]]
    texts += [f"And {plural(len(answers) - _MOST_NAMED, 'more model')}."] if len(answers) > _MOST_NAMED else []
    is_ok = answers[0].speed == "ok"
    return Answer(
        "ok" if is_ok else "unknown", " ".join(texts if is_ok else [*texts, _BESIDE_IT if is_log else _PROBE])
    )


def _cause_of_slowness(rules: Sequence[Rule], findings: Sequence[FindingReport]) -> FindingReport | None:
    slowing = {rule.id for rule in rules if rule.costs}
    return next((each for each in (*problems(findings), *findings) if each.is_problem and each.rule in slowing), None)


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


def _rate(speed: Measured) -> str:
    return ABOUT * speed.is_estimate + format_value(speed.rate, TOKEN_RATE)


def _answer_for(label: str, server: Values, speed: Measured | None, is_log: bool) -> Answer:
    middle = _expected(server)
    if speed is None:
        should = f", which should reach about {about(middle)} tok/s" if middle else ""
        return Answer("unknown", f"Not measured yet: the speed of {label}{should}.")
    rate = _rate(speed)
    if speed.usual and speed.rate <= NEARLY_USUAL * speed.usual:
        return Answer("unknown", f"{label} generates at {rate}, under its usual {about(speed.usual)}.")
    held = speed_report(server, speed)
    if held.expected and held.low and held.high:
        span = f"{about(held.low)} to {about(held.high)}"
        should = f"{server['server.runs_on']} should give about {about(held.expected)} ({span})"
        if speed.rate < held.low:
            return Answer("unknown", f"{label} generates at only {rate}, where {should}.")
        return Answer("ok", f"{label} is as fast as it should be: {rate}, where {should}.")
    if speed.usual and not is_log:  # a log that is slow throughout matches itself too
        return Answer("ok", f"{label} is as fast as usual: {rate}, against {about(speed.usual)}.")
    return Answer("unknown", f"{label} generates at {rate}, with nothing to hold that against yet.")


def _loss(label: str, server: Values, speed: Measured) -> str | None:
    """The figures that show it, if generation is what is slow."""
    placed, whole = _expected(server), float(server.get("server.all_gpu_decode_rate", 0))
    now = f"{label} generates at {_rate(speed)}"
    if whole > max(placed, speed.rate / NEARLY_USUAL):
        return f"{now}; all on the GPU, it should reach about {about(whole)}."
    if placed and speed.rate < float(server["server.expected_decode_low"]):
        return f"{now}; {server['server.runs_on']} should give about {about(speed.expected or placed)}."
    return (
        f"{now}; usual is {about(speed.usual)}." if speed.usual and speed.rate <= NEARLY_USUAL * speed.usual else None
    )
