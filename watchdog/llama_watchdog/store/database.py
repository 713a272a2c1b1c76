"""Opens the SQLite database, brings its schema up to date, and sets it aside if it is damaged."""

import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

from llama_watchdog.store.figures import add_figures, lacks_figures
from llama_watchdog.store.lock import identity
from llama_watchdog.store.migrations import STEPS, VERSION

FILE_NAME = "watchdog.db"

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_UNWRITABLE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
_JOURNAL = ("-wal", "-shm")
_MOST_JOURNAL = 4 * 2**20


class StoreError(Exception):
    """The state cannot be used. Its text is for the user."""


class UnwritableError(StoreError):
    pass


class _DamagedError(StoreError):
    pass


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


class Database:
    """One connection, which the daemon's threads take in turn."""

    def __init__(self, state_dir: Path, is_owner: bool = False, may_migrate: bool = True) -> None:
        """Only the owner, which is the daemon, checks the file for damage and replaces a damaged file."""
        self.path = state_dir / FILE_NAME
        self.set_aside: Path | None = None
        self._is_owner, self._may_migrate = is_owner, may_migrate
        self._lock = threading.Lock()
        try:
            self._open()
        except _DamagedError:
            if not is_owner:
                raise
            self._replace()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._connection.execute("BEGIN")
                with self._connection:
                    yield self._connection
            except sqlite3.DatabaseError as error:
                if self._is_owner and _code(error) in _DAMAGED:
                    with suppress(StoreError):
                        self._replace()
                raise

    @property
    def is_in_place(self) -> bool:
        """False once one of its files has been deleted or replaced, after which no other program sees its writes."""
        return self._identities() == self._opened

    def put_back(self) -> None:
        """The open connection still reads the deleted files, so nothing is lost. Raises sqlite3.Error and OSError."""
        draft = self.path.with_name(f"{FILE_NAME}.new")
        with self._lock:
            draft.unlink(missing_ok=True)
            draft.touch(0o600)
            with closing(sqlite3.connect(draft)) as copy:
                self._connection.backup(copy)
            if identity(self.path) not in (None, self._opened[0]):  # somebody else's, made meanwhile
                self._set_aside("replaced")
            self._connection.close()
            self._remove_journal()
            draft.replace(self.path)
            self._open()

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _open(self) -> None:
        try:
            if not self.path.exists():  # closing a descriptor drops the locks that SQLite holds in this process
                os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))
            self._connection = sqlite3.connect(self.path, timeout=2, isolation_level=None, check_same_thread=False)
            self._prepare()
            self._opened = self._identities()
        except OSError as error:
            raise UnwritableError(f"{self.path}: cannot be opened: {error.strerror}") from None
        except sqlite3.Error as error:
            code = _code(error)
            kind = _DamagedError if code in _DAMAGED else UnwritableError if code in _UNWRITABLE else StoreError
            raise kind(f"{self.path}: cannot be opened: {error}") from None

    def _prepare(self) -> None:
        connection = self._connection
        version = _version(connection)
        if refusal := self._refusal(version):
            connection.close()
            raise StoreError(f"{self.path}: {refusal}")
        if self._is_owner and connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise _DamagedError(f"{self.path}: is damaged")
        if version == 0:
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection.execute("PRAGMA journal_mode = WAL")
        # With NORMAL, a power cut may undo the last transactions, but never half of one. A lost alert fires again.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute(f"PRAGMA journal_size_limit = {_MOST_JOURNAL}")
        while step := STEPS.get(_version(connection)):
            step(connection)
        if lacks_figures(connection):
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                add_figures(connection)
        if self._is_owner:
            connection.execute(f"PRAGMA user_version = {VERSION}")  # a read-only file shows only on a write

    def _refusal(self, version: int) -> str | None:
        if version == VERSION:
            return None
        if version > VERSION:
            return f"written by a newer llama-watchdog (schema {version}); upgrade to open it"
        if version not in STEPS:
            return f"written between two releases (schema {version}); move it away to begin a new history"
        return None if self._may_migrate else "in use by an older llama-watchdog; restart that to upgrade it"

    def _replace(self) -> None:
        """The damaged file is kept, with its journal: `sqlite3 .recover` can read most of such a file."""
        try:
            self.set_aside = self._set_aside("damaged")
        except OSError as error:
            raise UnwritableError(f"{self.path}: is damaged, and cannot be set aside: {error.strerror}") from None
        self._open()

    def _set_aside(self, why: str) -> Path:
        names = (f"{FILE_NAME}.{why}-{time.strftime('%Y%m%d')}-{number}" for number in count(1))
        aside = next(path for path in map(self.path.with_name, names) if not path.exists())
        # Closing would merge the journal into the file, or delete it, so it is copied first.
        with suppress(FileNotFoundError):
            shutil.copy(f"{self.path}-wal", f"{aside}-wal")
        self._connection.close()
        self.path.rename(aside)
        self._remove_journal()
        return aside

    def _remove_journal(self) -> None:
        for suffix in _JOURNAL:
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)

    def _identities(self) -> list[tuple[int, int] | None]:
        return [identity(Path(f"{self.path}{suffix}")) for suffix in ("", *_JOURNAL)]
