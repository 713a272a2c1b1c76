"""One tick: observe, judge, record, announce."""

import logging
import os
import socket
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from llama_watchdog.advice.status import StatusBuilder
from llama_watchdog.config import paths
from llama_watchdog.daemon.baselines import add_baselines, learn_baselines
from llama_watchdog.daemon.heartbeat import Heartbeat
from llama_watchdog.daemon.jobs import Jobs
from llama_watchdog.daemon.setup import Setup
from llama_watchdog.engine.engine import Engine
from llama_watchdog.insight.derived import derive_frame
from llama_watchdog.insight.memory import ServerMemory
from llama_watchdog.notify.courier import delivery_status
from llama_watchdog.notify.dispatcher import Dispatcher
from llama_watchdog.signals.samples import HOST, Frame, Launch, Observation, Side, Subject, subject_of
from llama_watchdog.signals.wording import plural, printable
from llama_watchdog.sources.collector import Collector
from llama_watchdog.store.alerts import load_active_alerts
from llama_watchdog.store.database import Database
from llama_watchdog.store.history import History, delete_old, load_bookmarks
from llama_watchdog.store.snapshot import SnapshotWriter
from llama_watchdog.userfiles.problems import BadInputError

log = logging.getLogger(__name__)

_SAVE_HISTORY_EVERY = 20.0
_RESCAN_EVERY = 60.0
_DELETE_OLD_EVERY = 3600.0


class Daemon:
    def __init__(self, setup: Setup) -> None:
        self._state_dir = setup.config.state_dir
        self._snapshot = SnapshotWriter(self._state_dir, paths.runtime_dir())
        self._database = Database(self._state_dir)
        self._history = History(self._database)
        with self._database.transaction() as connection:
            self._engine = Engine(setup.rules, load_active_alerts(connection))
            self._collector = Collector(load_bookmarks(connection))
        self._memory = ServerMemory()
        self._status = StatusBuilder(self._engine)
        self._dispatcher = Dispatcher(self._database, printable(socket.gethostname()))
        self._heartbeat = Heartbeat()
        self._launches: dict[Subject, Launch] = {}
        self._subjects: set[Subject] = {HOST}
        self._problems: dict[str, str] = {}  # the daemon's own troubles, for `status`
        self._ticked_at: float | None = None
        self._apply(setup)
        self._jobs = Jobs(
            {
                self._save_history: _SAVE_HISTORY_EVERY,
                self._collector.rescan: _RESCAN_EVERY,
                self._delete_old: _DELETE_OLD_EVERY,
            }
        )
        log.info("Watching with %s; state is in %s", plural(len(setup.rules), "rule"), self._state_dir)

    @property
    def interval(self) -> float:
        return self._settings.interval

    def reload(self, load: Callable[[], Setup]) -> None:
        try:
            setup = load()
        except BadInputError as error:
            self._problems["reload"] = f"The last reload failed, so the old rules and settings still run:\n{error}"
            log.error("%s", self._problems["reload"])
            return
        self._problems.pop("reload", None)
        if setup.config.state_dir != self._state_dir:
            log.warning("A new state_dir takes effect only after a restart")
        self._apply(setup)
        log.info("Reloaded, with %s", plural(len(setup.rules), "rule"))

    def tick(self) -> None:
        elapsed = self._elapsed()
        observation = self._collector.observe()
        frame = derive_frame(observation, self._memory, elapsed)
        with self._reporting("read baselines"):
            add_baselines(self._database, frame)
        over = self._engine.step(frame)
        with self._reporting("save baselines"):
            learn_baselines(self._database, frame, self._engine.faulty)
        active = self._engine.alerts

        self._note_subjects(observation)
        self._history.add(frame, observation.past, observation.bookmarks)
        if any(not point.is_request for point in frame.points):
            self._save_history()  # or a crash would have the log's event read, and sent, again
        self._dispatcher.announce(active, over, self._launches, frame.time)
        with self._reporting("save alerts"):
            self._dispatcher.save(active, frame.time)
        with self._reporting("write the status"):
            self._write_snapshot(frame, observation)
        self._jobs.follow_clock()
        if self._settings.heartbeat_url:
            self._heartbeat.beat(self._settings.heartbeat_url.get_secret_value())

    def close(self) -> None:
        self._jobs.close()
        self._collector.close()
        self._save_history()
        with self._reporting("save alerts"):
            self._dispatcher.save(self._engine.alerts, time.time(), force=True)
        self._dispatcher.close()
        self._database.close()
        self._snapshot.remove()
        log.info("Stopped")

    def _apply(self, setup: Setup) -> None:
        self._settings = setup.config.settings
        self._engine.set_rules(setup.rules)
        self._drop_alerts_of_unlisted_servers(setup)
        self._status.set_rules(setup.rules)
        self._dispatcher.configure(setup.recipients)
        self._collector.configure(self._settings, setup.servers)

    def _drop_alerts_of_unlisted_servers(self, setup: Setup) -> None:
        """Correcting a server's URL, or removing it, answers an alert that rests on its being listed."""
        listed = {subject_of(Side.SERVER, server.label) for server in setup.servers}
        resting = {rule.id for rule in setup.rules if rule.depends_on(("server.configured",))}
        for alert in self._engine.alerts:
            if alert.rule in resting and alert.subject not in listed:
                self._engine.drop(alert)

    def _elapsed(self) -> float:
        """Time in which the daemon was suspended was not watched, and counts for no timer."""
        before, self._ticked_at = self._ticked_at, time.monotonic()
        return 0.0 if before is None else min(self._ticked_at - before, 2 * self.interval + 1)

    def _note_subjects(self, observation: Observation) -> None:
        subjects = observation.values.keys() | {HOST}
        for subject in sorted(subjects - self._subjects):
            log.info("Watching %s", printable(subject))
        for subject in sorted(self._subjects - subjects):
            log.info("No longer seeing %s", printable(subject))
        self._subjects = subjects
        # A server that has stopped keeps its command line for as long as an alert offers a fix for it.
        needed = {alert.finding.server for alert in self._engine.alerts}
        self._launches = {server: launch for server, launch in self._launches.items() if server in needed}
        self._launches |= observation.launches

    def _write_snapshot(self, frame: Frame, observation: Observation) -> None:
        own = {"pid": os.getpid(), "interval": self.interval, "problems": list(self._problems.values())}
        status = self._status.build(frame, observation, self._launches)
        self._snapshot.write(status | {"delivery": delivery_status(self._dispatcher.couriers.values()), "daemon": own})

    def _save_history(self) -> None:
        with self._reporting("save history"):
            self._history.save()

    def _delete_old(self) -> None:
        with self._reporting("delete old history"):
            delete_old(self._database, time.time())

    @contextmanager
    def _reporting(self, task: str) -> Iterator[None]:
        """A disk that fails must not stop the watching."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if task not in self._problems:
                log.error("Cannot %s: %s", task, error)
            self._problems[task] = f"Cannot {task}: {error}"
        else:
            self._problems.pop(task, None)
