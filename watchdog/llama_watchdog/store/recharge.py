"""Works out the charges of a history from before they were kept."""

import json
import sqlite3
from contextlib import suppress

from llama_watchdog.derive.losses import losses_of
from llama_watchdog.engine.blame import blame
from llama_watchdog.model.charge import LONGEST_LEAD_UP
from llama_watchdog.model.points import Request
from llama_watchdog.store.alerts import load_claims
from llama_watchdog.store.charges import save_charges


def charge_stored_requests(connection: sqlite3.Connection) -> None:
    claims = load_claims(connection, 0)
    for id_, time, subject, signals in connection.execute("SELECT id, time, subject, signals FROM requests"):
        bare = Request(subject, {}, time)
        if near := [claim for claim in claims if claim.covers(bare, LONGEST_LEAD_UP)]:
            with suppress(ValueError, TypeError, AttributeError):  # one damaged row must not keep the database shut
                losses = losses_of(Request(subject, json.loads(signals), time))
                save_charges(connection, time, id_, blame(losses, near, {}))
