"""Follows a front's runner, which has no endpoint that shows its work: its CPU time and its sockets do."""

import contextlib
import time

from llama_watchdog.collect.server.activity import Activity, ActivityMeter
from llama_watchdog.collect.server.front import ASK_ERRORS, asker, reading_replies
from llama_watchdog.collect.server.http import Endpoint
from llama_watchdog.collect.server.known import KnownServer
from llama_watchdog.collect.server.seen import BUSY_SHARE, BasePoller, Seen
from llama_watchdog.collect.server.traffic import Traffic, traffic_of

_NOISE_SECONDS = 60.0


class RunnerPoller(BasePoller):
    """It also stands for a listed model whose process cannot be seen, or whose port cannot be reached."""

    def __init__(self, endpoint: Endpoint, server: KnownServer) -> None:
        super().__init__(endpoint)
        assert server.runtime.api
        self.seen = Seen(up=True)
        self._api, self._server = server.runtime.api, server
        self._meter = ActivityMeter(server.process.pid, _NOISE_SECONDS) if server.process else None
        self._may_be_loading = server.process is not None and server.is_reachable
        self._traffic: Traffic | None = None

    def poll(self) -> None:
        if not self._meter:
            return
        traffic = self._traffic = self._traffic or self._new_traffic()
        activity = self._meter.look()
        if self._may_be_loading:
            self._follow_load(traffic)
        if not self._may_be_loading:
            self._follow_work(traffic, activity)
        if self._is_closed:
            traffic.close()

    def is_at_rest(self) -> bool:
        has_news = bool(self.points) or (self._traffic is not None and self._traffic.has_news)
        return self.seen.state == "idle" and not has_news and self._meter is not None and self._meter.is_still()

    def close(self) -> None:
        super().close()
        if self._traffic:
            self._traffic.close()

    def _new_traffic(self) -> Traffic:
        traffic = traffic_of(self._server.process, framing=self._api.framing)
        listed = self._server.listed.values if self._server.listed else {}
        traffic.pooling = str(listed.get("config.pooling", ""))
        traffic.context = float(listed.get("config.slot_context", 0))
        return traffic

    def _follow_load(self, traffic: Traffic) -> None:
        process, is_loading = self._server.process, False
        assert process
        with contextlib.suppress(*ASK_ERRORS), reading_replies():
            is_loading = self._api.is_loading(asker(process.address.url, None))
        if is_loading:
            traffic.note_load()
            self.seen = Seen("loading", up=True)
        elif self.seen.state == "loading":
            self.points.append({"event.load": time.time() - process.started})
        self._may_be_loading = is_loading

    def _follow_work(self, traffic: Traffic, activity: Activity) -> None:
        # A GPU may leave the CPU almost idle, and then only the connections show the work.
        live = traffic.live_signals() if activity.rose or self.seen.state != "idle" else {}
        is_busy, now = bool(live) or activity.share > BUSY_SHARE, time.monotonic()
        traffic.vocabulary = self.model.vocabulary if self.model else self._api.usual_vocabulary
        self.points.extend(traffic.requests(is_busy, has_worked=activity.rose))
        progress_at = now if activity.rose or self.seen.state != "busy" else self.seen.progress_at
        state = "busy" if is_busy else "idle"
        self.seen = Seen(state, up=True, live=live, live_at=now, progress_at=progress_at, has_traffic=traffic.is_seen)
