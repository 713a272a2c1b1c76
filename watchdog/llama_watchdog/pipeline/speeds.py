"""What each server's speed was last measured at, beside what it can be held against."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from llama_watchdog.model.marks import is_estimate
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import HOST, Side, Subject, Values

_REPLIES, _GLIMPSES = 3, 30
_MOST_SERVERS = 256


class Measured(NamedTuple):
    rate: float
    expected: float | None = None  # at its depth
    usual: float | None = None
    time: float = 0.0  # of the latest measurement
    is_estimate: bool = False


@dataclass
class _Server:
    values: Values
    replies: deque[Measured] = field(default_factory=lambda: deque(maxlen=_REPLIES))
    glimpses: deque[Measured] = field(default_factory=lambda: deque(maxlen=_GLIMPSES))  # of unfinished replies
    measured_at: float = 0.0

    @property
    def measured(self) -> Measured | None:
        """The middle one of the last replies, so that neither a warm-up nor a hiccup speaks for all."""
        if self.replies:
            compared = [reply for reply in self.replies if reply.expected or reply.usual] or self.replies
            ranked = sorted(compared, key=lambda reply: reply.rate / (reply.expected or reply.usual or 1))
            return ranked[len(ranked) // 2]._replace(time=self.measured_at)
        rates, has_estimate = [each.rate for each in self.glimpses], any(each.is_estimate for each in self.glimpses)
        return Measured(fmean(rates), time=self.measured_at, is_estimate=has_estimate) if any(rates) else None


class Speeds:
    """A measurement stands for as long as its server's setup does. Replies that share a server do not count."""

    def __init__(self) -> None:
        self._servers: dict[Subject, _Server] = {}

    def take(self, frame: Frame, earlier: Iterable[Request] = ()) -> None:
        """`earlier` are requests that ended before the frame."""
        is_log = HOST not in frame.values  # whose last start may have had no request
        for subject in frame.subjects(Side.SERVER):
            values = frame.values[subject]
            if is_log and not frame.points and "server.decode_rate" not in values:
                continue
            server = self._server(subject, values)
            is_alone = values.get("server.phase") == "decode" and values.get("server.slots_busy", 1) == 1
            if is_alone and "server.decode_rate" in values:
                is_about = is_estimate("server.decode_rate", values)
                server.glimpses.append(Measured(float(values["server.decode_rate"]), is_estimate=is_about))
                server.measured_at = frame.time
        for request in (*earlier, *frame.requests):
            rate = request.rate("decode") if request.values.get("request.alone") is not False else None
            its = self._servers.get(request.subject)
            if rate and its and request.setup in (None, its.values.get("server.setup")):
                expected, usual = (request.number(key) or None for key in ("expected_decode_rate", "decode_baseline"))
                its.replies.append(Measured(rate, expected, usual, is_estimate="decode_rate" in request.estimated))
                its.measured_at = max(its.measured_at, request.time)

    def measured(self) -> dict[Subject, tuple[Values, Measured]]:
        """With the server's signals as they last were."""
        return {name: (each.values, speed) for name, each in self._servers.items() if (speed := each.measured)}

    def _server(self, subject: Subject, values: Values) -> _Server:
        server, setup = self._servers.get(subject), values.get("server.setup")
        if server is None or (setup and setup != server.values.get("server.setup")):
            server = self._servers[subject] = _Server(values)
            if len(self._servers) > _MOST_SERVERS:
                del self._servers[next(iter(self._servers))]
        server.values = values if setup else server.values
        return server
