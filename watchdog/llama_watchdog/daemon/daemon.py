"""One tick: observe, judge, record, announce."""

import logging
import os
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from llama_watchdog.collect.collector import Collector
from llama_watchdog.config import paths
from llama_watchdog.config.load import Config, load_config, read_api_keys
from llama_watchdog.config.settings import Server
from llama_watchdog.daemon.heartbeat import Heartbeat
from llama_watchdog.daemon.housekeeping import Housekeeping
from llama_watchdog.daemon.jobs import Jobs
from llama_watchdog.daemon.troubles import Troubles
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.report import DaemonHealth, Report, Status
from llama_watchdog.model.subjects import HOST, Side, Subject, subject_of
from llama_watchdog.model.wording import plural, printable
from llama_watchdog.notify.dispatcher import Dispatcher
from llama_watchdog.notify.targets import Recipient, read_recipients
from llama_watchdog.pipeline.checklist import checklist
from llama_watchdog.pipeline.experience import Experience
from llama_watchdog.pipeline.feeds.live import LiveFeed
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Selection
from llama_watchdog.pipeline.wording import summary_of
from llama_watchdog.store.alerts import load_active_alerts
from llama_watchdog.store.charges import load_bills
from llama_watchdog.store.folder import Keeper, claim
from llama_watchdog.store.history import load_bookmarks
from llama_watchdog.store.outbox import Message
from llama_watchdog.store.relayed import take_relayed
from llama_watchdog.store.snapshot import SnapshotWriter
from llama_watchdog.userfiles.problems import BadInputError

log = logging.getLogger(__name__)

_SAVE_HISTORY_EVERY = 20.0
_RESCAN_EVERY = 60.0
_TIDY_UP_EVERY = 900.0
_LONGEST_REST = 20.0
_QUICKEST_TO_REST = 1.0  # with a shorter interval, no tick is skipped: the owner wants quick answers


@dataclass(frozen=True)
class Setup:
    """Everything that the daemon reads from files, loaded and checked together."""

    config: Config
    servers: list[Server]
    rules: list[Rule]  # only the enabled rules
    recipients: list[Recipient]


def load_setup(file: Path | None, flags: Mapping[str, object]) -> Setup:
    """Raises BadInputError, so that a reload applies all the files or none."""
    config = load_config(file, flags)
    rules = checklist(load_rules(config.settings.rule_paths))
    return Setup(config, read_api_keys(config), rules, read_recipients(config))


