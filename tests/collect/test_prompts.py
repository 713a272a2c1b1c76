"""How much of a chat's second prompt the server read, going by its wait."""

import pytest

from llama_watchdog.collect.server.prompts import Prompts
from llama_watchdog.collect.server.timing import Figures


def repeated_tokens(decode_rate, *turns):
    """Each turn is its prompt's length and its wait."""
    prompts = Prompts(from_the_start=True)
    for length, wait in turns:
        figures = Figures()
        for key, value in {"alone": True, "first_token_time": wait, "decode_rate": decode_rate}.items():
            figures.set(key, value)
        prompts.estimate(figures, length, decode_rate)
    return figures.number("repeated_tokens")


@pytest.mark.parametrize(("wait", "repeated"), [(10.1, 20_000), (0.1, 0)])
def test_on_a_gpu_the_wait_tells_a_lost_cache_from_a_kept_one(wait, repeated):
    assert repeated_tokens(60, (20_000, 10), (20_200, wait)) == repeated


def test_a_cpu_that_reads_a_short_turn_slowly_is_not_said_to_have_lost_its_cache():
    # Measured on build 9222, which kept its cache.
    assert repeated_tokens(11, (724, 4.2), (848, 3.4)) is None


@pytest.mark.parametrize(("wait", "repeated"), [(3.8, 4540), (0.3, 0)])
def test_a_wait_as_long_as_the_first_reading_is_a_lost_cache_however_slow_the_replies(wait, repeated):
    prompts, first, second = Prompts(from_the_start=True), Figures(), Figures()
    for figures, length, seconds in ((first, 4540, 3.9), (second, 4580, wait)):
        figures.set("alone", True)
        figures.set("first_token_time", seconds)
        prompts.estimate(figures, length, 40)
    assert second.number("repeated_tokens") == repeated


def test_a_deep_turn_that_is_read_at_about_the_speed_of_writing_is_no_lost_cache():
    assert repeated_tokens(40, (4380, 4.0), (4420, 1.02)) is None


def test_a_wait_far_shorter_than_a_whole_reading_is_a_kept_cache_though_the_reply_was_too_short_to_time():
    assert repeated_tokens(None, (3000, 2.7), (3040, 0.2)) == 0
    assert repeated_tokens(None, (3000, 2.7), (3040, 0.9)) is None


def test_a_request_that_no_poll_saw_has_kept_its_cache_if_it_was_over_so_soon():
    prompts, first, second = Prompts(from_the_start=True), Figures(), Figures()
    first.values |= {"request.alone": True, "request.first_token_time": 2.7}
    second.values |= {"request.alone": True, "request.duration": 0.5}
    prompts.estimate(first, 3000, None)
    prompts.estimate(second, 3040, None)
    assert second.number("cached_tokens") == 3000
