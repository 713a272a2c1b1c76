"""What each server's speed was last measured at, beside what it can be held against, and its latest requests."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from llama_watchdog.derive.losses import Losses, losses_of
from llama_watchdog.model.marks import is_estimate
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import HOST, Side, Subject, Values
from llama_watchdog.model.wording import about
from llama_watchdog.pipeline.waits import Waits

_REPLIES, _GLIMPSES, _FOR_A_COLLAPSE = 3, 30, 10
_REQUESTS, _REQUESTS_OF_A_LOG = 10, 500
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
    requests: deque[Request | Losses]  # their losses are worked out only when they are asked for
    replies: deque[Measured] = field(default_factory=lambda: deque(maxlen=_REPLIES))
    glimpses: deque[Measured] = field(default_factory=lambda: deque(maxlen=_GLIMPSES))  # of unfinished replies
    measured_at: float = 0.0

    @property
    def measured(self) -> Measured | None:
        """The middle one of the last like replies, so that neither a warm-up nor a hiccup speaks for all.

        A reply in progress counts if there is no other, or if it has long been far slower.
        """
        rates, has_estimate = [each.rate for each in self.glimpses], any(each.is_estimate for each in self.glimpses)
        slowest = min((reply.rate for reply in self.replies), default=0)
        has_collapsed = len(rates) >= _FOR_A_COLLAPSE and 0 < fmean(rates) < slowest / 2
        if self.replies and not has_collapsed:
            compared = [reply for reply in self.replies if reply.expected or reply.usual] or list(self.replies)
            compared = [reply for reply in compared if about(reply.expected or 0) == about(compared[-1].expected or 0)]
            ranked = sorted(compared, key=lambda reply: reply.rate / (reply.expected or reply.usual or 1))
            return ranked[len(ranked) // 2]._replace(time=self.measured_at)
        return Measured(fmean(rates), time=self.measured_at, is_estimate=has_estimate) if any(rates) else None


class Speeds:
    """A measurement stands for as long as its server's setup does. Replies that share a server do not count."""

    def __init__(self) -> None:
        self._servers: dict[Subject, _Server] = {}
        self._is_log = False

    def take(self, frame: Frame, earlier: Iterable[Request] = ()) -> None:
        """`earlier` are requests that ended before the frame."""
        self._is_log = HOST not in frame.values
        for subject in frame.subjects(Side.SERVER):
            values = frame.values[subject]
            if self._is_log and not frame.points and "server.decode_rate" not in values:
                continue  # its last start may have had no request
            server = self._server(subject, values)
            is_alone = values.get("server.phase") == "decode" and values.get("server.slots_busy", 1) == 1
            if is_alone and "server.decode_rate" in values:
                is_about = is_estimate("server.decode_rate", values)
                server.glimpses.append(Measured(float(values["server.decode_rate"]), is_estimate=is_about))
                server.measured_at = frame.time
        for request in (*earlier, *frame.requests):
            rate = request.rate("decode") if request.values.get("request.alone") is not False else None
            its = self._servers.get(request.subject)
            if not its or request.setup not in (None, its.values.get("server.setup")):
                continue
            its.requests.append(request)
            if rate:
                expected, usual = (request.number(key) or None for key in ("expected_decode_rate", "decode_baseline"))
                its.replies.append(Measured(rate, expected, usual, is_estimate="decode_rate" in request.estimated))
                its.glimpses.clear()
                its.measured_at = max(its.measured_at, request.time)

    def measured(self) -> dict[Subject, tuple[Values, Measured]]:
        """With the server's signals as they last were."""
        return {name: (each.values, speed) for name, each in self._servers.items() if (speed := each.measured)}

    def waits(self) -> dict[Subject, tuple[Values, Waits]]:
        waits = {}
        for name, server in self._servers.items():
            losses = [each if isinstance(each, Losses) else losses_of(each) for each in server.requests]
            server.requests = deque(losses, server.requests.maxlen)
            if timed := [each for each in losses if each.account.total]:
                waits[name] = server.values, Waits(timed, self._is_log)
        return waits

    def waits_under(self, subject: Subject) -> list[Waits]:
        """A server's own. For a GPU or the host, those of all servers."""
        return [
            each for name, (_, each) in self.waits().items() if name == subject or not subject.startswith(Side.SERVER)
        ]

    def _server(self, subject: Subject, values: Values) -> _Server:
        server, setup = self._servers.get(subject), values.get("server.setup")
        if server is None or (setup and setup != server.values.get("server.setup")):
            # A log is judged as a whole, and a live server as it is now.
            requests = (
                server.requests
                if server and self._is_log
                else deque(maxlen=_REQUESTS_OF_A_LOG if self._is_log else _REQUESTS)
            )
            server = self._servers[subject] = _Server(values, requests)
            if len(self._servers) > _MOST_SERVERS:
                del self._servers[next(iter(self._servers))]
        server.values = values if setup else server.values
        return server
