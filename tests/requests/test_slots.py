"""Requests of a server with no log: from /slots, /metrics and connections."""

import random

import pytest

from llama_watchdog.model.evidence import Exchange
from tests.support.evidence import counters, figures, idle, joined, reading, slots, stream, tick, whole, writing

SPEEDS = ("prefill_rate", "decode_rate")


def polled(*polls):
    """Each poll is its slots and its counters' figures, a second after the one before."""
    ticks = []
    for time, (shown, *totals) in enumerate(polls):
        ticks.append(tick(time + 0.1, shown and slots(time, *shown), *(counters(time + 0.01, *totals),) * bool(totals)))
    return joined(*ticks)


START = ([idle()], (0, 0))


def test_a_request_between_two_polls_has_the_counters_figures_and_may_not_be_the_only_one():
    found = polled(START, ([idle(1, 50)], (400, 2), (50, 5)))
    assert figures(found, "prompt_tokens", "generated_tokens", *SPEEDS, "after_gap") == [(400, 50, 200, 10, True)]


def test_what_happened_before_the_first_poll_is_not_reported():
    assert polled(*[([idle(1, 50)], (400, 2), (50, 5))] * 2) == []


def test_counters_that_run_ahead_of_the_slots_wait_for_them():
    polls = [([reading(1)], (400, 2), (0, 0), 1), ([writing(1, 49)], (400, 2), (50, 5))]
    assert figures(polled(START, *polls, ([idle(1, 50)], (400, 2), (50, 5))), *SPEEDS) == [(200, 10)]


def test_back_to_back_requests_on_one_slot():
    found = polled(
        START,
        ([writing(1, 10)], (400, 2), (0, 0), 1),
        ([reading(60, stale=50)], (400, 2), (50, 5), 1),
        ([writing(60, 5, remaining=15)], (500, 3), (50, 5), 1),
        ([writing(90, 3)], (800, 4), (70, 6), 1),
        ([idle(90, 30)], (800, 4), (100, 7)),
    )
    assert figures(found, "generated_tokens", *SPEEDS) == [(50, 200, 10), (None, None, None), (30, 300, 30)]


def test_a_request_that_nobody_saw_spoils_the_counters():
    assert figures(polled(START, ([idle(9, 20)], (500, 3), (70, 6))), "generated_tokens", *SPEEDS) == [(20, None, None)]


def test_two_that_end_together_share_no_counter():
    running = [([writing(1, count), writing(2, count * 2, slot=1)], (800, 4), (0, 0), 2) for count in (10, 20)]
    found = polled(([idle(), idle(slot=1)], (0, 0)), *running, ([idle(1, 30), idle(2, 50, slot=1)], (800, 4), (80, 9)))
    assert figures(found, "generated_tokens", "prompt_tokens", "alone") == [(30, None, False), (50, None, False)]


def test_a_cancelled_requests_leftovers_mislead_nothing():
    found = polled(
        START,
        ([idle(1, 20)._replace(has_next_token=True)], (400, 2)),
        ([writing(30, 20)], (400, 2), (0, 0), 1),  # it still reads its prompt
        ([idle(30, 40)], (700, 3), (40, 2)),
    )
    assert figures(found, "outcome", *SPEEDS) == [("cancelled", None, None), ("finished", 300, 20)]


def test_a_rate_that_rounding_would_spoil_is_unknown():
    assert figures(polled(START, ([idle(1, 1)], (6, 0.004), (1, 0))), *SPEEDS) == [(None, None)]
    worn = ([idle()], (5e6, 20000), (1000, 20000))
    assert figures(polled(worn, ([idle(1, 10)], (5e6 + 20, 20000.1), (1010, 20000.2))), *SPEEDS) == [(None, None)]


def test_counters_alone_give_figures_only_to_a_request_that_was_surely_the_only_one():
    one = [(None, (0, 0)), (None, (400, 2), (0, 0), 1)]
    assert figures(polled(*one, (None, (400, 2), (50, 5))), "generated_tokens", *SPEEDS) == [(50, 200, 10)]
    assert figures(polled(*one, (None, (500, 3), (70, 6))), "generated_tokens", *SPEEDS) == [(None, None, None)]


def newest_slot(task, decoded, prompt=700):
    return writing(task, decoded, depth=prompt + 300 + decoded, processed=prompt, cached=300)


