import random
from contextlib import closing

from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Event, Request
from llama_watchdog.store.database import Database
from llama_watchdog.store.history import History
from llama_watchdog.store.retention import RECORDS_KEPT, SAMPLES_KEPT, keep_bounded

PLENTY = 2**40
BEGAN = 900 * 2_000_000


def rows(database, query):
    with database.transaction() as connection:
        return connection.execute(query).fetchall()


def save(database, seconds, step, card):
    history = History(database)
    for second in range(0, int(seconds), step):
        points = [] if second else [Request("server:a", {"request.depth": 9}), Event("server:a", {"event.load": 1})]
        history.add(Frame(BEGAN + second, step, {"gpu:a": card(second)}, points))
        if second % (500 * step) == 0:
            history.save()
    history.save()


def test_a_roll_up_weighs_by_time_and_leaves_out_the_unknown(database):
    save(database, 1800, 10, lambda at: {"gpu.power": 300 if at < 100 else 100} if at < 400 else {"gpu.name": "x"})
    keep_bounded(database, BEGAN + 1900, PLENTY)
    keep_bounded(database, BEGAN + 1900, PLENTY)
    assert rows(database, "SELECT time, low, mean, high, seconds FROM rollups") == [(BEGAN, 100, 150, 300, 400)]


def test_samples_last_two_days_and_the_rest_ninety(database):
    end = BEGAN + SAMPLES_KEPT + 7200
    save(database, end - BEGAN, 300, lambda _: {"gpu.power": 5})

    keep_bounded(database, end, PLENTY)
    ((first_tick, first_sample),) = rows(database, "SELECT (SELECT min(time) FROM ticks), min(time) FROM samples")
    assert BEGAN < first_sample <= first_tick == BEGAN + 7200

    keep_bounded(database, BEGAN + RECORDS_KEPT - 1, PLENTY)
    counts = "SELECT (SELECT count(*) FROM samples), (SELECT count(*) FROM requests), count(*) FROM rollups"
    assert rows(database, counts) == [(0, 1, 200)]

    keep_bounded(database, end + RECORDS_KEPT, PLENTY)
    for table in ("requests", "request_figures", "events", "rollups", "series"):
        assert rows(database, f"SELECT count(*) FROM {table}") == [(0,)]


def test_over_the_cap_the_oldest_samples_go_and_their_roll_ups_stay(database):
    noise, cap = random.Random(1), 2**20
    save(database, 86400, 4, lambda _: {name: noise.random() for name in ("gpu.power", "gpu.fan", "gpu.clock")})
    assert rows(database, "PRAGMA page_count")[0][0] * 4096 > cap

    keep_bounded(database, BEGAN + 86400, cap)
    database.close()
    assert cap / 2 < database.path.stat().st_size <= cap
    with closing(Database(database.path.parent)) as reopened:
        assert rows(reopened, "SELECT min(time), (SELECT max(time) FROM ticks) FROM rollups") == [
            (BEGAN, BEGAN + 86396)
        ]
