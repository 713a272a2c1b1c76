"""What is said once, and what is said again."""

from contextlib import closing

import pytest

from llama_watchdog.engine.alerts.repeats import Repeats, take_reminders
from llama_watchdog.store.alerts import load_ended_alerts, save_alerts
from llama_watchdog.store.database import Database
from tests.support.rules import Clockwork, own_rules

RULES = """
rules:
  - {id: flag, when: config.ubatch < 9, expire_after: 1m, explains: slow, title: t, fix: x}
  - {id: slow, when: server.decode_rate < 5, title: t, fix: x}
  - {id: crash, severity: critical, when: "count(event.crash, 1m) > 0", title: t, fix: x}
"""
BAD, GOOD = {"config.ubatch": 8, "model.name": "m"}, {"config.ubatch": 512, "model.name": "m"}


@pytest.fixture
def clock(tmp_path):
    return Clockwork(own_rules(tmp_path, RULES))


def test_a_flapping_alert_is_left_standing_until_it_stays_away_and_its_symptom_is_never_said(clock):
    for _ in range(20):
        clock.run(60, BAD | {"server.decode_rate": 1}).run(60, GOOD | {"server.decode_rate": 50})
    assert clock.sent == ["flag", "flag resolved", "flag"]
    assert len(clock.run(530, GOOD).sent) == 3
    assert clock.run(20, GOOD).sent == ["flag", "flag resolved"] * 2


def test_each_relapse_is_said_at_once_and_must_stay_away_for_longer(clock):
    assert clock.run(5, BAD).run(5, GOOD).run(1, BAD).sent == ["flag", "flag resolved", "flag"]
    assert clock.run(610, GOOD).run(1, BAD).sent == ["flag", "flag resolved"] * 2 + ["flag"]
    assert len(clock.run(1190, GOOD).sent) == 5
    assert len(clock.run(20, GOOD).sent) == 6


def test_a_relapse_that_the_owner_mends_is_resolved_at_once(clock):
    old, new = {"server.setup": "old"}, {"server.setup": "new"}
    clock.run(5, BAD | old).run(5, GOOD | old).run(5, BAD | old)
    assert clock.run(1, GOOD | new).sent == ["flag", "flag resolved"] * 2


@pytest.mark.parametrize(("away", "after_the_restart"), [(100, ["flag resolved"]), (700, [])])
def test_an_end_that_is_not_yet_told_outlives_the_daemon(clock, tmp_path, away, after_the_restart):
    clock.run(5, BAD).run(5, GOOD).run(5, BAD).run(1, GOOD)
    with closing(Database(tmp_path)) as database, database.transaction() as connection:
        save_alerts(connection, clock.over[-1:], clock.time)
        clock.run(away, GOOD)
        clock.repeats, clock.sent = Repeats(load_ended_alerts(connection, 0), clock.time), []
    assert clock.run(700, GOOD).sent == after_the_restart


def test_setups_that_take_turns_are_not_told_each_time(clock):
    for _ in range(10):
        clock.run(5, BAD | {"server.setup": "large"}).run(5, GOOD | {"server.setup": "small"})
    assert clock.sent == ["flag", "flag resolved", "flag"]


def test_an_end_that_is_not_yet_told_is_dropped_if_the_alert_is_back_after_a_restart(clock, tmp_path):
    clock.run(5, BAD).run(5, GOOD).run(5, BAD).run(1, GOOD)
    with closing(Database(tmp_path)) as database, database.transaction() as connection:
        save_alerts(connection, clock.over[-1:], clock.time)
        clock.run(5, BAD)
        clock.repeats = Repeats(load_ended_alerts(connection, 0), clock.time)
    assert clock.run(700, BAD).sent == ["flag", "flag resolved", "flag"]


def test_an_alert_ends_without_a_word_when_its_model_is_replaced(clock):
    clock.run(5, BAD | {"server.started": 1}).run(5, GOOD | {"server.started": 2, "model.name": "other"})
    assert (clock.sent, clock.firing) == (["flag"], [])
    clock.run(5, BAD | {"server.started": 3, "model.size": 8e9}).run(5, GOOD | {"server.started": 4, "model.size": 4e9})
    assert "flag resolved" not in clock.sent
    clock.run(5, BAD | {"server.started": 5}).run(5, GOOD | {"server.started": 6})
    assert clock.sent[-1] == "flag resolved"


def test_one_that_was_away_for_long_is_news(clock):
    assert clock.run(5, BAD).run(3700, GOOD).run(1, BAD).sent == ["flag", "flag resolved", "flag"]


def test_the_same_setting_at_each_restart_is_said_once_also_across_the_daemons_own(clock, tmp_path):
    clock.run(5, BAD).run(100)
    with closing(Database(tmp_path)) as database, database.transaction() as connection:
        save_alerts(connection, clock.over, clock.time)
        clock.repeats = Repeats(load_ended_alerts(connection, 0))
    clock.time += 86400
    assert clock.run(5, BAD).run(100).run(5, BAD).run(1, GOOD).sent == ["flag", "flag resolved"]


def test_another_model_with_that_setting_is_news(clock):
    assert clock.run(5, BAD).run(100).run(5, BAD | {"model.name": "other"}).sent == ["flag", "flag"]


def test_crashes_in_a_row_are_one_message_and_a_later_one_another(clock):
    for _ in range(5):
        clock.run(300, GOOD, [{"event.crash": "Aborted"}])
    assert clock.sent == ["crash"]
    clock.time += 7200
    assert clock.run(1, GOOD, [{"event.crash": "Aborted"}]).sent == ["crash", "crash"]


def test_only_a_cause_that_is_seen_to_stand_is_recalled(clock):
    def reminders(every):
        return [alert.rule for alert in take_reminders(clock.engine.alerts, every)]

    clock.run(100, BAD | {"server.decode_rate": 1})
    assert (reminders(None), reminders(200), reminders(90), reminders(90)) == ([], [], ["flag"], [])
    clock.run(50)
    assert reminders(10) == []