def test_the_newest_builds_give_the_prompt_and_the_depth():
    polls = [([idle()],), ([newest_slot(1, 20)],), ([newest_slot(1, 70)],), ([idle(1, depth=1099)],)]
    assert figures(polled(*polls), "prompt_tokens", "cached_tokens", "generated_tokens", "depth") == [
        (700, 300, 100, 1099)
    ]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("has_connections", [False, True])
def test_replies_that_follow_each_other_on_the_newest_builds_are_right_or_unknown(seed, has_connections):
    """Each request empties the idle slots, so no depth is final. All write 50 tok/s."""
    dice, replies, now = random.Random(seed), [], 1.0
    for task in range(1, 9):
        first, tokens = now + dice.uniform(0.1, 1.5), dice.randint(30, 300)
        replies.append((task, now, first, tokens, now := first + (tokens - 1) / 50))

    def sample(time):
        shown = [idle(slot=number, depth=0) for number in range(2)]
        for task, _, first, tokens, end in (each for each in replies if each[1] <= time):
            at_work = newest_slot(task, 1 + int((time - first) * 50)) if time >= first else reading(task, depth=9)
            rest = idle(task, depth=999 + tokens if task == 8 else 0)
            shown[task % 2] = (at_work if time < end else rest)._replace(id=task % 2)
        return slots(time, *shown)

    step = 0.15 if has_connections else 2.0
    ticks = []
    for time in (step * number for number in range(int(now / step) + 3)):
        seen = [whole(start, end) for _, start, _, _, end in replies if time - step < end <= time and has_connections]
        seen += [
            Exchange(-task, start, 2000) for task, start, *_, end in replies if start <= time < end and has_connections
        ]
        ticks.append(tick(time, sample(time), *seen, sees_connections=has_connections))
    found = joined(*ticks)

    assert len(found) == 8 or not has_connections
    rates = [each["decode_rate"] for each in found if each["decode_rate"] is not None]
    assert rates == [pytest.approx(50, rel=0.1)] * len(rates)
    assert len(rates) >= (7 if has_connections else 1)
    for request in (each for each in found if each["generated_tokens"] is not None):
        true = min(replies, key=lambda reply: abs(reply[4] - request["time"]))[3]
        allowed = 0.25 * true if "generated_tokens" in request["estimated"] else 0
        assert request["generated_tokens"] == pytest.approx(true, abs=allowed)


def test_a_stream_alone_gives_about_its_speed_and_its_tokens():
    found = joined(tick(9, stream(1, 3, 200, 50)))
    assert figures(found, "duration", "first_token_time", "generated_tokens", "decode_rate", "prefill_time") == [
        (5.98, 2, "~200", "~50", "~2")
    ]


@pytest.mark.parametrize(("tokens", "rate"), [(200, "~50"), (300, None), (900, None)])
def test_a_stream_gives_no_speed_if_its_slot_counted_far_more_tokens_than_it_has_segments(tokens, rate):
    found = joined(tick(0, slots(0, idle())), tick(9, stream(1, 3, 200, 50), slots(7.1, idle(1, tokens))))
    assert figures(found, "generated_tokens", "decode_rate") == [(tokens, rate)]


def test_a_refused_request_does_not_inherit_the_count_left_in_its_slot():
    first, refusal = tick(0, slots(0, idle(1, 50))), whole(1, 1.01, size=9000, reply=300)
    found = joined(first, tick(2, refusal, slots(1.1, idle(60, 50)), server={"config.slot_context": 4096.0}))
    assert figures(found, "outcome", "generated_tokens") == [("failed", None)]


@pytest.mark.parametrize(("closing", "outcome"), [(0, ("failed", "its server ended")), (4, ("finished", None))])
def test_a_request_has_failed_only_if_its_server_ended_before_its_reply_did(closing, outcome):
    running = tick(2, slots(0, idle()), slots(2, writing(1, 30)))
    found = joined(running, tick(4, stream(1, 1.4, 90, 50, closing=closing), is_gone=True))
    assert figures(found, "outcome", "failure") == [outcome]


@pytest.mark.parametrize("size", [400, 50_000], ids=["a scrape", "a count of tokens"])
def test_a_call_during_a_reply_is_no_request_if_no_slot_took_it(size):
    samples = slots(0, idle()), slots(2, writing(1, 1, streams=True)), slots(9.1, idle(1, 351))
    assert len(joined(tick(10, stream(1, 2, 351, 50, size=420), whole(3, 3.2, size, 2000), *samples))) == 1


