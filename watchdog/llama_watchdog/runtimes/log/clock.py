"""One time line for a log, whichever kinds of timestamp it has."""

from llama_watchdog.runtimes.log import wrappers
from llama_watchdog.runtimes.log.matcher import Line

_JITTER = 5.0  # lines of two threads or outputs may be this far out of order


class Clock:
    def __init__(self) -> None:
        self.now = 0.0  # seconds since the log's start; it never goes back
        self.has_timestamps = False
        self._origins: dict[str | None, tuple[float, float]] = {}  # each clock's offset and last reading
        self._loose_time: float | None = None

    def read(self, line: Line, stream: str) -> float | None:
        """The line's time, if it has one. Without one, time goes on by the durations that the log prints."""
        text, wrapper = line.match.string, line.wrapper
        if wrapper.wall_clock:
            time = self._follow(None, wrappers.wall_seconds(text[wrapper.wall_clock]))
            self._loose_time = time if line.kind == "clock" else None
        if wrapper.uptime:
            time = self._follow(stream, wrappers.uptime_seconds(text[wrapper.uptime]))
        if wrapper.wall_clock or wrapper.uptime:
            return time
        if line.kind in ("prompt_timing", "decode_timing") and not self.has_timestamps:
            self.now += (line.value("ms") or 0) / 1000
        return self._loose_time

    def _follow(self, clock: str | None, reading: float) -> float:
        offset, last = self._origins.get(clock, (0.0, float("inf")))
        if reading < last - _JITTER:  # a restart, a new year, or logs pasted one after another
            offset = self.now - reading
        self._origins[clock] = (offset, reading)
        self.now, self.has_timestamps = max(self.now, offset + reading), True
        return offset + reading

    def forget(self, stream: str) -> None:
        self._origins.pop(stream, None)
