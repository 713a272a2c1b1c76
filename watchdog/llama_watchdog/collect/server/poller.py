"""Decides which endpoints of one llama-server may be asked when, and asks them."""

import time
from dataclasses import replace

from llama_watchdog.collect.server.activity import Activity, ActivityMeter
from llama_watchdog.collect.server.connections import Connections
from llama_watchdog.collect.server.discovery import ServerProcess
from llama_watchdog.collect.server.http import Endpoint, NoAnswerError, UnreachableError
from llama_watchdog.collect.server.live import LiveSlots
from llama_watchdog.collect.server.seen import BUSY_SHARE, Access, BasePoller, Seen
from llama_watchdog.model.evidence import CounterSample, SlotSample
from llama_watchdog.model.subjects import Values, known
from llama_watchdog.runtimes.llama_server import endpoints
from llama_watchdog.runtimes.llama_server.endpoints import ForeignReplyError, Props

_REMOTE_TICKS = 5  # older builds print a line for every request, even /health
_RETRY_KEY_AFTER = 300.0  # each refusal is a warning in the server's log
_SLEEP_MARGIN = 0.5
_QUICKEST = 0.08  # seconds between two polls that a connection asks for


class _KeyRefusedError(Exception):
    pass


class _LoadingError(Exception):
    pass


