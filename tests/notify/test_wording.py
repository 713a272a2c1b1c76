"""Several messages as one, and one within a size limit."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llama_watchdog.config.quiet_hours import checked_quiet_hours, is_quiet
from llama_watchdog.notify.fitting import fitted
from llama_watchdog.notify.notification import pack
from llama_watchdog.store.outbox import Message

FIX, COMMAND = "Fix: Restart with the default batch sizes.", "  llama-server -m model.gguf -b 2048 -ub 512"
LINES = [
    "It takes 8 tokens.",
    "x" * 900,
    FIX,
    COMMAND,
    "Also: Rest.",
    "More: watchdogctl explain r",
    "(warning on box)",
]


def start(topic, severity="warning"):
    return Message(topic, severity, False, topic, "\n".join(LINES))


def end(topic):
    return Message(topic, "warning", True, f"Resolved: {topic}", "This is over.")


def test_alerts_that_start_together_are_one_with_the_gravest_first_and_their_command_once():
    notification = pack([start("a"), start("b", "critical")])
    assert (notification.title, notification.severity) == ("b (and 1 more problem)", "critical")
    assert (notification.lines.count(FIX), notification.lines.count(COMMAND)) == (2, 1)


def test_a_backlog_is_summed_up_and_names_every_alert():
    notification = pack([start("a"), end("a"), start("a"), end("a"), *(start(f"n{number}") for number in range(30))])
    assert all(f"{number + 1}. n{number}" in notification.lines for number in range(30))
    assert (notification.lines[-1], notification.lines.count(FIX)) == ("31. Resolved: a", 10)
    assert pack([start("a"), end("a")] * 2).lines[:2] == (
        "It came and went 2 times before this could be sent.",
        LINES[0],
    )


@given(st.integers(10, 1200))
def test_the_fix_is_the_last_to_be_cut_and_a_command_is_never_cut_short(limit):
    kept = fitted(LINES, lambda lines: len("\n".join(lines)) <= limit)
    assert len("\n".join(kept)) <= limit
    assert any(line.startswith("Fix") for line in kept)
    assert (FIX in kept, COMMAND in kept) == (limit >= len(FIX), limit > len(FIX + COMMAND))
    assert all(line == COMMAND for line in kept if "llama-server" in line)


@pytest.mark.parametrize(
    ("hours", "quiet"), [("22:00-07:00", [22, 23, 0, 6]), ("1 to 3:30", [1, 2, 3]), ("22:00 - 24:00", [22, 23])]
)
def test_quiet_hours_may_span_midnight(hours, quiet):
    at = {hour: time.mktime((2026, 1, 5, hour, 10, 0, 0, 0, -1)) for hour in (22, 23, 0, 1, 2, 3, 6, 7, 12, 21)}
    assert {hour for hour, now in at.items() if is_quiet(hours, now)} == {*quiet, *([1, 2, 3] if 0 in quiet else [])}


@pytest.mark.parametrize("text", ["10pm-7am", "22:00", "25:00-07:00", "7:00-7:00"])
def test_other_quiet_hours_are_refused(text):
    with pytest.raises(ValueError, match="quiet hours"):
        checked_quiet_hours(text)
