"""Tells when a digest is due, and words it."""

from datetime import datetime, timedelta

from llama_watchdog.pipeline.digest import build_digest, digest_lines
from llama_watchdog.store.database import Database
from llama_watchdog.store.outbox import Message, last_created

_TOPIC = "digest"
_HOUR = 9
_DAYS = {"daily": 1, "weekly": 7}


class Digests:
    def __init__(self, database: Database, host: str) -> None:
        self._database, self._host = database, host
        self._done_at: float | None = None

    def take(self, period: str, now: float) -> Message | None:
        """That of the last whole period, once, also if the machine was off when it ended. None if nothing happened."""
        local = datetime.fromtimestamp(now) - timedelta(hours=_HOUR)
        day = local - timedelta(days=local.weekday() if period == "weekly" else 0)
        end = day.replace(hour=_HOUR, minute=0, second=0, microsecond=0)
        with self._database.transaction() as connection:
            if (self._done_at or last_created(connection, _TOPIC) or 0) >= end.timestamp():
                return None
            digest = build_digest(connection, (end - timedelta(days=_DAYS[period])).timestamp(), end.timestamp())
        self._done_at = now
        title = f"The last {'day' if period == 'daily' else 'week'} of llama-server on {self._host}"
        return Message(_TOPIC, "info", False, title, "\n".join(lines)) if (lines := digest_lines(digest)) else None
