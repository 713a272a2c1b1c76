"""Finds a daemon's state, and reads its snapshot and its database. Any thread may use it."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from llama_watchdog.config import paths
from llama_watchdog.config.load import Config
from llama_watchdog.model.report import Status
from llama_watchdog.model.units import SECONDS, format_value
from llama_watchdog.runtimes.shell import shell_line
from llama_watchdog.store import lock
from llama_watchdog.store.database import FILE_NAME, Database, StoreError
from llama_watchdog.store.folder import spares_in_use
from llama_watchdog.store.history import last_tick
from llama_watchdog.store.snapshot import has_snapshot, read_snapshot
from llama_watchdog.userfiles.problems import BadInputError


class NoDaemonError(Exception):
    pass


class StateReader:
    def __init__(self, config: Config) -> None:
        self._homes = [config.state_dir] if config.settings.state_dir else [config.state_dir, paths.SYSTEM_STATE_DIR]
        self._how_to_start = _how_to_start(config)

    def status(self, patience: float = 10.0) -> Status:
        """The status at the last tick. Waits `patience` seconds for a starting daemon. Raises NoDaemonError."""
        for folder in self._folders():
            try:
                if lock.is_held(folder):
                    return _fresh_snapshot(folder, patience)
            except OSError as error:
                problem = f"{folder} cannot be read ({error.strerror}). Run this as the daemon's user."
                raise NoDaemonError(problem) from None
        raise NoDaemonError(f"llama-watchdog is not running (looked in {self._homes[0]}). {self._how_to_start}")

    def last_reading(self) -> float | None:
        """Its time. A daemon that was killed leaves a snapshot, which is newer than its history."""
        snapshot = read_snapshot(self._folder())
        times = [snapshot.report.time] if snapshot else []
        with suppress(BadInputError), self.connection() as connection:
            times.append(last_tick(connection))
        return max(times, default=0) or None

    def status_if_running(self, patience: float = 10.0) -> Status | None:
        try:
            return self.status(patience)
        except NoDaemonError:
            return None

    def daemons_folder(self) -> Path | None:
        """None unless one is running."""
        with suppress(OSError):
            return next(filter(lock.is_held, self._folders()), None)
        return None

    @contextmanager
    def database(self, create: bool = False) -> Iterator[Database]:
        """Raises BadInputError, also for database and file errors inside the block."""
        folder = self._folder()
        try:
            if create:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            elif not (folder / FILE_NAME).exists():
                raise StoreError("holds no history yet; start llama-watchdog, which records it")
            # A daemon from before an upgrade must not have its tables changed under it.
            with closing(Database(folder, may_migrate=not lock.is_held(folder))) as database:
                yield database
        except BrokenPipeError:
            raise
        except (StoreError, sqlite3.Error, OSError) as error:
            raise BadInputError.at(folder, str(error).removeprefix(f"{folder}/")) from None

    def database_if_any(self, stack: ExitStack) -> Database | None:
        """The database, open for as long as the stack, or None if there is none that can be read."""
        try:
            return stack.enter_context(self.database())
        except BadInputError:
            return None

    @contextmanager
    def connection(self, create: bool = False) -> Iterator[sqlite3.Connection]:
        with self.database(create) as database, database.transaction() as connection:
            yield connection

    def _folders(self) -> list[Path]:
        # A daemon that has moved to a spare folder may hold the lock of its usual folder too.
        return [folder for home in self._homes for folder in (*filter(lock.is_held, spares_in_use(home)), home)]

    def _folder(self) -> Path:
        """The folder of a running daemon, or else a folder that has a database."""
        for is_it in (lock.is_held, lambda folder: (folder / FILE_NAME).exists()):
            for folder in self._folders():
                with suppress(OSError):
                    if is_it(folder):
                        return folder
        return self._homes[0]


def _how_to_start(config: Config) -> str:
    """With the file and the folder that were named, without which a daemon would keep its state elsewhere."""
    usual = {str(path) for path in paths.config_candidates()}
    named = ["--config", str(Path(config.file).absolute())] if config.file and config.file not in usual else []
    named += ["--state-dir", str(config.state_dir)] if "state_dir" in config.origins.flags else []
    daemon, service = shell_line(["llama-watchdog", *named]), shell_line(["watchdogctl", *named, "service", "install"])
    return f"Start it with `{daemon}`, or for good with `{service}`."


def _fresh_snapshot(folder: Path, patience: float) -> Status:
    deadline = time.monotonic() + patience
    while (snapshot := read_snapshot(folder)) is None:
        if has_snapshot(folder) and read_snapshot(folder) is None:  # the first may have come just now
            raise NoDaemonError(
                "llama-watchdog is another release than watchdogctl. Restart it, as `watchdogctl service install` does."
            )
        if time.monotonic() >= deadline or not lock.is_held(folder):
            raise NoDaemonError("llama-watchdog has not reported anything. See its log.")
        time.sleep(0.05)
    age = time.time() - snapshot.report.time
    if age > max(30.0, 5 * snapshot.daemon.interval):
        pid, since = snapshot.daemon.pid, format_value(age, SECONDS)
        raise NoDaemonError(f"llama-watchdog (pid {pid}) has not reported for {since}: it is suspended or stuck.")
    return snapshot
