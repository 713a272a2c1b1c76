import sqlite3

import pytest

from llama_watchdog.config.settings import Settings
from llama_watchdog.daemon.housekeeping import Housekeeping
from llama_watchdog.daemon.troubles import Troubles
from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Event, PastPoint, Request
from llama_watchdog.pipeline.experience import Experience
from llama_watchdog.store.frames import stored_frames
from llama_watchdog.store.history import (
    MOST_UNSAVED_FRAMES,
    MOST_UNSAVED_RECORDS,
    History,
    load_bookmarks,
    load_requests,
)
from llama_watchdog.store.labels import load_label
from llama_watchdog.store.retention import keep_bounded


def allow(database, pages):
    with database.transaction() as connection:
        connection.execute(f"PRAGMA max_page_count = {pages}")


@pytest.mark.parametrize(
    ("each", "kept", "words"),
    [
        (1, 1500, "500 samples had to be dropped. Every request"),
        (15, MOST_UNSAVED_RECORDS * 15 // 16, "3,750 requests and"),
    ],
)
def test_a_full_disk_costs_samples_before_requests_and_says_so(database, each, kept, words):
    troubles = Troubles(None)
    housekeeping = Housekeeping(database, Experience(None), troubles, Settings.model_construct(), "here")
    allow(database, 1)
    for tick in range(MOST_UNSAVED_FRAMES + 500):
        points = [Request("server:a", {"request.depth": tick})] * each + [Event("server:a", {"event.load": 1})]
        frame = Frame(tick, 1, {"server:a": {"model.name": "heron", "server.depth": tick}}, points)
        housekeeping.history.add(frame, (), {"log": {"time": tick, "position": {}}})
    with pytest.raises(sqlite3.OperationalError, match="full"):
        housekeeping.history.save()
    housekeeping.save_history()
    assert housekeeping.note_losses() is None

    allow(database, 2**20)
    housekeeping.save_history()

    with database.transaction() as connection:
        assert [request.model for request in load_requests(connection, 0)] == ["heron"] * kept
        assert load_bookmarks(connection)["log"]["time"] == tick
    assert words in housekeeping.note_losses()
    assert (housekeeping.note_losses(), words in troubles.texts()[0]) == (None, True)


def test_a_bug_in_one_tick_is_told_once_and_ends_nothing(caplog):
    troubles = Troubles(None)
    for _ in range(3):
        with troubles.surviving():
            raise ZeroDivisionError
    assert (len(caplog.records), "(ZeroDivisionError)" in troubles.texts()[0]) == (1, True)


def test_a_request_keeps_its_own_time_model_and_setup_and_comes_back_in_the_frame_that_judged_it(database):
    history, server = History(database), {"server:a": {"model.name": "new", "server.setup": "two"}}
    own, bare = Request("server:a", {"request.depth": 1}, 97.5, "old", setup="one"), Request("server:a", {})
    unseen = PastPoint(100.0, Request("server:a", {"request.depth": 2}, 100.0, "older"), is_new=True)
    history.add(Frame(100.0, 2, server))
    history.add(Frame(102.0, 2, server, [own, bare]), [unseen])
    history.save()
    with database.transaction() as connection:
        stored = [(each.time, each.model, each.setup) for each in load_requests(connection, 0)]
        first, second = stored_frames(connection, 99, [])
    assert stored == [(97.5, "old", "one"), (100.0, "older", "two"), (102.0, "new", "two")]
    assert (first.points, second.points) == ([], [own, Request("server:a", {}, 102.0, "new", setup="two")])


def test_labels_outlast_the_other_samples(database):
    history = History(database)
    history.add(Frame(0.0, 2, {"gpu:GPU-7f": {"gpu.label": "RTX 3090", "gpu.power": 9.0}}))
    history.save()
    labels = []
    for days in (30, 91):
        keep_bounded(database, days * 86400, 2**30)
        with database.transaction() as connection:
            labels.append(load_label(connection, "gpu:GPU-7f"))
    assert labels == ["RTX 3090", "GPU-7f"]
