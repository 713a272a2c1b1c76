"""One server: joins its process, its flags and its polls into signals."""

import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from llama_watchdog.collect.server.address import is_this_machine
from llama_watchdog.collect.server.blind_spots import blind_spots, unreachable_container
from llama_watchdog.collect.server.connections import Connections
from llama_watchdog.collect.server.discovery import ServerProcess
from llama_watchdog.collect.server.front import FrontPoller, identify
from llama_watchdog.collect.server.http import BLOCKING_PATHS, Endpoint, Wait
from llama_watchdog.collect.server.known import KnownServer
from llama_watchdog.collect.server.model_file import read_running_model
from llama_watchdog.collect.server.poller import Poller
from llama_watchdog.collect.server.process import ProcessReader
from llama_watchdog.collect.server.runner import RunnerPoller
from llama_watchdog.collect.server.seen import Access, BasePoller, Listing, Seen
from llama_watchdog.collect.worker import Worker, drain
from llama_watchdog.gguf.sizing import ModelShape
from llama_watchdog.model.evidence import Evidence
from llama_watchdog.model.observation import Launch, Observation
from llama_watchdog.model.points import Event, Point
from llama_watchdog.model.subjects import Values, known
from llama_watchdog.runtimes.interface import Role
from llama_watchdog.runtimes.llama_server import flags
from llama_watchdog.runtimes.llama_server.setup import setup_from_flags, setup_from_props

# How long /slots must keep us waiting to mean a running batch, and not a slow network.
_BUSY_WAIT_LOCAL, _BUSY_WAIT_REMOTE = 0.05, 1.0
_NEW_FOR = 10.0  # seconds from a server's start, within which it is taken to have served nothing yet


