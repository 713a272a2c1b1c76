"""Where a reply ends on a connection that stays open."""

import pytest

from llama_watchdog.collect.server.exchanges import ExchangeTracker
from llama_watchdog.collect.server.live import LiveStreams
from llama_watchdog.collect.sockets import Reading
from llama_watchdog.model.evidence import Framing
from llama_watchdog.runtimes.ollama.api import OllamaApi


def reading(now, sent=(0, -9.0, 0), received=(2000, 0.0), is_listed=True, is_delivered=True):
    """`sent` is the bytes, their time and the segments; `received` the first two."""
    return Reading(b"client", *received, *sent, now, is_listed, is_listed, is_delivered)


def tracked(*readings, framing=Framing()):  # noqa: B008 - a tuple
    tracker = ExchangeTracker(framing)
    for each in readings:
        tracker.update([each], each.time)
    return tracker


def test_a_stream_goes_on_until_its_server_is_idle():
    tracker = tracked(reading(5.01, (700, 5.0, 2)), reading(7.0, (10_700, 6.99, 42)))
    assert tracker.ended == []
    tracker.settle(9.0)
    assert [(each.is_stream, each.end) for each in tracker.ended] == [(True, 6.99)]


def test_a_look_between_a_requests_headers_and_its_body_does_not_split_it():
    tracker = tracked(reading(-0.002, received=(200, -0.004)), reading(0.25, (150, 0.004, 1)))
    assert (tracker.ended, tracker.open[b"client"].size) == ([], 2000)


@pytest.mark.parametrize(("body", "pause"), [(1800, 0.005), (1800, 0.045), (60, 0.005), (60, 0.2)])
@pytest.mark.parametrize("sent", [(850, 0.038, 4), (380, 0.004, 2)], ids=["three tokens", "one at once"])
def test_nor_does_it_if_the_reply_has_begun_by_the_next_look(body, pause, sent):
    headers = reading(0.001 - pause, received=(200, -pause))
    tracker = tracked(headers, reading(sent[1] + 0.002, sent, (200 + body, 0.0)))
    exchange = tracker.open[b"client"]
    assert (tracker.ended, exchange.size, exchange.reply.size, exchange.segment_error) == ([], 200 + body, sent[0], 0)


def test_two_quick_requests_with_a_whole_reply_each_stay_two():
    tracker = tracked(reading(0.005), reading(0.04, (1800, 0.038, 4), (4000, 0.02)))
    assert ([each.size for each in tracker.ended], tracker.open[b"client"].size) == ([2000], 2000)


def test_a_poll_that_follows_a_reply_is_no_part_of_its_request():
    tracker = tracked(reading(0.3), reading(0.5, (1050, 0.481, 4), (2100, 0.48)))
    assert [each.size for each in tracker.ended] == [2000]


def test_a_stream_whose_work_does_not_show_yet_goes_on():
    tracker = tracked(reading(0.002, (150, 0.001, 1)))
    tracker.settle(0.002)
    assert tracker.ended == []
    tracker.settle(2.0)
    assert len(tracker.ended) == 1


@pytest.mark.parametrize(("sent", "end", "is_cut"), [(900, 0.75, False), (0, 0.8, True)])
def test_an_ending_that_is_read_late_keeps_its_own_time(sent, end, is_cut):
    """The connection closed at 0.8, and the kernel's word of it is read 2 s later."""
    tracker = tracked(reading(0.3), reading(2.8, (sent, 2.75, 2 * bool(sent)), (2001, 2.0), is_listed=False))
    assert [(each.start, each.end, each.is_cut) for each in tracker.ended] == [(0.0, pytest.approx(end), is_cut)]


def test_a_reply_keeps_its_end_when_the_next_request_follows_at_once():
    tracker = tracked(reading(0.3), reading(1.1, (900, 1.0, 2), (4100, 1.02)))
    assert [(each.end, each.end_error) for each in tracker.ended] == [(1.0, 0)]
    assert (tracker.open[b"client"].size, tracker.open[b"client"].marks) == (2100, ())


