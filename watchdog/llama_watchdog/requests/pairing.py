"""Pairs two sources' accounts of the same requests, where neither has an id that the other knows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

Left = TypeVar("Left")
Right = TypeVar("Right")

# How far out of order the two may be. It keeps the cost linear.
_BEHIND, _AHEAD = 32, 96
_WHOLE_SEARCHES = 8  # to get past a long run of what pairs with nothing


class Pairs(NamedTuple):
    """By position, from left to right."""

    possible: dict[int, int]  # each left with the first right that fits, which pairs as many as can be
    backwards: dict[int, int]  # and with the last

    @property
    def sure(self) -> dict[int, int]:
        return {left: right for left, right in self.possible.items() if self.backwards.get(left) == right}


def pair(lefts: Sequence[Left], rights: Sequence[Right], fits: Callable[[Left, Right], bool]) -> Pairs:
    """Both are in about the same order."""
    possible = _first_fits(lefts, rights, fits)
    mirrored = _first_fits(lefts[::-1], rights[::-1], fits) if possible else {}
    return Pairs(possible, {len(lefts) - 1 - left: len(rights) - 1 - right for left, right in mirrored.items()})


def _first_fits(lefts: Sequence[Left], rights: Sequence[Right], fits: Callable[[Left, Right], bool]) -> dict[int, int]:
    pairs: dict[int, int] = {}
    taken, last, searches = set[int](), 0, _WHOLE_SEARCHES
    for position, left in enumerate(lefts):
        near = range(max(0, last - _BEHIND), min(len(rights), last + _AHEAD))
        right = next((each for each in near if each not in taken and fits(left, rights[each])), None)
        if right is None and searches:
            further, searches = range(near.stop, len(rights)), searches - 1
            right = next((each for each in further if each not in taken and fits(left, rights[each])), None)
        if right is not None:
            pairs[position] = last = right
            taken.add(right)
    return pairs
