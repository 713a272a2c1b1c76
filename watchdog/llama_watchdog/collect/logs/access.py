"""Counts a runner's request once when both its front's access log and its connections report it."""

from dataclasses import dataclass

from llama_watchdog.model.subjects import Values

# In ticks. A connection that is kept alive shows its reply's end up to two ticks after the log does.
_LOG_WAITS, _CONNECTION_WAITS = 4, 2
_SLACK = 0.1  # seconds by which the kernel's duration may exceed the log's
_NO_WORK = 0.3  # seconds; a quicker call that the connections did not show only kept the model loaded
_ABOUT_THE_PROMPT = ("prompt_tokens", "cached_tokens", "prompt_growth", "repeated_tokens")


@dataclass
class _Held:
    values: Values
    ticks: int  # that it will still wait

    @property
    def duration(self) -> float:
        return float(self.values.get("request.duration", 0))


class AccessPairing:
    """Pairs by duration, since a call that only loads a model is logged too, and reaches no runner."""

    def __init__(self) -> None:
        self.has_traffic = False
        self._logged: list[_Held] = []
        self._seen: list[_Held] = []

    @property
    def is_waiting(self) -> bool:
        return bool(self._logged or self._seen)

    def merge(self, from_log: list[Values], from_polls: list[Values], has_log: bool) -> list[Values]:
        if not has_log:
            return self.flush() + from_log + from_polls
        # One call to embed many texts is many exchanges with the runner, so the log has the better count.
        merged = [values for values in from_log if not (self.has_traffic and _is_completion(values))]
        self._logged += [
            _Held(values, _LOG_WAITS) for values in from_log if self.has_traffic and _is_completion(values)
        ]
        self._seen += [_Held(values, _CONNECTION_WAITS) for values in from_polls if _is_completion(values)]
        for seen in sorted(self._seen, key=lambda held: -held.duration):
            long_enough = (held for held in self._logged if held.duration > seen.duration - _SLACK)
            if logged := min(long_enough, key=lambda held: abs(held.duration - seen.duration), default=None):
                self._logged.remove(logged)
                seen.values, seen.ticks = _combined(logged.values, seen.values), 0
        for held in (*self._logged, *self._seen):
            held.ticks -= 1
        return merged + self._release(ticks=0)

    def flush(self) -> list[Values]:
        return self._release(_LOG_WAITS)

    def _release(self, ticks: int) -> list[Values]:
        ready = [held for held in self._logged if held.ticks <= ticks and _is_work(held)]
        ready += [held for held in self._seen if held.ticks <= ticks]
        self._logged = [held for held in self._logged if held.ticks > ticks]
        self._seen = [held for held in self._seen if held.ticks > ticks]
        return [held.values for held in ready]


def _is_completion(values: Values) -> bool:
    return values.get("request.kind") == "completion"


def _is_work(logged: _Held) -> bool:
    return logged.duration >= _NO_WORK or logged.values.get("request.outcome") != "finished"


def _combined(logged: Values, seen: Values) -> Values:
    """The log adds the time before the runner had the request, and at debug level the prompt's true size."""
    values = logged | seen | {"request.duration": max(logged["request.duration"], seen["request.duration"], key=float)}
    estimated = set(str(values.pop("request.estimated", "")).split())
    if logged["request.outcome"] != "finished":
        values["request.outcome"] = logged["request.outcome"]
    estimated.discard("outcome")
    wait = float(seen.get("request.first_token_time", 0))
    before_the_runner = float(values["request.duration"]) - float(seen["request.duration"])
    values["request.queue_time"] = before_the_runner if before_the_runner > _SLACK else 0.0
    if wait:
        values["request.first_token_time"] = wait + before_the_runner
    if "request.cached_tokens" in logged:
        values |= {name: logged[name] for key in _ABOUT_THE_PROMPT if (name := f"request.{key}") in logged}
        read = float(logged["request.prompt_tokens"])
        derived = {
            "depth": read + float(logged["request.cached_tokens"]) + float(seen.get("request.generated_tokens", 0))
        }
        derived |= {"prefill_time": wait, "prefill_rate": read / wait} if wait and seen.get("request.alone") else {}
        values |= {f"request.{key}": value for key, value in derived.items()}
        estimated = estimated - set(_ABOUT_THE_PROMPT) | derived.keys()
    return values | ({"request.estimated": " ".join(sorted(estimated))} if estimated else {})
