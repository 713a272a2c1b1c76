"""Holds a prompt against an earlier one: how much text they share, where they part, and what kind of change that is."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from llama_watchdog.trace.prompts import PARTS, Prompt

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_TIME = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?(?:[T ]\d\d:\d\d[\d:.,]*)?|\d\d?[/.]\d\d?[/.]\d{4}"
    r"|(?<![\d.:])\d\d?:\d\d(?::\d\d[.,]?\d*)?\b"
    rf"|\b(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?\b|\b{_MONTH} \d\d?\b|\b\d\d?\.? {_MONTH}"
    r"|(?<![\w.-])[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?(?![\w-])"  # Unix time
)
_ID = re.compile(r"(?<![\w-])(?:(?=[\w-]*\d)(?!\d{5,6}\b)[\w-]{5,}|(?<==)[\da-f]{5,})")
_UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")  # whose digits can read as a time
_WORD = re.compile(r"\S+")
_NEAR = 80  # characters on each side of a change
_FEW_WORDS, _LONGEST_WORDS = 3, 48


@dataclass(frozen=True)
class Change:
    part: str
    index: int  # of the message or tool in its part
    kind: str
    offset: int = 0  # in that one's text
    words: tuple[str, str] = field(default=("", ""), repr=False)  # before and after. For a terminal alone


def shared_text(old: Prompt, new: Prompt) -> dict[str, int]:
    """By part, how many of the new prompt's characters the old one had too, in any place."""
    return {name: _shared(old.part(name), new.part(name)) for name in PARTS}


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    same = next((at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), len(old))
    left, count, others = Counter(old[same:]), sum(map(len, new[:same])), list[str]()
    for text in new[same:]:
        if left[text]:
            left[text], count = left[text] - 1, count + len(text)
        else:
            others.append(text)
    return count + sum(map(_overlap, left.elements(), others))


def _overlap(old: str, new: str) -> int:
    start = _common_start(old, new)
    end = _common_start(old[start:][::-1], new[start:][::-1])
    lines = set(old[start : len(old) - end].splitlines(keepends=True))
    return start + end + sum(len(line) for line in new[start : len(new) - end].splitlines(True) if line in lines)


def _common_start(old: str, new: str) -> int:
    """By halving, so that a megabyte is compared in C."""
    return bisect_left(range(min(len(old), len(new))), True, key=lambda at: not new.startswith(old[: at + 1]))


def first_change(old: Prompt, new: Prompt) -> Change | None:
    """None if the new prompt only extends the old one."""
    if old.options != new.options:
        return Change("system", 0, "other", words=("its options for thinking", "others"))
    for name in PARTS:
        before, after = old.part(name), new.part(name)
        index = next((at for at, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), None)
        if name == "history":
            if index is None and len(after) >= len(before):
                return None
            if index == len(before) - 1 and after[index].startswith(before[index]):
                return None
        if before != after:
            return _change(name, min(len(before), len(after)) if index is None else index, before, after)
    return None


def _change(part: str, index: int, before: Sequence[str], after: Sequence[str]) -> Change:
    old, new = (texts[index] if index < len(texts) else "" for texts in (before, after))
    offset = _common_start(old, new)
    kind = _kind_of_move(before[index:], after[index:]) or _kind_of_edit(old, new, offset)
    return Change(part, index, kind, offset, (_words_at(old, offset), _words_at(new, offset)))


def _kind_of_move(before: Sequence[str], after: Sequence[str]) -> str | None:
    """For lists whose first items differ: whether whole items have moved, gone or come."""
    if not (before and after):
        return "dropped" if before else "other"
    if after[0] in before and Counter(before) <= Counter(after):
        return "reordered"
    if after[0] in before and before[0] not in after[: len(before) - 1]:
        return "dropped"
    if before[0] in after[1:] and len(after) > len(before) and after[1 : len(before) + 1] != before[1:]:
        return "other"
    # A summary may stand in place of what is dropped.
    return "dropped" if len(after) > 1 and after[1] in before[2:] and after[1] != before[1] else None


def _kind_of_edit(old: str, new: str, offset: int) -> str:
    if all(_covers(_TIME, text, offset) for text in (old, new)) and not _covers(_UUID, new, offset):
        return "time"
    if 0 < _covers(_ID, old, offset) == _covers(_ID, new, offset):
        return "id"
    is_shuffled = len(old) == len(new) and Counter(re.findall(r"\w+", old)) == Counter(re.findall(r"\w+", new))
    return "reordered" if is_shuffled else "edited"


def _covers(pattern: re.Pattern[str], text: str, offset: int) -> int:
    """The length of its match at that place, or 0."""
    found = pattern.finditer(text, max(0, offset - _NEAR), offset + _NEAR)
    return next((len(match[0]) for match in found if match.start() <= offset <= match.end()), 0)


def _words_at(text: str, offset: int) -> str:
    start = max(0, offset - _LONGEST_WORDS // 2)
    words = list(_WORD.finditer(text, start, offset + _LONGEST_WORDS // 2))
    first = next((at for at, word in enumerate(words) if word.end() > offset), len(words))
    return " ".join(word[0] for word in words[max(0, first - 1) :][:_FEW_WORDS])
