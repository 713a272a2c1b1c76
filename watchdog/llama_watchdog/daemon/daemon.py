"""One tick: observe, judge, record, announce."""

import logging
import os
import socket
import time
from collections.abc import Callable

from llama_watchdog.advice.status import StatusBuilder, summary_of
from llama_watchdog.analysis.baselines import add_baselines, learn_baselines
from llama_watchdog.config import paths
from llama_watchdog.daemon.heartbeat import Heartbeat
from llama_watchdog.daemon.housekeeping import Housekeeping
from llama_watchdog.daemon.jobs import Jobs
from llama_watchdog.daemon.setup import Setup
from llama_watchdog.daemon.troubles import Troubles
from llama_watchdog.engine.alert import Alert
from llama_watchdog.engine.engine import Engine
from llama_watchdog.insight.derived import derive_frame
from llama_watchdog.insight.memory import ServerMemory
from llama_watchdog.notify.courier import delivery_status
from llama_watchdog.notify.dispatcher import Dispatcher
from llama_watchdog.signals.samples import HOST, Frame, Launch, Observation, Side, Subject, subject_of
from llama_watchdog.signals.wording import plural, printable
from llama_watchdog.sources.collector import Collector
from llama_watchdog.store.alerts import load_active_alerts
from llama_watchdog.store.folder import claim
from llama_watchdog.store.history import load_bookmarks
from llama_watchdog.store.silences import Silence, load_silences, mark_silenced
from llama_watchdog.store.snapshot import SnapshotWriter
from llama_watchdog.userfiles.problems import BadInputError

log = logging.getLogger(__name__)

_SAVE_HISTORY_EVERY = 20.0
_RESCAN_EVERY = 60.0
_TIDY_UP_EVERY = 900.0
_LONGEST_REST = 20.0
_QUICKEST_TO_REST = 1.0  # whoever asks for a shorter interval wants quick answers more than thrift


class Daemon:
    def __init__(self, setup: Setup) -> None:
        """Raises StoreError."""
        self.summary = "Starting"
        self._state_dir, host = setup.config.state_dir, printable(socket.gethostname())
        folder = claim(self._state_dir)
        self._troubles = Troubles(folder.problem)
        self._snapshot = SnapshotWriter(folder.path, paths.runtime_dir())
        self._database = folder.database
        with self._database.transaction() as connection:
            self._engine = Engine(setup.rules, load_active_alerts(connection))
            self._collector = Collector(load_bookmarks(connection))
        self._memory = ServerMemory()
        self._housekeeping = Housekeeping(self._database, self._memory, self._troubles, setup.config.settings, host)
        self._status = StatusBuilder(self._engine)
        self._dispatcher = Dispatcher(self._database, host)
        self._heartbeat = Heartbeat()
        self._silences: list[Silence] = []
        self._launches: dict[Subject, Launch] = {}
        self._subjects: set[Subject] = {HOST}
        self._ticked_at: float | None = None
        self._unjudged = 0.0  # seconds watched since the last frame
        self._is_frame_due = True
        self._apply(setup)
        self._jobs = Jobs(
            {
                self._housekeeping.save_and_retry: _SAVE_HISTORY_EVERY,
                self._collector.rescan: _RESCAN_EVERY,
                self._housekeeping.tidy_up: _TIDY_UP_EVERY,
            }
        )
        log.info("Watching with %s; state is in %s", plural(len(setup.rules), "rule"), folder.path)

    @property
    def interval(self) -> float:
        return self._settings.interval

    def reload(self, load: Callable[[], Setup]) -> None:
        self._is_frame_due = True
        self._troubles.note("reload", None)  # so that the same mistake is logged again
        try:
            setup = load()
        except BadInputError as error:
            self._troubles.note("reload", f"The last reload failed, so the old rules and settings still run:\n{error}")
            return
        if setup.config.state_dir != self._state_dir:
            log.warning("A new state_dir takes effect only after a restart")
        self._apply(setup)
        log.info("Reloaded, with %s", plural(len(setup.rules), "rule"))

    def tick(self) -> None:
        self._unjudged += self._elapsed()
        if self._may_skip():
            return
        elapsed, self._unjudged, self._is_frame_due = self._unjudged, 0.0, False
        observation = self._collector.observe()
        frame = derive_frame(observation, self._memory, elapsed)
        frame.values[HOST] |= self._dispatcher.signals() | self._troubles.signals()
        over = self._judge(frame)

        self._note_subjects(observation)
        self._housekeeping.history.add(frame, observation.past, observation.bookmarks)
        self._dispatcher.confirmations.restarts.take(frame, observation.past)
        self._dispatcher.announce(self._engine.alerts, over, self._launches, frame)
        while self._housekeeping.due_digests:
            self._dispatcher.send_digest(self._housekeeping.due_digests.popleft())
        with self._troubles.reporting("save alerts"):
            self._dispatcher.save(self._engine.alerts, frame.time)
        if any(not point.is_request for point in frame.points):
            # After its alert, so that a crash between the two has the event read again.
            self._housekeeping.save_history()
        with self._troubles.reporting("write the status"):
            self._write_snapshot(frame, observation)
        self._jobs.follow_clock()
        if self._settings.heartbeat_url:
            self._heartbeat.beat(self._settings.heartbeat_url.get_secret_value())

    def close(self) -> None:
        self._jobs.close()
        self._collector.close()
        self._housekeeping.save_history()
        with self._troubles.reporting("save alerts"):
            self._dispatcher.save(self._engine.alerts, time.time(), force=True)
        self._dispatcher.close()
        self._database.close()
        self._snapshot.remove()
        log.info("Stopped")

    def _may_skip(self) -> bool:
        """While all is idle and no alert is about to change, most ticks only see that it still is."""
        is_soon = self._unjudged < _LONGEST_REST - self.interval / 2 and self.interval >= _QUICKEST_TO_REST
        alerts = self._engine.alerts
        if not is_soon or self._is_frame_due or any(alert.is_changing for alert in alerts):
            return False
        silences = self._silences
        return self._collector.is_at_rest() and (not alerts or self._read_silences() == silences)

    def _read_silences(self) -> list[Silence]:
        with self._troubles.reporting("read silences"), self._database.transaction() as connection:
            self._silences = load_silences(connection, time.time())
        return self._silences

    def _judge(self, frame: Frame) -> list[Alert]:
        """Returns the alerts that are over."""
        lessons = []
        with self._troubles.reporting("read baselines"):
            lessons = add_baselines(self._database, frame)
        over = self._engine.step(frame)
        if alerts := self._engine.alerts + over:
            mark_silenced(alerts, self._read_silences())
        with self._troubles.reporting("save baselines"):
            learn_baselines(self._database, frame, lessons, self._engine.faulty)
        return over

    def _apply(self, setup: Setup) -> None:
        self._settings = self._housekeeping.settings = setup.config.settings
        self._engine.set_rules(setup.rules)
        self._drop_alerts_of_unlisted_servers(setup)
        self._status.set_rules(setup.rules)
        self._dispatcher.confirmations.set_rules(setup.rules)
        self._dispatcher.configure(setup.recipients, self._settings)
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
        if aside := self._database.set_aside:
            self._troubles.note("damage", f"The database was damaged, so a new one was begun. The old one is {aside}.")
        own = {"pid": os.getpid(), "interval": self.interval, "problems": self._troubles.texts()}
        own["decided"] = sorted(self._engine.decided)
        status = self._status.build(frame, observation, self._launches)
        self.summary = summary_of(status)
        self._snapshot.write(status | {"delivery": delivery_status(self._dispatcher.couriers.values()), "daemon": own})
