"""The signals of work in progress."""

from llama_watchdog.collect.server.live import LiveSlots
from tests.support.evidence import idle, slots, writing


def seen(signal, *samples):
    live = LiveSlots()
    return [live.signals(each).get(f"server.{signal}") for each in samples]


def test_a_requests_sampler_stands_until_the_next_request():
    polls = [[idle()], [idle(1, 50, sampler="top-k off")], [idle(1, 50, sampler="top-k off")]]
    polls += [[writing(2, 5, sampler="plain"), writing(3, 5, slot=1, sampler="a penalty")]]
    samples = (slots(time, *each) for time, each in enumerate(polls))
    assert seen("sampler", *samples) == [None, "top-k off", "top-k off", None]


def test_two_polls_in_quick_succession_give_no_speed_of_their_own():
    samples = (slots(time, writing(1, count)) for time, count in ((0, 1), (1, 51), (1.01, 53), (2, 81)))
    assert seen("decode_rate", *samples) == [None, 50, 50, 30]
