"""Holds a measured speed of generation against the usual and the expected one."""

from llama_watchdog.derive.baseline import NEARLY_USUAL
from llama_watchdog.model.marks import ABOUT
from llama_watchdog.model.report import Answer, SpeedReport
from llama_watchdog.model.subjects import Values
from llama_watchdog.model.units import TOKEN_RATE, format_value
from llama_watchdog.model.wording import about
from llama_watchdog.pipeline.speeds import Measured

_FAR_UNDER = 0.6  # of the expected speed, however wide its range
_QUICK = 60.0  # tok/s; nobody waits for such replies, on whatever card
_FAR_UNDER_IF_QUICK = 0.5  # there is little to gain, so it takes more to raise a doubt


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


def rate_of(speed: Measured) -> str:
    return ABOUT * speed.is_estimate + format_value(speed.rate, TOKEN_RATE)


def _is_under_usual(speed: Measured) -> bool:
    return speed.rate <= NEARLY_USUAL * (speed.usual or 0)


def _is_under_expected(server: Values, speed: Measured) -> bool:
    held = speed_report(server, speed)
    least = _FAR_UNDER_IF_QUICK if speed.rate >= _QUICK else _FAR_UNDER
    return speed.rate < max(held.low or 0, least * (held.expected or 0))


def is_under_a_yardstick(server: Values, speed: Measured | None) -> bool:
    return bool(speed and (_is_under_usual(speed) or _is_under_expected(server, speed)))


def judge_generation(label: str, server: Values, speed: Measured | None, is_log: bool, has_short_waits: bool) -> Answer:
    if speed is None:
        should = f", which should reach about {about(middle)} tok/s" if (middle := _expected(server)) else ""
        return Answer("unknown", f"Not measured yet: the speed of {label}{should}.")
    rate = rate_of(speed)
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


def shortfall_of(label: str, server: Values, speed: Measured) -> str | None:
    """The figures that show it, if generation is what is slow."""
    placed, whole = _expected(server), float(server.get("server.all_gpu_decode_rate", 0))
    now = f"{label} generates at {rate_of(speed)}"
    if whole > max(placed, speed.rate / NEARLY_USUAL):
        return f"{now}; all on the GPU, it should reach about {about(whole)}."
    if placed and _is_under_expected(server, speed):
        return f"{now}; {server['server.runs_on']} should give about {about(speed.expected or placed)}."
    return f"{now}; usual is {about(speed.usual)}." if speed.usual and _is_under_usual(speed) else None
