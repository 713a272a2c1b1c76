"""How much of a prompt was read again, what that cost, and whether the client or the server is the cause."""

import math
from typing import NamedTuple

from llama_watchdog.model.points import CacheLoss
from llama_watchdog.model.sources import Source
from llama_watchdog.requests.figures import ROUGHLY, Figures
from llama_watchdog.trace.changes import Change

_FEW = 64  # tokens; a template rewrites a chat's end, and a count of a part is not exact
_LOST, _PLACED_WITHIN = 0.25, 0.15  # shares of the text that is known, and of the place of a change
_SLOWER_BY, _AT_LEAST = 4.0, 0.5  # than the new text can take, and in seconds, for the old to have been read too
_OF_THE_WHOLE = 0.4  # of the time for the whole prompt, at least, for the same
_NEAR_THE_START = 0.15  # after a change so early, the rest is surely read


class Text(NamedTuple):
    """What a prompt shares with its chat's last one, in tokens."""

    length: float
    matched: float  # from its start
    known: float  # in any place
    change: Change | None
    is_placed: bool = False  # `matched` is the server's own count
    is_full: bool = False  # the server has dropped some of it
    is_counted: bool = False  # or else its figures are good only as shares of each other
    was_cut: bool = False  # the server has dropped more of it than last time
    was_interrupted: bool = False  # another chat has come in between
    was_unloaded: bool = False  # its model probably has been, since


def add_reuse(figures: Figures, text: Text, least_rate: float) -> float:
    """Returns the tokens that were reused. `least_rate` is a speed at which the server has been seen to read."""
    cached, reading = figures.number("cached_tokens"), reading_time(figures)
    matched, is_placed = text.matched, text.is_placed
    if cached and cached > matched - (max(_FEW / 4, _PLACED_WITHIN * matched) if text.change else 0):
        matched, is_placed = cached, True  # it reused all that it could
    elif text.is_full and not text.was_cut:
        matched = text.known
    reused = cached if cached is not None else _likely_reused(figures, text, matched, least_rate)
    repeated = max(0.0, min(text.length, max(text.known, matched)) - reused)
    repeated *= repeated > (_FEW if text.change or text.was_cut else max(_FEW, _LOST * text.known))
    is_exact = cached is not None and text.change is None and not text.was_cut and is_placed
    error = 0.0 if is_exact or not repeated else ROUGHLY
    if text.is_counted:
        if not text.is_full:
            figures.offer("matched_tokens", round(matched), Source.RELAY, 0.0 if is_placed else ROUGHLY)
        figures.offer("repeated_tokens", round(repeated), Source.RELAY, error)
    if reading is not None:
        seconds = reading * repeated / max(1.0, text.length - reused)
        figures.offer("repeat_time", seconds, Source.RELAY, max(error, figures["prefill_time"].error) * bool(seconds))
    if repeated and (cause := _cause(text, matched - reused > repeated / 2)):
        figures.offer("cache_loss", cause.value, Source.RELAY)
    if text.is_counted and text.change and matched < _NEAR_THE_START * text.length and not text.was_cut:
        figures.offer("prompt_tokens", round(text.length - reused), Source.RELAY, ROUGHLY)
        figures.offer("prefill_rate", reading and (text.length - reused) / reading, Source.RELAY, ROUGHLY)
    return reused


def reading_time(figures: Figures) -> float | None:
    """The server's own time may include a wait behind another prompt."""
    seconds, wait = figures.number("prefill_time"), figures.number("first_token_time")
    waited = (figures.number("queue_time") or 0) + (figures.number("load_time") or 0)
    return seconds if seconds is None or wait is None else max(0.0, min(seconds, wait - waited))


def _likely_reused(figures: Figures, text: Text, matched: float, least_rate: float) -> float:
    """For a server that does not say. It reuses no more than what matches, and less if the rest took far too long."""
    rest = max(_FEW / 4, text.length - matched)
    # A few tokens are read far more slowly than many, though never more slowly than they are written.
    limits = [_SLOWER_BY * rest / writing] if (writing := figures.number("decode_rate")) else []
    limits += [max(_SLOWER_BY * rest, _OF_THE_WHOLE * text.length) / least_rate] if least_rate else []
    is_too_slow = (reading_time(figures) or 0) > min(limits, default=math.inf) + _AT_LEAST
    return 0.0 if is_too_slow and rest < text.length / 2 else matched


def _cause(text: Text, is_mostly_missed: bool) -> CacheLoss | None:
    if text.was_cut or (text.is_full and is_mostly_missed and not text.was_interrupted):
        return CacheLoss.CONTEXT
    # Some templates put the tools first, so that nothing lies before a change in them.
    if text.change and (text.change.part == "tools" or not is_mostly_missed):
        return CacheLoss.CHANGED
    if text.was_unloaded:
        return None
    return CacheLoss.DISPLACED if text.was_interrupted else CacheLoss.UNUSED