class ServerSource:
    def __init__(self, server: KnownServer, sysfs_root: Path) -> None:
        self.server = server
        process = server.process
        self._local = process is not None or is_this_machine(urlsplit(server.url).hostname or "")
        self._poller = _poller_for(server)
        self.answers_as = server.answers_as  # the runtime whose front has replied, where no process tells
        self._was_foreign = self._was_up = False
        self._is_new = process is not None and time.time() - process.started < _NEW_FOR
        self._prefill_since: float | None = None
        self._since = time.monotonic()
        self._polled_at = 0.0  # when the last poll began
        self._model: Worker[ModelShape | str | None] | None = None
        self._has_reported_damage = False
        self._features: frozenset[str] | None = None
        self._polls = Worker(server.name, self._poll)
        self._usage = (
            Worker(f"the process of {server.name}", ProcessReader(process.pid, sysfs_root).read) if process else None
        )
        self._workers: list[Worker[Any]] = [self._polls, *([self._usage] if self._usage else [])]

    def follow(self, connections: Connections | None, at_a_front: Callable[[Connections], None]) -> None:
        """From now on, what they show may start a poll between ticks."""

        def on_look(connections: Connections) -> None:
            if self.is_front:
                at_a_front(connections)
            elif self._polls.is_idle and self._poller.wants_to_poll(connections):
                self._polls.start()
            elif connections.closed_at > self._polled_at:  # the next tick may be far off
                self._let_it_exit(self._poller.endpoint.waiting)

        self._poller.connections = connections
        if connections:
            connections.on_look = on_look

    def start(self, server: KnownServer, interval: float, log_gives_requests: bool, children: frozenset[int]) -> None:
        self.server = server
        if isinstance(self._poller, FrontPoller):
            self._poller.children = children
        self._poller.log_gives_requests = log_gives_requests
        if connections := self._poller.connections:
            connections.has_log = log_gives_requests and server.role is Role.LLAMA_SERVER
            connections.never_rests = self.is_front
        self._poller.interval = interval
        self._poller.opted_in = bool(server.configured and server.configured.poll_slots)
        self._poller.set_key(server.api_key)
        for worker in self._workers:
            worker.start()

    def observe(self, deadline: float) -> Observation:
        for worker in self._workers:
            worker.wait(deadline)
        subject, process = self.server.subject, self.server.process
        max_age = max(3 * self._poller.interval, 2.0)
        points: list[Point] = [Event(subject, values) for values in drain(self._poller.events)]
        seen, waiting = Seen() if self._polls.failure else self._poller.seen, self._poller.endpoint.waiting
        usage = (self._usage.result(max_age) if self._usage else None) or {}

        values = self._identity() | self._settings(seen) | usage | self._work(seen, waiting, max_age)
        if usage.get("server.stopped"):
            values = {name: value for name, value in values.items() if name not in (*seen.live, "server.up")}
            values |= {"server.state": "down", "server.busy": False}
        else:
            self._let_it_exit(waiting)

        if self.server.front:  # which holds the waiting requests itself
            values = {name: value for name, value in values.items() if not name.startswith("server.queued")}

        self._was_up = self._was_up or bool(seen.up)
        self._time_prefill(values)
        observation = Observation({subject: values}, points)
        if setup := self._setup(seen):
            values["server.setup"], observation.former_setups[subject] = setup
        if not (self.server.is_reachable or self.server.front):
            observation.blind_spots.append(unreachable_container(self.server))
        elif not usage.get("server.stopped"):
            observation.blind_spots += blind_spots(
                self.server, seen, self._poller.opted_in, self._was_up, self.has_traffic
            )
        if process:
            self._add_model(observation, process, seen, deadline)
            self._features = seen.props.features if seen.props else self._features
        if process or self.server.answers_as:
            observation.launches[subject] = self._launch(int(values.get("config.slots", 1)))
        return observation

    @property
    def listing(self) -> Listing | None:
        """A front's models, if it could be asked."""
        return self._poller.listing if isinstance(self._poller, FrontPoller) else None

    @property
    def is_busy(self) -> bool:
        return self._poller.seen.state == "busy"

    @property
    def has_traffic(self) -> bool:
        """Whether its connections show its requests."""
        return self._poller.connections is not None and self._poller.connections.sees_endings

    @property
    def is_front(self) -> bool:
        props = self._poller.seen.props
        return self.server.role is Role.FRONT or (props is not None and props.is_router)

    def evidence(self, has_busy_models: bool, is_gone: bool, is_last: bool) -> Evidence:
        """All but its log's. A front works for as long as one of its models does."""
        poller, process, connections = self._poller, self.server.process, self._poller.connections
        evidence = Evidence(self.server.subject, process.started if process else None, is_new=self._is_new)
        is_occupied = self._is_held_up(poller.endpoint.waiting) or poller.seen.unanswered_since
        evidence.worked_at = time.monotonic() if is_occupied else poller.worked_at
        evidence.sees_connections, evidence.is_gone = self.has_traffic, is_gone
        # What came to its port after it had closed that is its successor's.
        until = connections.closed_at if is_gone and connections and connections.closed_at > self._since else math.inf
        evidence.slots = [each for each in drain(poller.slot_samples) if each.time < until]
        evidence.counters = [each for each in drain(poller.counter_samples) if each.time < until]
        if connections:
            is_idle = poller.seen.state in ("idle", "sleeping") and self._polls.is_idle and not has_busy_models
            idle_at = (time.monotonic() if self.is_front else self._polled_at) if is_idle and not is_gone else None
            if is_last and not self.is_front:
                connections.end_quiet_replies()
            evidence.exchanges, evidence.framing = connections.take(idle_at, until), connections.framing
        return evidence

    def is_at_rest(self) -> bool:
        return self._polls.is_idle and self._poller.is_at_rest()

    def close(self) -> None:
        self._poller.endpoint.hang_up()
        for worker in self._workers:
            worker.close()
        if self._model:
            self._model.close()

    def _is_held_up(self, waiting: Wait | None) -> bool:
        """A poll waits for the running batch, or for one of the HTTP threads that the requests hold."""
        shortest = _BUSY_WAIT_LOCAL if self.server.process else _BUSY_WAIT_REMOTE
        return waiting is not None and time.monotonic() - waiting.since >= shortest

    def _let_it_exit(self, waiting: Wait | None) -> None:
        """A server that is told to stop never answers a poll that came too late, and waits until that is withdrawn."""
        is_long = waiting is not None and time.monotonic() - waiting.since > _BUSY_WAIT_REMOTE
        if is_long and self.server.process and self._poller.endpoint.has_stopped_listening():
            self._poller.endpoint.hang_up()

    def _poll(self) -> None:
        server, poller, self._polled_at = self.server, self._poller, time.monotonic()
        poller.guess() if isinstance(poller, Poller) and not server.is_reachable else poller.poll()
        is_foreign = poller.seen.foreign_reply is not None and server.process is None
        if is_foreign and not self._was_foreign:
            self.answers_as = None if server.answers_as else identify(server)
        self._was_foreign = is_foreign

    def _launch(self, slots: int) -> Launch:
        server, process, listed = self.server, self.server.process, self.server.listed
        owner = (server.front or server).process
        features = (self._features or frozenset()) | listed.features if listed else self._features
        variables = (process.variables if process else ()) + (listed.variables if listed else ())
        argv, home = process.argv if process else (), owner.home if owner else None
        return Launch(argv, features, server.runtime.name, home, slots, variables)

    def _add_model(self, observation: Observation, process: ServerProcess, seen: Seen, deadline: float) -> None:
        # Where a downloaded model lies shows only once it has loaded.
        if not self._model and (path := process.model_path or (seen.props and seen.props.model_path)):
            # On a thread, since the file may lie on a slow or dead mount.
            self._model = Worker("a model's header", partial(read_running_model, process.pid, path))
            self._model.start()
        if not self._model:
            return
        self._model.wait(deadline)
        if isinstance(model := self._model.result(), ModelShape):
            observation.models[self.server.subject] = model
        elif model and not self._has_reported_damage:
            self._has_reported_damage = True
            observation.points.append(Event(self.server.subject, {"event.damaged_model": model}))

    def _time_prefill(self, values: Values) -> None:
        if "server.phase" in values or values.get("server.state") == "idle":
            now, is_prefill = time.monotonic(), values.get("server.phase") == "prefill"
            self._prefill_since = (self._prefill_since or now) if is_prefill else None
            values["server.prefill_for"] = now - (self._prefill_since or now)

    def _identity(self) -> Values:
        server, process = self.server, self.server.process
        return known(
            {
                "server.name": server.name,
                "server.url": server.url,
                "server.configured": server.configured is not None,
                "server.local": self._local,
                "server.pid": process.pid if process else None,
                "server.started": process.started if process else None,
                "server.launcher": server.runtime.name if process or server.answers_as else None,
                "server.router": server.role is Role.FRONT or None,
            }
        )

    def _settings(self, seen: Seen) -> Values:
        server, process = self.server, self.server.process
        if server.role is Role.FRONT:
            return seen.model
        values = (seen.props.values if seen.props else {}) | seen.model
        if seen.metrics != Access.UNTRIED:
            values["config.metrics"] = seen.metrics == Access.OPEN
        # A router only hands its flags on to its children, which are judged themselves.
        if process and not values.get("server.router") and (process.model or seen.props):
            values = process.config | values | known({"model.name": process.model})
            if "threads" in (process.stated or ()):  # as -1 or 0, it takes every logical CPU
                values = known({"config.threads": psutil.cpu_count()}) | values
            if seen.props and process.stated is not None:
                values |= flags.build_defaults(process.stated, seen.props.features, psutil.MACOS)
                values = known({"config.context": flags.total_context(values)}) | values
        return _with_listed(values, server.listed.values) if server.listed else values

    def _setup(self, seen: Seen) -> tuple[str, str] | None:
        process, props, listed = self.server.process, seen.props, self.server.listed
        if listed and self.server.role is Role.RUNNER:
            return setup_from_flags(listed.name, listed.values | (process.config if process else {}))
        if process and (not props.is_router if props else process.model):
            return setup_from_flags(process.model, process.config)
        return setup_from_props(props.values) if props else None

    def _work(self, seen: Seen, waiting: Wait | None, max_age: float) -> Values:
        now, state = time.monotonic(), seen.state
        waited = now - waiting.since if waiting else 0.0
        is_blocked = waiting is not None and waiting.path in BLOCKING_PATHS
        if is_blocked and self._is_held_up(waiting):
            state = "busy"
        unresponsive = now - seen.unanswered_since if seen.unanswered_since else 0.0 if is_blocked else waited
        if unresponsive > max_age and not self.server.process:
            state = None

        # An idle server is not asked again until it works, so its last answer stands.
        is_current = state == seen.state and (state == "idle" or now - seen.live_at <= max_age)
        stuck_for = now - seen.progress_at if seen.state == "busy" and seen.live else waited if is_blocked else 0.0
        # Only a prompt's batch keeps a poll waiting for long.
        live = seen.live if is_current else {"server.phase": "prefill"} if is_blocked and waited > 1 else {}
        return live | known(
            {
                "server.state": state,
                "server.busy": None if state is None else state == "busy",
                "server.up": seen.up,
                "server.connect_error": seen.connect_error,
                "server.no_progress_for": stuck_for if state else None,
                "server.unresponsive_for": unresponsive,
            }
        )


def _poller_for(server: KnownServer) -> BasePoller:
    if server.role is Role.LLAMA_SERVER:
        return Poller(_endpoint(server), server.process)
    return (FrontPoller if server.role is Role.FRONT else RunnerPoller)(_endpoint(server), server)


def _with_listed(values: Values, listed: Values) -> Values:
    """What a front says of a model counts where the model's own server says nothing, but for its name."""
    values = listed | values | {"model.name": listed["model.name"]}
    if "config.slot_context" in values and "config.slots" in values:
        values.setdefault("config.context", float(values["config.slot_context"]) * float(values["config.slots"]))
    return values


def _endpoint(server: KnownServer) -> Endpoint:
    if server.process is None or (server.configured and server.process.address.is_contained):
        return Endpoint(server.url, server.api_key)
    address = server.process.address
    if address.port is None:
        return Endpoint(f"http://localhost{address.prefix}", server.api_key, unix_socket=address.host)
    # The process is known to own this port, and its certificate is seldom made out to its address.
    return Endpoint(address.url, server.api_key, verify=False)
