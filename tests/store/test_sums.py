"""What SQL sums is what Python gets from the requests, one by one."""

import json
import math
import random
from collections import defaultdict
from contextlib import closing
from statistics import median

import pytest

from llama_watchdog.derive.losses import KINDS, losses_of
from llama_watchdog.engine.alerts.alert import Alert, State
from llama_watchdog.engine.blame import blame
from llama_watchdog.engine.rules.rule import Finding
from llama_watchdog.model.account import account_of, summed
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Request, Variant
from llama_watchdog.model.subjects import Severity
from llama_watchdog.pipeline.requests import speeds_by_depth, stored_speeds_by_depth
from llama_watchdog.store.alerts import load_claims, save_alerts
from llama_watchdog.store.charges import load_costs, load_costs_by_rule
from llama_watchdog.store.database import Database
from llama_watchdog.store.history import History, load_request, load_requests
from llama_watchdog.store.lookup import Period, count_requests, slowest_id
from llama_watchdog.store.recharge import charge_stored_requests
from llama_watchdog.store.sums import load_account, load_work
from tests.pipeline.test_costs import AMOUNTS

SERVERS = ("server:a", "server:b")


@pytest.fixture(params=range(3))
def stored(request, database):
    chance, history = random.Random(request.param), History(database)
    for time in range(100, 60_000, 100):
        values = {f"request.{key}": chance.uniform(1, 600) for key in AMOUNTS.split() if chance.random() < 0.7}
        values |= chance.choice([{}, {"request.depth": chance.choice([1024, 1025, 9000, 200_000])}])
        values |= chance.choice([{}, {"request.alone": chance.random() < 0.5}])
        values |= chance.choice([{}] * 50 + [{"request.estimated": "decode_rate"}, {"request.after_gap": True}])
        subject, variant = chance.choice(SERVERS), chance.choice([None, Variant(f"b{time // 25_000}", None, ())])
        history.add(Frame(time, 1, {subject: {"model.name": subject}}, [Request(subject, values, variant=variant)]))
    history.save()
    with database.transaction() as connection:
        yield connection, list(load_requests(connection, 5000)), chance


def test_the_account_the_work_and_the_slowest(stored):
    connection, requests, _ = stored
    account, marks = load_account(connection, 5000, math.inf)
    true_account, true_marks = summed(requests)
    assert (account, marks) == (pytest.approx(true_account), true_marks)
    assert load_request(connection, slowest_id(connection, 5000)) == max(requests, key=lambda it: account_of(it).total)
    for work in load_work(connection, 5000, math.inf):
        its_own = [each for each in requests if each.model == work.model]
        assert work.requests == len(its_own)
        assert work.prefill_rate == median(filter(None, (each.rate("prefill") for each in its_own)))


def test_the_speeds_by_depth(stored):
    connection, requests, _ = stored
    assert stored_speeds_by_depth(connection, 5000) == speeds_by_depth((each.model, each) for each in requests)


def test_the_time_that_each_alert_cost(stored):
    connection, _, chance = stored
    for number in range(12):
        costs = [*chance.sample(KINDS, 4), chance.choice(["prefill", "decode"])]
        finding = Finding(f"r{number}", Severity.WARNING, chance.choice([*SERVERS, "host"]), "", [], [], costs=costs)
        alert = Alert(finding, chance.randrange(0, 50_000, 100), State.RESOLVED, has_fired=True)
        save_alerts(connection, [alert], alert.since + 9000)
    charge_stored_requests(connection)
    claims, expected = load_claims(connection, 0), defaultdict(float)
    for request in load_requests(connection, 0):
        for charge in blame(losses_of(request), claims, {}):
            expected[charge.alert] += charge.cost.time_lost or 0
    expected = {alert: seconds for alert, seconds in expected.items() if seconds}
    assert len(expected) > 5
    assert {alert: cost.time_lost for alert, cost in load_costs(connection, expected).items()} == pytest.approx(
        expected
    )
    by_rule = {rule: cost.time_lost for rule, cost in load_costs_by_rule(connection, 0, 1e9).items() if cost.time_lost}
    assert by_rule == pytest.approx({(alert[0], ""): seconds for alert, seconds in expected.items()})


def test_requests_without_figures_get_them_and_a_damaged_one_is_passed_over(database, tmp_path):
    with database.transaction() as connection:
        rows = [("{",), ('{"request.duration": "x"}',), (json.dumps({"request.duration": 3}),)]
        connection.executemany("INSERT INTO requests (time, subject, signals) VALUES (1, 'server:a', ?)", rows)
    with closing(Database(tmp_path)) as again, again.transaction() as connection:
        assert (count_requests(connection, Period(0)), load_account(connection, 0, 2)[0].total) == (1, 3)
