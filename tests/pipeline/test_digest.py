import time
from contextlib import closing
from datetime import datetime

import pytest

from llama_watchdog.daemon.housekeeping import Digests
from llama_watchdog.engine.alerts.alert import Alert, State
from llama_watchdog.engine.rules.rule import Finding
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Request
from llama_watchdog.model.subjects import Severity
from llama_watchdog.pipeline.digest import build_digest, digest_lines
from llama_watchdog.store.alerts import save_alerts
from llama_watchdog.store.database import Database
from llama_watchdog.store.history import History
from llama_watchdog.store.outbox import Outbox
from llama_watchdog.store.recharge import charge_stored_requests
from tests.support.daemon import watchdogctl

SUNDAY_NOON = datetime(2026, 1, 4, 12).timestamp()
HOUR = 3600


def record(database, began):
    """Four replies of 400 tokens, of which the middle two run at half speed under heat."""
    history = History(database)
    for minute, rate in enumerate((40, 20, 20, 30)):
        request = {"request.generated_tokens": 400, "request.decode_rate": rate, "request.decode_baseline": 40}
        history.add(Frame(began + 60 * minute, 2, {"server:a": {"model.name": "m"}}, [Request("server:a", request)]))
    history.save()
    findings = [Finding(rule, Severity.WARNING, "gpu:0", "", [], [], {}, server) for rule, server in ALERTS]
    with database.transaction() as connection:
        save_alerts(
            connection, [Alert(each, began + 30, State.RESOLVED, has_fired=True) for each in findings], began + 150
        )
        charge_stored_requests(connection)


ALERTS = [("elsewhere", "server:b"), ("heat", "server:a")]


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path)) as database:
        yield database


def test_time_lost_goes_to_the_alert_that_stood(database, tmp_path):
    record(database, time.time() - HOUR)
    assert watchdogctl("--state-dir", tmp_path, "digest").stdout.splitlines()[1:] == [
        "  m: 4 requests, 1,600 tokens generated; typically decode 25 tok/s.",
        "  Requests took at least 1 min 3 s: 100% generating.",
        "  heat: 1 alert; it cost at least 20 s.",
        "  elsewhere: 1 alert; its cost was not measured.",
    ]


@pytest.mark.parametrize("period", ["daily", "weekly"])
def test_a_digest_is_due_once_after_nine_also_across_a_restart(database, period):
    record(database, SUNDAY_NOON)
    digests, outbox = Digests(database, "box"), Outbox(database, "target")
    assert digests.take(period, SUNDAY_NOON + 20 * HOUR) is None

    message = digests.take(period, SUNDAY_NOON + 25 * HOUR)
    assert "it cost at least 20 s" in message.body
    outbox.add(message, SUNDAY_NOON + 25 * HOUR)
    with outbox.saving(), database.transaction() as connection:
        outbox.write(connection)
    assert [each.take(period, SUNDAY_NOON + 26 * HOUR) for each in (digests, Digests(database, "box"))] == [None, None]


def test_energy_in_all_while_idle_for_each_thousand_tokens_and_as_money(database):
    began, history = time.time() - HOUR, History(database)
    for tick in range(601):  # five minutes at 360 W, and fifteen at 24 W
        power = {"gpu.power": 360, "gpu.idle_power": 0} if tick < 150 else {"gpu.power": 24, "gpu.idle_power": 24}
        requests = [Request("server:a", {"request.generated_tokens": 10_000})] * (tick == 150)
        history.add(Frame(began + 2 * tick, 2, {"gpu:0": power}, requests))
    history.save()
    with database.transaction() as connection:
        digest = build_digest(connection, began - 60, time.time(), 1000)
    assert (digest.energy, digest.idle_energy) == pytest.approx((36 * HOUR, 6 * HOUR), rel=0.001)
    assert digest_lines(digest)[-1] == (
        "The GPUs drew 36 Wh, which costs 36.00: 6 Wh while idle, and at work 3 Wh for each thousand tokens."
    )