def test_requests_that_came_and_went_between_two_looks_leave_a_gap():
    tracker = tracked(reading(0.1), reading(0.6, (2700, 0.5, 6), (8000, 0.55)))
    assert (tracker.ended[0].end_error, tracker.open[b"client"].after_gap) == (pytest.approx(0.4), True)


@pytest.mark.parametrize(("last_look", "is_sure"), [(2.4, True), (0.501, False)])
def test_only_a_stream_that_was_seen_quiet_surely_has_nothing_of_the_next(last_look, is_sure):
    tracker = tracked(reading(0.1), reading(0.3, (5000, 0.3, 50)), reading(last_look, (15_000, 0.5, 150)))
    tracker.update([reading(2.6, (19_200, 2.6, 192), (4000, 2.5))], 2.6)
    (ended,), following = tracker.ended, tracker.open[b"client"]
    assert ((ended.end, ended.reply.segments, ended.segment_error) == (0.5, 150, 0)) is is_sure
    assert (following.segment_error == 0) is is_sure
    assert ended.reply.segments + following.reply.segments == 192


def test_the_end_of_a_stream_that_stood_still_is_no_reply_to_the_next_request():
    stalled = reading(0.3, (5000, 0.3, 20)), reading(0.5, (6000, 0.5, 24)), reading(0.9, (6000, 0.5, 24))
    tracker = tracked(*stalled, reading(0.96, (6764, 0.95, 29), (4000, 0.95)))
    assert ([each.reply for each in tracker.ended], tracker.open[b"client"].marks) == ([(0.95, 6764, 29)], ())


def test_ollamas_health_checks_are_no_part_of_either_reply():
    streamed = reading(0.1, (268, 0.0, 2), (963, 0.0)), reading(0.3, (2000, 0.3, 14), (963, 0.0))
    over = [reading(now, (5000, 0.5, 36), (963, 0.0)) for now in (0.52, 1.4)]
    tracker = tracked(*streamed, *over, reading(1.52, (5268, 1.5, 38), (1930, 1.5)), framing=OllamaApi.framing)
    assert [(each.end, each.reply.segments) for each in tracker.ended] == [(0.5, 34)]
    assert tracker.open[b"client"].marks == ()


@pytest.mark.parametrize("looks_a_tick", [1, 12, 50])
def test_a_stream_that_began_before_the_first_look_shows_its_speed_and_not_its_length(looks_a_tick):
    tracker, live, rates = ExchangeTracker(OllamaApi.framing), LiveStreams(), []
    tracker.begin([reading(9.0, (90_000, 9.0, 700))])
    for look in range(1, 4 * looks_a_tick + 1):
        now = 9 + 0.5 * look / looks_a_tick
        segments = round(100 * now) - 200
        tracker.update([reading(now, (130 * segments, now, segments))], now)
        if look % looks_a_tick == 0:
            rates.append(live.signals(list(tracker.open.values()), now).get("server.decode_rate"))
    (exchange,) = tracker.open.values()
    assert (exchange.start, exchange.segment_error) == (0.0, None)
    assert rates == [None, *[pytest.approx(100)] * 3]


def test_the_answer_to_a_call_just_before_a_request_is_no_part_of_its_reply():
    tracker = tracked(reading(0.04, (6000, -0.001, 2)))
    tracker.settle(0.05)
    tracker.update([reading(1.0, (6900, 0.9, 4))], 1.0)
    assert (tracker.ended, tracker.open[b"client"].marks) == ([], ((0.9, 900, 2),))


def test_a_whole_reply_takes_no_tokens_of_the_stream_that_follows_it_at_once():
    tracker = tracked(reading(0.9), reading(1.15, (900 + 240 * 40, 1.15, 42), (4000, 1.0)))
    assert (tracker.ended[0].is_whole, tracker.open[b"client"].reply.segments) == (True, 40)


def test_several_replies_during_a_rest_leave_a_gap():
    tracker = tracked(reading(-70, (900, -71, 2), (500, -72)), reading(2, (3600, 1.9, 8), (2000, 1.5)))
    assert tracker.open[b"client"].after_gap


def test_a_runners_reply_that_stalls_goes_on():
    tracker = tracked(reading(0.1), reading(0.5, (1300, 0.5, 10)), framing=OllamaApi.framing)
    tracker.settle(3.0)
    assert tracker.ended == []
