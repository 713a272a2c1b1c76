"""Follows a front's runner, which has no endpoint that shows its work: its CPU time and its sockets do."""

import contextlib
import time

from llama_watchdog.collect.server.activity import Activity, ActivityMeter
from llama_watchdog.collect.server.front import ASK_ERRORS, asker, reading_replies
from llama_watchdog.collect.server.http import Endpoint
from llama_watchdog.collect.server.known import KnownServer
from llama_watchdog.collect.server.live import LiveStreams
from llama_watchdog.collect.server.seen import BUSY_SHARE, BasePoller, Seen

_NOISE_SECONDS = 60.0


class RunnerPoller(BasePoller):
    """It also stands for a listed model whose process cannot be seen, or whose port cannot be reached."""

    def __init__(self, endpoint: Endpoint, server: KnownServer) -> None:
        super().__init__(endpoint)
        assert server.runtime.api
        self.seen = Seen(up=True)
        self._api, self._server = server.runtime.api, server
        self._meter = ActivityMeter(server.process.pid, _NOISE_SECONDS) if server.process else None
        self._streams = LiveStreams()
        self._may_be_loading = server.process is not None and server.is_reachable

    def poll(self) -> None:
        if not self._meter:
            return
        activity = self._meter.look()
        if self._may_be_loading:
            self._follow_load()
        if not self._may_be_loading:
            self._follow_work(activity)

    def is_at_rest(self) -> bool:
        return self.seen.state == "idle" and not self.has_news and self._meter is not None and self._meter.is_still()

    def _follow_load(self) -> None:
        process, is_loading = self._server.process, False
        assert process
        with contextlib.suppress(*ASK_ERRORS), reading_replies():
            is_loading = self._api.is_loading(asker(process.address.url, None))
        if is_loading:
            self.seen = Seen("loading", up=True)
        elif self.seen.state == "loading":
            self.events.append({"event.load": time.time() - process.started})
        self._may_be_loading = is_loading

    def _follow_work(self, activity: Activity) -> None:
        # A GPU may leave the CPU almost idle, and then only the connections show the work.
        now, connections = time.monotonic(), self.connections
        live = self._streams.signals(connections.in_flight, now) if connections else {}
        is_busy = bool(live) or activity.share > BUSY_SHARE
        self.worked_at = now if activity.rose else self.worked_at
        progress_at = now if activity.rose or self.seen.state != "busy" else self.seen.progress_at
        state = "busy" if is_busy else "idle"
        self.seen = Seen(state, up=True, live=live, live_at=now, progress_at=progress_at)