class Poller(BasePoller):
    def __init__(self, endpoint: Endpoint, process: ServerProcess | None) -> None:
        super().__init__(endpoint)
        self._process = process
        sleep_after = process.config.get("config.sleep_after") if process else None
        self._sleep_after = None if sleep_after is None else float(sleep_after)
        self._meter = ActivityMeter(process.pid, max(60.0, 3 * (self._sleep_after or 0))) if process else None
        self._slots = LiveSlots()
        self._progress: object = None
        self._asked_at = float("-inf")
        self._rose_at = time.monotonic()
        self._loading_since: float | None = None
        self._queued_since: float | None = None
        self._polled_at = 0.0  # when the last poll began
        self._has_reply = False  # a connection has had one since the poll before

    def poll(self) -> None:
        unanswered_since = self.seen.unanswered_since
        self._has_reply = self.connections is not None and self.connections.ended_at > self._polled_at
        self._polled_at = time.monotonic()
        try:
            self._poll_beside_process(self._meter) if self._meter else self._poll_from_afar()
        except UnreachableError as error:
            self._lose_track(Seen("down", up=False, connect_error=str(error)))
        except ForeignReplyError as error:
            self._lose_track(Seen(foreign_reply=str(error)))
        except NoAnswerError:
            self._lose_track(Seen(unanswered_since=unanswered_since or self._asked_at))
        except _LoadingError:
            self._loading_since = self._loading_since or self._asked_at
            self._lose_track(Seen("loading", up=True))
        except _KeyRefusedError:
            self._lose_track(Seen(up=True, key_refused_at=time.monotonic()))
        self._count_waiting()

    def is_at_rest(self) -> bool:
        is_idle = self.seen.state in ("idle", "sleeping") and not self.has_news
        return is_idle and self._meter is not None and self._meter.is_still()

    def wants_to_poll(self, connections: Connections) -> bool:
        """A slot shows a reply's first token, and at its end the count, only until the next request takes it."""
        now, waiting, tasks = time.monotonic(), connections.unanswered, self._slots.slots.tasks
        can_ask = self._can_show_work() or (self.seen.state == "loading" and bool(waiting))
        if self.log_gives_requests or not can_ask or now - self._polled_at < _QUICKEST / 2:
            return False
        if connections.ended_at > self._polled_at:
            return True
        if self.seen.slots == Access.OFF:
            return False
        # Each pause is as long as all before it, and a stream shows its own speed.
        since = [max(each.start for each in waiting)] if sum(bool(task.first) for task in tasks) < len(waiting) else []
        since += [task.first.time for task in tasks if task.first and task.slot and not task.slot.streams]
        since += [connections.ended_at] * (len(tasks) > len(waiting))  # a cancelled request runs on
        answered_at = max(self._polled_at, self.seen.live_at)
        return bool(since) and now - answered_at >= min(max(_QUICKEST, answered_at - each) for each in since)

    def guess(self) -> None:
        """In place of `poll`, for a server whose port cannot be reached."""
        assert self._meter
        self._guess_from_cpu(self._meter.look())

    def _count_waiting(self) -> None:
        """Without /metrics, the connections show the queue."""
        connections, seen = self.connections, self.seen
        is_needed = (
            connections and connections.sees_endings and seen.metrics == Access.OFF and not self.log_gives_requests
        )
        if connections and is_needed and seen.props and not seen.props.is_router and seen.state in ("idle", "busy"):
            self._note_queue(len(connections.unanswered) if seen.state == "busy" else 0, seen.props)

    def _note_queue(self, waiting: int, props: Props) -> None:
        slots, seen, now = float(props.values.get("config.slots", 1)), self.seen, time.monotonic()
        if seen.slots == Access.OFF:
            seen = replace(seen, live={"server.slots_busy": min(waiting, slots)}, live_at=now, progress_at=now)
        is_full = float(seen.live.get("server.slots_busy", 0)) >= slots
        self.seen = replace(seen, live=seen.live | self._queue(max(0.0, waiting - slots) if is_full else 0.0))

    def _queue(self, length: float | None) -> Values:
        now = time.monotonic()
        self._queued_since = (self._queued_since or now) if length else None
        return known({"server.queued": length, "server.queued_for": now - (self._queued_since or now)})

    def _poll_from_afar(self) -> None:
        """Without the process, nothing tells whether the server may sleep or when it works."""
        is_settled = self.seen.state not in ("down", "loading") and not (self.opted_in and self.seen.props)
        if is_settled and time.monotonic() - self._asked_at < (_REMOTE_TICKS - 0.5) * self.interval:
            return
        if self.seen.props is None:
            self._greet()
        elif self.seen.state != "busy":
            self._ask_props()
        if self.opted_in and self._can_show_work():
            self._ask_work()

    def _poll_beside_process(self, meter: ActivityMeter) -> None:
        activity = meter.look()
        if self.seen.props is None:
            self._introduce(activity)
        elif activity.rose or self.seen.state == "busy":
            self._follow_work(meter, activity)
        elif self._has_reply and not self.log_gives_requests and self._sleep_after is None and self._can_show_work():
            self._ask_work()  # a refusal takes no CPU time to speak of
        elif self._may_have_dozed_off():
            self._ask_props()
        else:
            return
        # Discard the CPU time that our polls cost the server. A busy server that never sleeps is polled again anyway.
        if self.seen.state != "busy" or self._sleep_after or not self._can_show_work():
            meter.look()

    def _introduce(self, activity: Activity) -> None:
        assert self._process
        was_loading = self.seen.state == "loading"
        is_waiting = self.seen.foreign_reply or self.seen.key_refused_at
        if not is_waiting or time.monotonic() - self._asked_at >= 30 * self.interval:
            self._greet()
        if self._can_show_work():
            # One early reading gives the counters that the first request is measured from.
            if self._cannot_be_falling_asleep(activity.seconds if was_loading else time.time() - self._process.started):
                self._ask_work()
            else:
                self.seen = replace(self.seen, state="idle")
        if self.seen.up and not self._can_show_work():  # old builds tell only when asked that they show nothing
            self._guess_from_cpu(activity)

    def _follow_work(self, meter: ActivityMeter, activity: Activity) -> None:
        was_busy = self.seen.state == "busy"
        self._rose_at = time.monotonic()
        assert self.seen.props
        if self._sleep_after or (self.seen.props.sleeping is not None and not was_busy):
            self._ask_props()
        if not self._can_show_work():
            self._guess_from_cpu(activity)
        elif self._cannot_be_falling_asleep(activity.seconds) or _works_right_now(meter):
            if not self._ask_work() and not was_busy:
                meter.note_false_alarm(activity)
        else:
            self.seen, self.worked_at = replace(self.seen, state="idle", live={}), time.monotonic()

    def _cannot_be_falling_asleep(self, idle_at_most: float) -> bool:
        """The server could fall asleep between /props and /slots, and then the poll would load the model again."""
        return self._sleep_after is None or idle_at_most + _SLEEP_MARGIN < self._sleep_after

    def _may_have_dozed_off(self) -> bool:
        if self._sleep_after is None or self.seen.state == "sleeping":
            return False
        now = time.monotonic()
        # Until the server has been seen to work, its idle timer started an unknown time before ours.
        overdue = now - self._rose_at - (self._sleep_after if self.seen.live_at else 0)
        return overdue > -self.interval and now - self._asked_at >= min(overdue / 4, 15 * self.interval)

    def _can_show_work(self) -> bool:
        seen = self.seen
        has_endpoint = (seen.slots, seen.metrics) != (Access.OFF, Access.OFF)
        return seen.props is not None and not seen.props.is_router and not seen.props.sleeping and has_endpoint

    def _guess_from_cpu(self, activity: Activity) -> None:
        props = self.seen.props
        self.worked_at = time.monotonic() if activity.rose else self.worked_at
        if not (props and (props.sleeping or props.is_router)):
            self.seen = replace(self.seen, state="busy" if activity.share > BUSY_SHARE else "idle")

    def _greet(self) -> None:
        self._asked_at = time.monotonic()
        if not endpoints.is_ready(*self.endpoint.get("/health")):
            raise _LoadingError
        self.seen = Seen(up=True, key_refused_at=self.seen.key_refused_at)
        if self._loading_since is not None:
            self.events.append({"event.load": self._asked_at - self._loading_since})
            self._loading_since = None
        if self.seen.key_refused_at is None or self._asked_at - self.seen.key_refused_at > _RETRY_KEY_AFTER:
            self._ask_props()

    def _ask_props(self) -> None:
        self._asked_at = time.monotonic()
        body = self._get("/props")
        if body is None:
            raise ForeignReplyError("it has no /props")
        props, seen = endpoints.parse_props(body), self.seen
        if not props.is_router and (seen.props is None or seen.props.values != props.values):
            models = self._get("/v1/models")
            seen = replace(seen, model=endpoints.parse_models(models) if models else {})
        if props.sleeping or props.is_router:
            seen = replace(seen, state="sleeping" if props.sleeping else "idle", live={})
        elif seen.state == "sleeping":
            seen = replace(seen, state=None)
        self.seen = replace(
            seen,
            props=props,
            key_refused_at=None,
            slots=_access(props.slots_enabled, seen.slots),
            metrics=_access(props.metrics_enabled, seen.metrics),
        )

    def _ask_work(self) -> bool:
        """Reads /slots and /metrics, and says whether they showed any work."""
        self._asked_at = time.monotonic()
        body = self._get("/slots") if self.seen.slots != Access.OFF else None
        answered_at, slots = time.monotonic(), None if body is None else endpoints.parse_slots(body)
        live: Values = {}
        if slots is not None:
            self.slot_samples.append(sample := SlotSample(answered_at, tuple(slots)))
            live = self._slots.signals(sample)
        # Beside a log, /metrics only adds the queue, and there is none while a slot is free.
        has_free_slot = any(not slot.processing for slot in slots or ())
        has_room = self.log_gives_requests and self.seen.metrics == Access.OPEN and has_free_slot
        body = self._get("/metrics") if self.seen.metrics != Access.OFF and not has_room else None
        counters = None if body is None else endpoints.parse_metrics(body)

        if has_room:
            live |= self._queue(0.0)
        if counters:
            self.counter_samples.append(CounterSample(time.monotonic(), counters))
            live |= self._queue(counters.queued)
            live["server.slots_busy"] = max(counters.processing, float(live.get("server.slots_busy", 0)))
        busy, now = bool(live.get("server.slots_busy")), time.monotonic()
        progress = (slots, counters and (counters.batches, counters.prompt_tokens, counters.generated_tokens))
        has_moved, self._progress = progress != self._progress, progress
        # Most builds answer only between batches, so there an answer is progress in itself.
        answers_at_once = any(slot.depth is not None for slot in slots or ())
        self.seen = replace(
            self.seen,
            state=("busy" if busy else "idle") if live else None,
            slots=Access.OFF if slots is None else Access.OPEN,
            metrics=Access.OPEN if counters or has_room else Access.OFF,
            live=live,
            live_at=now,
            progress_at=now if has_moved or not answers_at_once else self.seen.progress_at,
        )
        self.worked_at = now if busy or has_moved else self.worked_at  # not by CPU time, which tokenizing takes too
        return busy or has_moved

    def _get(self, path: str) -> bytes | None:
        """None if the server has this endpoint turned off."""
        status, body = self.endpoint.get(path)
        if status in (401, 403):
            raise _KeyRefusedError
        if status == 503 and not endpoints.is_ready(status, body):
            raise _LoadingError
        if status not in (200, 404, 501):
            raise ForeignReplyError(f"{path} answers with status {status}")
        return body if status == 200 else None

    def _lose_track(self, seen: Seen) -> None:
        self.seen = seen
        self._slots = LiveSlots()
        if seen.state != "loading":
            self._loading_since = None


def _access(enabled: bool | None, found: Access) -> Access:
    if enabled is None:
        return found
    return Access.OPEN if enabled else Access.OFF


def _works_right_now(meter: ActivityMeter) -> bool:
    meter.look()
    time.sleep(0.05)
    return meter.look().rose
