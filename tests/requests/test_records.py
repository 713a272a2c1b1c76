"""Requests of a log: their arrival, their waits, and what was true of their server."""

import random
from dataclasses import replace

import pytest

from llama_watchdog.model.evidence import Framing, LogRecord
from llama_watchdog.requests import matching
from tests.support.evidence import figures, idle, joined, record, slots, stream, tick, together, whole, writing

WAITS = ("duration", "first_token_time", "queue_time")


@pytest.mark.parametrize("window", [None, (0, 9)], ids=["timestamps", "none"])
def test_a_queue_adds_up_to_each_clients_stopwatch(window):
    ends = (2.5, 4.0, 5.5)
    news = [whole(1 + number / 10, end) for number, end in enumerate(ends)]
    news += [record(end, task=number, window=window) for number, end in enumerate(ends)]
    found = joined(tick(9, *news, server={"config.slots": 1.0}))
    assert figures(found, "time", *WAITS) == [(2.5, 1.5, 0.5, 0), (4, 2.9, 1.9, 1.4), (5.5, 4.3, 3.3, 2.8)]


def test_requests_that_end_together_get_their_own_arrivals():
    exchanges = [whole(start, 9 + 0.001 * late) for start, late in ((1, 2), (3, 0), (5, 1))]
    records = [record(9, task=task, alone=False, prompt_tokens=task) for task in (30, 10, 20)]
    found = joined(tick(10, *exchanges, *records))
    assert sorted(figures(found, "prompt_tokens", "duration")) == [(10, 8), (20, 6), (30, 4)]


def test_a_short_request_that_no_look_saw_does_not_take_the_next_ones_exchange():
    short, long = record(1.2, 0.05, 0.05, 1, (0, 9)), record(7, 2, 3, 2, (0, 9))
    assert sorted(figures(joined(tick(9, whole(2, 7), short, long)), "duration")) == [(0.1,), (5,)]


def test_a_duration_is_unknown_where_it_may_leave_out_a_wait():
    found = joined(tick(9, record(2.5), record(4.0), record(8, alone=False)))
    assert figures(found, "duration", "decode_time") == [(1.5, 1), (None, 1), (None, 1)]


def test_the_time_behind_another_clients_prompt_is_a_wait_though_a_slot_was_free():
    other = stream(0.5, 5.1, 300, 50, size=20_000, is_over=False)
    (turn,) = joined(tick(7, other, whole(1, 6.8), record(6.8, 0.2, 1.5, alone=False)), is_last=False)
    assert turn["queue_time"] == pytest.approx(4.1)
    assert turn["account"]["other"] == pytest.approx(0, abs=0.01)


def test_a_small_prompt_that_shared_a_batch_with_a_large_one_waited_for_that():
    other = stream(0.5, 5.3, 300, 50, size=20_000, is_over=False)
    found = joined(tick(7, other, whole(1, 6.8), record(6.8, 4.2, 1.5, alone=False)), is_last=False)
    assert figures(found, "queue_time") == [("~4.3",)]


def test_the_slots_and_the_connection_add_no_second_request_to_a_record():
    running = tick(2, slots(0, idle()), slots(2, writing(7, 20)), log_read_at=2)
    logged = tick(4, whole(1, 2.5), record(2.5, task=7), record(3.9, 0.1, 0.1, task=60), log_read_at=4)
    assert (
        len(
            joined(
                running, logged, tick(6, slots(5, idle(60, 5)), log_read_at=6), tick(8, log_read_at=8), is_last=False
            )
        )
        == 2
    )


def test_a_log_that_falls_silent_loses_nothing_and_its_late_line_adds_nothing():
    ticks = [tick(4, stream(1, 1.5, 51, 50), log_read_at=4), tick(10, record(2.5), log_read_at=10)]
    assert figures(joined(*ticks), "generated_tokens") == [("~51",)]


def test_a_request_keeps_its_model_and_names_when_another_takes_its_port():
    old = {
        "model.name": "old.gguf",
        "server.setup": "1",
        "server.gpus": "0",
        "server.build": "b1",
        "server.local": True,
    }
    first = tick(2, server=old)
    first.values["gpu:0"] = {"gpu.name": "NVIDIA GeForce RTX 3090"}
    swapped = together(tick(4, started=3.5, server={"model.name": "new"}), tick(4, record(2.5), is_gone=True))
    found = joined(first, swapped)
    assert figures(found, "time", "model", "server_label", "gpu_label") == [(2.5, "old.gguf", "old", "RTX 3090")]


RUNNER = Framing(preamble=2, lead=0, closing=1, always_streams=True)


