"""Works out each stored request's figures once, so that SQL can sum them over months."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import suppress

from llama_watchdog.model.account import Account, account_of, marks_of
from llama_watchdog.model.marks import Marks
from llama_watchdog.model.points import FOR_PLOTS, TOKENS_OF, Request
from llama_watchdog.model.sources import Source, sources_of

# The columns that hold the request signal of the same name.
COPIED: tuple[str, ...] = ("alone", "client", "server_label", "depth", "prompt_tokens", "generated_tokens")
COPIED += ("prefill_baseline", "decode_baseline")
RATES = ("prefill_rate", "decode_rate")  # unknown if over too few tokens to plot
IN_PERIOD = "FROM request_figures WHERE time >= ?1 AND time < ?2"
# Of a group of rows; `read_marks` takes the two values.
MARKS = "group_concat(DISTINCT estimated), group_concat(DISTINCT at_least)"
_WORKED_OUT = (*RATES, "estimated", "at_least", "needs_log", "took", *Account._fields)
_COLUMNS = ("request", "time", "subject", "model", "variant", *COPIED, *_WORKED_OUT)
_NEW = "FROM requests WHERE id > (SELECT coalesce(max(request), 0) FROM request_figures)"


def read_marks(estimated: str | None, at_least: str | None) -> Marks:
    first, second = (sorted(set((keys or "").replace(",", " ").split())) for keys in (estimated, at_least))
    return Marks(estimated=first, at_least=second)


def needs_log(request: Request, marks: Marks) -> bool:
    """Whether it has unknown figures, and none from a log."""
    sources = sources_of(request).values()
    return bool(marks.at_least and sources and Source.LOG not in sources)


def lacks_figures(connection: sqlite3.Connection) -> bool:
    return connection.execute(f"SELECT 1 {_NEW} LIMIT 1").fetchone() is not None


def add_figures(connection: sqlite3.Connection) -> None:
    """For the requests that have none yet. A migration that empties the table has them all worked out anew."""
    slots = ", ".join("?" * len(_COLUMNS))
    connection.executemany(f"INSERT INTO request_figures ({', '.join(_COLUMNS)}) VALUES ({slots})", _rows(connection))


def _rows(connection: sqlite3.Connection) -> Iterator[tuple[object, ...]]:
    for *row, signals in connection.execute(f"SELECT id, time, subject, model, variant, signals {_NEW} ORDER BY id"):
        with suppress(ValueError, TypeError, AttributeError):  # one damaged row must not keep the database shut
            yield *row, *_figures(Request(row[2], json.loads(signals)))


def _figures(request: Request) -> list[object]:
    account = account_of(request)
    marks = marks_of(request, account)
    copied = [request.values.get(f"request.{key}") for key in COPIED]
    rates = [request.rate(phase, FOR_PLOTS) for phase in TOKENS_OF]
    marked = [" ".join(marks.estimated) or None, " ".join(marks.at_least) or None, needs_log(request, marks)]
    return [*copied, *rates, *marked, account.total, *account]
