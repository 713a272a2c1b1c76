"""How llama.cpp deals a model's layers out over several GPUs, and a better deal where that overfills one."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple


class Load(NamedTuple):
    """What is to go on the GPUs."""

    layers: tuple[float, ...]  # the output layer last
    buffers: float  # on each GPU that has a layer
    extra: float  # on the first


class Gpus(NamedTuple):
    free: tuple[float, ...]
    margin: float  # to be left on each
    split: tuple[float, ...] = ()  # the owner's -ts
    is_ordered: bool = True  # llama.cpp numbers them as they stand here

    @property
    def room(self) -> float:
        return sum(self.free) - self.margin * len(self.free)


def dealt(layers: int, shares: Sequence[float]) -> tuple[int, ...]:
    """Each GPU's number of layers. They go by their place in the row, whatever they weigh."""
    ends = [end / (sum(shares) or 1) for end in accumulate(shares)]
    owners = [min(bisect_right(ends, index / layers), len(shares) - 1) for index in range(layers)]
    return tuple(map(owners.count, range(len(shares))))


def usual_deal(load: Load, gpus: Gpus) -> tuple[int, ...]:
    """With no -ts, the shares are those of the free memory."""
    split = (gpus.split + (0.0,) * len(gpus.free))[: len(gpus.free)]
    return dealt(len(load.layers), split if any(split) else gpus.free)


def needs(load: Load, counts: Sequence[int]) -> list[float]:
    spans = pairwise(accumulate(counts, initial=0))
    sizes = [sum(load.layers[start:stop]) + load.buffers if stop > start else 0.0 for start, stop in spans]
    return [sizes[0] + load.extra, *sizes[1:]]


def fits_as_dealt(load: Load, gpus: Gpus) -> bool:
    if not gpus.is_ordered and (gpus.split or len(gpus.free) > 2):
        return _fits(load, usual_deal(load, gpus), _like_the_smallest(gpus))
    orders = [gpus] if gpus.is_ordered else [gpus, gpus._replace(free=gpus.free[::-1])]
    return all(_fits(load, usual_deal(load, order), order) for order in orders)


def better_deal(load: Load, gpus: Gpus) -> tuple[int, ...] | None:
    """Counts for -ts with which every GPU has room, as evenly filled as can be. None if there are none."""
    gpus = gpus if gpus.is_ordered else _like_the_smallest(gpus)
    best, spare, step = _packed(load, gpus), 0.0, max(gpus.free) / 2
    while best and len(gpus.free) > 1 and step > min(load.layers, default=step) / 8 + 1:
        if roomier := _packed(load, gpus._replace(margin=gpus.margin + spare + step)):
            best, spare = roomier, spare + step
        step /= 2
    return best


def can_fit(load: Load, gpus: Gpus) -> bool:
    return fits_as_dealt(load, gpus) or bool(_packed(load, gpus if gpus.is_ordered else _like_the_smallest(gpus)))


def _like_the_smallest(gpus: Gpus) -> Gpus:
    return gpus._replace(free=(min(gpus.free),) * len(gpus.free))


def _fits(load: Load, counts: Sequence[int], gpus: Gpus) -> bool:
    return all(
        not need or need <= free - gpus.margin for need, free in zip(needs(load, counts), gpus.free, strict=True)
    )


def _packed(load: Load, gpus: Gpus) -> tuple[int, ...] | None:
    """Each GPU in turn takes all the layers that it can, which finds a deal if there is one."""
    counts: list[int] = []
    for free in gpus.free:
        room = free - gpus.margin - load.buffers - (0 if counts else load.extra)
        counts.append(bisect_right(list(accumulate(load.layers[sum(counts) :])), room))
    return tuple(counts) if sum(counts) == len(load.layers) and _fits(load, counts, gpus) else None
