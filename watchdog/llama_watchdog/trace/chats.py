"""Finds the chat that a prompt continues. Each chat's last prompt is the only text that is kept."""

from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

from llama_watchdog.trace.changes import Change, first_change, shared_text
from llama_watchdog.trace.prompts import Prompt

_MOST_CHATS, _MOST_CHARACTERS = 8, 16 * 2**20
_ALIKE = 0.5  # of the text
_A_GREETING = 40  # characters, which two chats may share by chance


@dataclass(eq=False)
class Turn:
    prompt: Prompt
    family: int  # chats with the same instructions are one family, such as all the requests for titles
    end: float  # of its reply
    guess: float = 0.0  # its tokens, as counted here
    length: float | None = None  # and by the server
    scale: float | None = None  # the second for each of the first, when the server last took its chat whole
    left_out: float = 0.0  # tokens that the server dropped


class Match(NamedTuple):
    last: Turn
    change: Change | None
    shared: dict[str, int]  # by part, the characters that the last prompt had too
    continues: bool  # or else it begins another chat, with the same instructions


class Chats:
    def __init__(self) -> None:
        self._turns: list[Turn] = []  # the latest first
        self._families = count()

    def match(self, prompt: Prompt) -> Match | None:
        found = (_compared(turn, prompt) for turn in self._turns if turn.prompt.model == prompt.model)
        best = max(filter(None, found), key=lambda each: (each.continues, sum(each.shared.values())), default=None)
        if best is None:
            return None
        old = best.last.prompt if best.continues else replace(best.last.prompt, history=())
        return best._replace(change=first_change(old, prompt))

    def family_of(self, match: Match | None) -> int:
        return match.last.family if match else next(self._families)

    def keep(self, turn: Turn, match: Match | None) -> None:
        """A run of single requests must not push out the chat that they come between."""
        turns = [turn, *(each for each in self._turns if not (match and match.continues and each is match.last))]
        while len(turns) > 1 and (len(turns) > _MOST_CHATS or sum(e.prompt.size for e in turns) > _MOST_CHARACTERS):
            families = [each.family for each in turns]
            turns.remove(max(reversed(turns[1:]), key=lambda each: families.count(each.family)))
        self._turns = turns


def _has_a_message_of(old: Prompt, new: Prompt) -> bool:
    return sum(map(len, {*old.history} & {*new.history})) > _A_GREETING


def _compared(last: Turn, new: Prompt) -> Match | None:
    old, shared = last.prompt, shared_text(last.prompt, new)
    head = max(sum(map(len, (*each.system, *each.tools))) for each in (old, new))
    history = min(sum(map(len, each.history)) for each in (old, new))
    has_its_head = shared["system"] + shared["tools"] >= _ALIKE * head
    has_its_history = shared["history"] >= _ALIKE * history or _has_a_message_of(old, new)
    # A change of mode replaces the instructions, and a request for a title quotes the first message.
    if has_its_history and (has_its_head or len(new.history) > 2):
        return Match(last, None, shared, continues=True)
    return Match(last, None, shared | {"history": 0}, continues=False) if has_its_head and head else None