def test_a_request_whose_slot_was_taken_again_before_any_sample_still_counts():
    samples = slots(0, idle()), slots(1.5, idle(9, 3))
    assert len(joined(tick(4, whole(1, 1.1, 400), whole(1.2, 1.3, 410), *samples))) == 2


def test_requests_that_overtake_others_in_a_crowd_count_and_are_waited_for():
    last = stream(1, 9.3, 50, 50, size=400)
    others = [whole(1, 2, 400), whole(1.01, 3, 400), whole(1.02, 6, 400), whole(2.1, 7, 400), whole(3.1, 9, 400)]
    found = joined(tick(14, last, *others, server={"config.slots": 1.0}))
    assert len(found) == 6
    assert figures(found, "queue_time", "prefill_time")[-1] == ("~8", None)


def test_the_reports_on_a_prompts_progress_are_not_its_first_tokens():
    samples = slots(0, idle()), slots(1.5, reading(1)), slots(2.1, writing(1, 1, streams=True)), slots(4, idle(1, 60))
    assert figures(joined(tick(6, stream(1, 1.2, 90, 33), *samples)), "first_token_time") == [(1.1,)]


def test_a_call_for_two_replies_is_one_request_of_unknown_length():
    both = slots(2, writing(1, 1, streams=True), writing(2, 1, slot=1, streams=True))
    samples = slots(0, idle(), idle(slot=1)), both, slots(3, idle(1, 40), idle(2, 40, slot=1))
    assert figures(joined(tick(5, stream(1, 2, 80, 80), *samples)), "generated_tokens", "decode_rate") == [(None, None)]


def test_a_request_that_only_a_slot_saw_leaves_a_gap():
    ticks = (
        tick(2, slots(0, idle()), slots(1, idle(1, 5)), sees_connections=True),
        tick(6, whole(3, 4), slots(4.1, idle(9, 40))),
    )
    assert figures(joined(*ticks), "generated_tokens", "after_gap") == [(40, True)]


def test_a_reply_whose_context_was_shifted_is_not_counted_by_its_depth():
    polls = [([idle()],), ([newest_slot(1, 491)],), ([idle(1, depth=1289)],)]
    assert figures(polled(*polls), "generated_tokens") == [(None,)]


def test_a_poll_that_waited_for_a_batch_is_no_request_but_a_short_request_is():
    long, poll, short = stream(1, 9, 100, 50, size=9000), whole(2, 9, size=400, reply=5000), whole(12, 13, size=400)
    samples = (
        slots(0, idle()),
        slots(9, writing(1, 1, streams=True)),
        slots(11.1, idle(1, 100)),
        slots(13.1, idle(105, 20)),
    )
    assert figures(joined(tick(14, long, poll, short, *samples)), "generated_tokens") == [(100,), (20,)]


def test_a_call_that_took_no_work_is_no_request():
    assert joined(tick(9, whole(1, 3), worked_at=0.5)) == []


def test_an_exchange_waits_for_the_poll_that_has_its_count():
    running = tick(2, slots(0, idle()), slots(1.5, writing(1, 1)), whole(1, 1.95))
    assert joined(running, is_last=False) == []
    assert figures(joined(running, tick(4, slots(3, idle(1, 24))), is_last=False), "generated_tokens") == [(24,)]


def test_an_exchange_waits_for_the_counters_though_a_busy_answer_was_read_after_its_end():
    running = tick(2, counters(0), counters(1.954, (400, 0.5), processing=1), whole(1, 1.95))
    found = joined(running, tick(4, counters(2.1, (400, 0.5), (90, 0.45)), sees_connections=True), is_last=False)
    assert figures(found, "prompt_tokens", "generated_tokens", "decode_rate") == [(400, 90, 200)]


def test_a_request_that_ended_before_its_new_server_was_found_waits_for_the_first_poll():
    found = tick(2.0, whole(0.5, 1.0), is_new=True, worked_at=0.0)
    del found.values["server:a"]["server.state"]
    polled = tick(4.0, slots(3.0, idle(1, 40)), is_new=True, sees_connections=True, worked_at=3.0)
    assert figures(joined(found, polled), "time", "duration") == [(1.0, 0.5)]
