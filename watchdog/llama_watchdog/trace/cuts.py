"""Notices that a server has dropped a part of a prompt without a word, since its count then falls short."""

from collections.abc import Callable
from typing import NamedTuple

from llama_watchdog.trace.chats import Match, Turn

_A_MESSAGE = 32  # tokens
_NO_FEWER = 0.6  # real tokens for each that is guessed
_FILLS = 0.85  # of the context, which the server rounds up and a guess may miss


class Cut(NamedTuple):
    left_out: float = 0.0  # tokens
    is_new: bool = False  # more is gone than in its chat's last turn


def cut_of(turn: Turn, match: Match | None, context: Callable[[], float | None]) -> Cut:
    """A guess can be far off, so it counts only if the prompt would also fill the context. That is asked only then."""
    if not turn.length:
        return Cut()
    last = match.last if match and match.continues else None
    if not (match and last and last.length):
        is_short = turn.length + _A_MESSAGE < _NO_FEWER * turn.guess
        return Cut(turn.guess - turn.length) if is_short and 0 < (context() or 0) < turn.guess else Cut()
    expected, grown = (turn.guess - last.guess) * (turn.scale or 1), turn.length - last.length
    has_stopped = expected > 0 and grown <= 0 and not match.change
    is_new = has_stopped or expected - grown > max(_A_MESSAGE, expected / 2)
    left_out = last.left_out + expected - grown
    if not (is_new or last.left_out) or left_out <= 0:
        return Cut()
    limit = context()
    is_full = turn.length + left_out >= _FILLS * limit if limit else has_stopped or bool(last.left_out)
    return Cut(left_out, is_new) if is_full else Cut()
