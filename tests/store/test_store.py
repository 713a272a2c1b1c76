from llama_watchdog.model.observation import Frame
from llama_watchdog.store.alerts import load_active_alerts, save_alerts
from llama_watchdog.store.history import History
from tests.support.rules import Clockwork, own_rules


def rows(database, query):
    with database.transaction() as connection:
        return connection.execute(query).fetchall()


def save(database, *frames):
    history = History(database)
    for time, value in frames:
        history.add(Frame(time, 1, {"gpu:a": {} if value is None else {"gpu.power": value}}))
    history.save()


def test_samples_are_kept_as_changes_with_null_for_unknown(database):
    save(database, (1, 5), (2, 5), (3, 6), (4, None), (5, None), (6, 6))
    save(database, (100, None))  # after a restart

    assert rows(database, "SELECT time, value FROM samples") == [(1, 5), (3, 6), (4, None), (6, 6), (100, None)]
    assert rows(database, "SELECT count(*) FROM ticks") == [(7,)]


def test_a_restored_alert_is_not_sent_again_and_keeps_its_timers_and_witnesses(database, tmp_path):
    rules = own_rules(tmp_path, "rules: [{id: r, when: 'default(gpu.fan, 0) > 50%', clear_for: 10s, title: t, fix: x}]")
    before = Clockwork(rules).run(1, {"gpu.fan": 1}).run(7, {"gpu.fan": 0})
    with database.transaction() as connection:
        save_alerts(connection, before.engine.alerts, 8)
        after = Clockwork(rules, alerts=load_active_alerts(connection))

    assert after.run(60, {"gpu.fan": None}).sent == []
    assert after.run(4, {"gpu.fan": 0}).sent == ["r resolved"]
    with database.transaction() as connection:
        save_alerts(connection, after.over, 99)
    assert rows(database, "SELECT state, since, ended FROM alerts") == [("resolved", 1, 99)]


def test_neither_a_restart_nor_a_reload_empties_a_window_into_a_cure(database, tmp_path):
    text = "rules: [{id: r, when: 'count(request.decode_rate < 5, 3 requests) == 3', title: t, fix: FIX}]"
    rules, busy, slow = own_rules(tmp_path, text), {"server.busy": True}, {"request.decode_rate": 1}
    before = Clockwork(rules).run(1, busy, [slow] * 3)
    with database.transaction() as connection:
        save_alerts(connection, before.engine.alerts, 1)
        after = Clockwork(rules, alerts=load_active_alerts(connection)).run(1, busy, [slow])

    after.engine.set_rules(own_rules(tmp_path, text.replace("FIX", "another")))
    assert after.run(1, busy, [slow]).sent == []
    assert after.run(1, busy, [{"request.decode_rate": 50}]).sent == ["r resolved"]