def answered(duration, window=(0, 20), outcome="finished"):
    values = {"request.kind": "completion", "request.outcome": outcome, "request.duration": duration}
    return LogRecord(values, window[0], window[1] - 1e-6, window[1], is_fronts=True, is_shared=True)


def behind_a_front(at_the_front, **models):
    front = tick(20, *at_the_front, subject="server:front", server={"server.router": True})
    del front.values["server:front"]["model.name"]
    more = {"front": "server:front", "framing": RUNNER, "is_new": True}
    each = (
        tick(20, *news, subject=f"server:{name}", server={"model.name": name}, **more) for name, news in models.items()
    )
    return joined(together(front, *each))


def passed_on(start, first, tokens=101):
    return stream(start, first, tokens, 100, lead=0, closing=1)


def test_a_fronts_line_goes_to_the_model_that_served_it_with_the_waits_before():
    """The second waits 2 s for the first to end, and then 3 s for its own model to load."""
    found = behind_a_front([answered(4.0), answered(7.0)], a=[passed_on(3, 4)], b=[passed_on(8, 9)])
    assert figures(found, "model", "duration", "load_time", "queue_time", "first_token_time", "decode_rate") == [
        ("a", 4, 2, 0, 3, "~100"),
        ("b", 7, 3, 2, 6, "~100"),
    ]


@pytest.mark.parametrize("at_the_front", [[], [whole(-110, 16.9)]], ids=["alone", "with its connection"])
def test_a_fronts_line_of_over_a_minute_has_lost_its_fraction_and_is_matched_all_the_same(at_the_front):
    found = behind_a_front([answered(126.0), *at_the_front], a=[passed_on(-110, 15.9)])
    assert figures(found, "first_token_time") == [(125.9,)]


def test_without_a_log_the_fronts_connection_shows_the_wait():
    found = behind_a_front([whole(1, 5), whole(1.5, 7)], a=[passed_on(3, 4), passed_on(5.05, 6)])
    assert figures(found, "duration", "load_time", "queue_time") == [(4, 2, 0), (5.5, 1.5, 2)]


@pytest.mark.parametrize("lines", [[], [answered(2.02), answered(2.62), answered(2.02)]], ids=["no log", "a log"])
def test_a_reply_that_stood_still_before_its_end_did_not_wait_for_the_one_before(lines):
    """One client. The second reply's last event came with the third request, and was taken for a health check's."""
    stalled = stream(3.05, 4.05, 101, 100, lead=0, closing=0)
    clients = [whole(0.98, 3), whole(3.03, 5.65), whole(5.68, 7.7)]
    found = behind_a_front([*lines, *clients], a=[passed_on(1, 2), stalled, passed_on(5.7, 6.7)])
    assert figures(found, "time", "duration", "queue_time", "generated_tokens") == [
        (3, 2.02, 0, "~101"),
        (5.65, 2.62, 0, "~101"),
        (7.7, 2.02, 0, "~101"),
    ]


def test_a_call_that_only_loads_a_model_is_no_request_and_neither_is_a_download():
    assert behind_a_front([answered(3.0), whole(1, 4, reply=250), stream(5, 6, 300, 50)], a=[]) == []


def test_a_client_that_left_has_cancelled_though_the_front_logs_success():
    outer = replace(whole(2.9, 5), is_cut=True)
    assert figures(behind_a_front([answered(2.1), outer], a=[passed_on(3, 4)]), "outcome") == [("cancelled",)]


@pytest.mark.parametrize("has_timestamps", [True, False])
def test_the_work_of_pairing_grows_no_faster_than_the_requests(monkeypatch, has_timestamps):
    tried, may_be = [], matching._may_be
    monkeypatch.setattr(matching, "_may_be", lambda *pair: tried.append(1) or may_be(*pair))

    def work(count):
        dice, news = random.Random(0), []
        for task in range(count):
            end = 1 + 2 * task / count
            news += [record(end, 0.01, 0.02, task, None if has_timestamps else (0, 4), alone=False)]
            news += [whole(end - 0.03 - dice.uniform(0, 0.002), end)] * (dice.random() < 0.9)
        tried.clear()
        assert len(joined(tick(4, *news))) == count
        return len(tried)

    assert work(4000) < 1.5 * 4 * work(1000)


def test_a_record_finds_its_exchange_behind_many_that_are_no_requests():
    pages = [whole(1 + number / 1000, 1.001 + number / 1000, 400) for number in range(300)]
    assert figures(joined(tick(9, *pages, whole(5, 8), record(8))), "duration") == [(3,)]