class Daemon:
    def __init__(self, setup: Setup, hurry: Callable[[], None] = lambda: None) -> None:
        """Any thread may call `hurry`, to ask for a tick at once. Raises StoreError."""
        self.summary, self._started = "Starting", time.monotonic()
        self._state_dir, host = setup.config.state_dir, printable(socket.gethostname())
        self._database, folder_problem = claim(self._state_dir)
        folder = self._database.path.parent
        self._troubles, self._keeper, self._host = Troubles(folder_problem), Keeper(self._database), host
        self._snapshot = SnapshotWriter(folder, paths.runtime_dir())
        with self._database.transaction() as connection:
            alerts, bookmarks = load_active_alerts(connection), load_bookmarks(connection)
            bills = load_bills(connection, (alert.id for alert in alerts))
        self._feed = LiveFeed(Collector(bookmarks, hurry=hurry))
        self._experience = Experience(self._database, learns=True, guard=self._troubles.reporting)
        self._monitor = Monitor(setup.rules, Selection(), self._experience, alerts, bills)
        self._housekeeping = Housekeeping(self._database, self._experience, self._troubles, setup.config.settings, host)
        self._dispatcher = Dispatcher(self._database, host)
        self._heartbeat = Heartbeat()
        self._subjects: set[Subject] = {HOST}
        self._is_frame_due = True
        self._apply(setup)
        self._jobs = Jobs(
            {
                self._housekeeping.save_and_retry: _SAVE_HISTORY_EVERY,
                self._feed.collector.rescan: _RESCAN_EVERY,
                self._housekeeping.tidy_up: _TIDY_UP_EVERY,
            }
        )
        log.info("Watching with %s; state is in %s", plural(len(setup.rules), "rule"), folder)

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
        self._feed.tick(self.interval)
        with self._troubles.reporting("put the state back"):
            if self._keeper.restore():
                self._tell_of_deletion()
        with self._troubles.surviving():
            if not self._may_skip():
                self._step()

    def _step(self, is_last: bool = False) -> None:
        self._is_frame_due = False
        observation = self._feed.observe(is_last)
        has_ended = any(each.shows_work for each in observation.evidence)
        observation.relayed = take_relayed(self._database.path.parent, self._started, has_ended)
        observation.values[HOST] |= self._dispatcher.signals() | self._troubles.signals()
        report = self._monitor.step([observation])
        frame = self._monitor.frame
        self._log_subjects(frame)
        self._housekeeping.history.add(frame, frame.past, observation.bookmarks, self._monitor.ledger.charged)
        self._housekeeping.keep_commands(observation)
        self._dispatcher.confirmations.restarts.take(frame)
        has_spoken = self._dispatcher.announce(self._monitor)
        while self._housekeeping.due_digests:
            self._dispatcher.send_news(self._housekeeping.due_digests.popleft())
        if losses := self._housekeeping.note_losses():
            self._send_warning("history-dropped", "llama-watchdog's history has a gap", losses)
        with self._troubles.reporting("save alerts"):
            self._dispatcher.save(self._monitor.engine.alerts, frame.time)
        if has_spoken or any(not point.is_request for point in frame.points):
            # A message quotes a cost, which `watchdogctl alerts` must then show too.
            # An event is saved after its alert, so that after a crash between the two it is read again.
            self._housekeeping.save_history()
        with self._troubles.reporting("write the status"):
            self._write_snapshot(report)
        self._jobs.follow_clock()
        if self._settings.heartbeat_url:
            self._heartbeat.beat(self._settings.heartbeat_url.get_secret_value())

    def close(self) -> None:
        with self._troubles.surviving():
            self._step(is_last=True)  # for the requests that have ended since the last tick
        self._jobs.close()
        self._feed.collector.close()
        self._housekeeping.save_history()
        with self._troubles.reporting("save alerts"):
            self._dispatcher.save(self._monitor.engine.alerts, time.time(), force=True)
        self._dispatcher.close()
        self._database.close()
        self._snapshot.remove()
        log.info("Stopped")

    def _tell_of_deletion(self) -> None:
        title = "llama-watchdog's state files were deleted while it ran"
        text = f"It has put them back whole, in {self._database.path.parent}. To start afresh, stop it first."
        self._troubles.note("deletion", f"{title}. {text}")
        self._send_warning("state-deleted", title, text)
        self._is_frame_due = True

    def _send_warning(self, topic: str, title: str, text: str) -> None:
        self._dispatcher.send_news(Message(f"{topic} {HOST}", "warning", False, title, f"{text}\n(on {self._host})"))

    def _may_skip(self) -> bool:
        """While all is idle and no alert is about to change, most ticks only check that this is still so."""
        is_soon = self._feed.elapsed < _LONGEST_REST - self.interval / 2 and self.interval >= _QUICKEST_TO_REST
        alerts = self._monitor.engine.alerts
        if not is_soon or self._is_frame_due or self._monitor.is_waiting or any(alert.is_changing for alert in alerts):
            return False
        silences = self._experience.silences
        return self._feed.collector.is_at_rest() and (not alerts or self._experience.read_silences() == silences)

    def _apply(self, setup: Setup) -> None:
        self._settings = self._housekeeping.settings = setup.config.settings
        self._config_file = setup.config.file
        self._monitor.set_rules(setup.rules)
        self._drop_alerts_of_unlisted_servers(setup)
        self._dispatcher.confirmations.set_rules(setup.rules)
        self._dispatcher.configure(setup.recipients, self._settings)
        self._feed.collector.configure(self._settings, setup.servers)

    def _drop_alerts_of_unlisted_servers(self, setup: Setup) -> None:
        """An alert that needs its server to be configured ends when that server's entry is corrected or removed."""
        listed = {subject_of(Side.SERVER, server.label) for server in setup.servers}
        resting = {rule.id for rule in setup.rules if rule.depends_on(("server.configured",))}
        for alert in self._monitor.engine.alerts:
            if alert.rule in resting and alert.subject not in listed:
                self._monitor.engine.drop(alert)

    def _log_subjects(self, frame: Frame) -> None:
        subjects = set(frame.values)
        for subject in sorted(subjects - self._subjects):
            log.info("Watching %s", printable(subject))
        for subject in sorted(self._subjects - subjects):
            log.info("No longer seeing %s", printable(subject))
        self._subjects = subjects

    def _write_snapshot(self, report: Report) -> None:
        if aside := self._database.set_aside:
            self._troubles.note("damage", f"The database was damaged, so a new one was begun. The old one is {aside}.")
        troubles, decided = self._troubles.texts(), sorted(self._monitor.engine.decided)
        health = DaemonHealth(os.getpid(), self.interval, troubles, decided, self._settings.discover, self._config_file)
        self.summary = summary_of(report)
        self._snapshot.write(Status(report, [each.status() for each in self._dispatcher.couriers.values()], health))
