"""Many requests at once: kept in little memory, and summed up by depth."""

import math
import os
import sqlite3
import weakref
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from tempfile import TemporaryFile
from typing import IO

from llama_watchdog.model.catalogue import EXPORTED, SIGNALS
from llama_watchdog.model.marks import COUNT, Marks
from llama_watchdog.model.points import TOKENS_OF, Request, Variant
from llama_watchdog.model.subjects import Subject, Values
from llama_watchdog.model.units import Value
from llama_watchdog.pipeline.comparison import UNRECORDED, changes_between
from llama_watchdog.store.history import load_variants
from llama_watchdog.store.sums import Band, load_bands

_NUMBERS = [name for name in EXPORTED if name.startswith("request.") and SIGNALS[name].unit.is_numeric]
_OTHERS = [name for name in EXPORTED if name.startswith("request.") and name not in _NUMBERS]
_WIDTH = len(_NUMBERS) + 2
_FULL = 4096 * _WIDTH
_DEPTH_BANDS = (1024, 4096, 16384, 32768, 65536, 131072)
_BANDED = ("depth", "prefill_rate", "decode_rate")

_Labels = tuple[Subject, str | None, Variant | None, str | None, tuple[Value | None, ...]]


class PackedRequests(Collection[Request]):
    """A long log has hundreds of thousands. Each is a row of numbers, and full arrays of those wait on disk."""

    def __init__(self) -> None:
        self._labels: dict[_Labels, int] = {}  # all that is no number, which alike requests share
        self._numbers = array("d")
        self._file: IO[bytes] | None = None
        self._arrays_on_disk = 0

    def extend(self, requests: Iterable[Request]) -> None:
        for request in requests:
            others = tuple(map(request.values.get, _OTHERS))
            labels = (request.subject, request.model, request.variant, request.setup, others)
            self._numbers.extend([self._labels.setdefault(labels, len(self._labels)), request.time])
            self._numbers.extend([float(request.values.get(name, math.nan)) for name in _NUMBERS])
            if len(self._numbers) == _FULL:
                self._put_aside()

    def __len__(self) -> int:
        return (self._arrays_on_disk * _FULL + len(self._numbers)) // _WIDTH

    def __contains__(self, item: object) -> bool:
        return any(item == request for request in self)

    def __iter__(self) -> Iterator[Request]:
        labels = list(self._labels)
        rows = (numbers[at : at + _WIDTH] for numbers in self._arrays() for at in range(0, len(numbers), _WIDTH))
        for number, (label, time, *numbers) in enumerate(rows, 1):
            subject, model, variant, setup, others = labels[int(label)]
            values: Values = {name: each for name, each in zip(_NUMBERS, numbers, strict=True) if not math.isnan(each)}
            values |= {name: each for name, each in zip(_OTHERS, others, strict=True) if each is not None}
            yield Request(subject, values, time, model, variant, number, setup)

    def _put_aside(self) -> None:
        if self._file is None:
            self._file = TemporaryFile()  # noqa: SIM115 - it lives as long as this does
            weakref.finalize(self, self._file.close)
        self._file.seek(0, os.SEEK_END)
        self._file.write(self._numbers)
        self._numbers, self._arrays_on_disk = array("d"), self._arrays_on_disk + 1

    def _arrays(self) -> Iterator[Sequence[float]]:
        size = _FULL * self._numbers.itemsize
        for index in range(self._arrays_on_disk):
            assert self._file
            self._file.seek(index * size)
            yield array("d", self._file.read(size))
        yield self._numbers


@dataclass(frozen=True)
class SpeedBand(Marks):
    """The median speeds of one server's or model's requests within one band of depth."""

    server: str
    depth_from: int | None
    depth_to: int | None
    requests: int
    prefill_rate: float | None
    decode_rate: float | None
    variant: str | None = None  # what tells it from the same model's other builds and flags


class _Band:
    def __init__(self) -> None:
        self._count = 0
        self._estimated: set[str] = set()
        self._has_gap = False
        self._depths = array("d")
        self._rates: dict[tuple[str, bool], array[float]] = defaultdict(lambda: array("d"))

    def add(self, request: Request) -> None:
        self._count += 1
        self._estimated.update(request.estimated)
        self._has_gap |= bool(request.number("after_gap"))
        self._depths.extend([request.number("depth")] if "request.depth" in request.values else [])
        for phase in TOKENS_OF:
            if rate := request.rate(phase):
                self._rates[phase, bool(request.number("alone"))].append(rate)

    def summary(self, name: str, variant: str | None) -> SpeedBand:
        low, high = (int(end(self._depths)) if self._depths else None for end in (min, max))
        marks = Marks(estimated=[*self._estimated], at_least=[COUNT] * self._has_gap).of([COUNT], _BANDED)
        rates = self._median("prefill"), self._median("decode")
        return SpeedBand(name, low, high, self._count, *rates, variant, **vars(marks))

    def _median(self, phase: str) -> float | None:
        """Of the requests that ran alone, if any did."""
        rates = self._rates[phase, True] or self._rates[phase, False]
        return median(rates) if rates else None


def speeds_by_depth(named_requests: Iterable[tuple[str, Request]]) -> list[SpeedBand]:
    """Two builds, drivers or sets of flags never share a median."""
    bands: dict[tuple[str, int, int], _Band] = defaultdict(_Band)
    variants: dict[str, dict[Variant, int]] = defaultdict(dict)
    for name, request in named_requests:
        number = variants[name].setdefault(request.variant or UNRECORDED, len(variants[name]))
        band = bisect_left(_DEPTH_BANDS, request.number("depth")) if "request.depth" in request.values else -1
        bands[name, number, band].add(request)
    words = {name: _told_apart(list(each)) for name, each in variants.items()}
    return [bands[key].summary(key[0], words[key[0]][key[1]]) for key in sorted(bands)]


def stored_speeds_by_depth(connection: sqlite3.Connection, since: float) -> list[SpeedBand]:
    """The same of the history, by model."""
    bands, variants = load_bands(connection, since, _DEPTH_BANDS), load_variants(connection)
    speeds = []
    for model in sorted({band.model for band in bands}, key=str):
        its_own = [band for band in bands if band.model == model]
        ids = list(dict.fromkeys(band.variant for band in sorted(its_own, key=lambda band: band.first)))
        for id_, words in zip(ids, _told_apart([variants.get(each, UNRECORDED) for each in ids]), strict=True):
            speeds += [_of_stored(band, words) for band in its_own if band.variant == id_]
    return speeds


def _of_stored(band: Band, variant: str | None) -> SpeedBand:
    low, high = (None if depth is None else int(depth) for depth in (band.depth_from, band.depth_to))
    rates, marks = (band.prefill_rate, band.decode_rate), band.marks.of([COUNT], _BANDED)
    return SpeedBand(band.model or "?", low, high, band.requests, *rates, variant, **vars(marks))


def _told_apart(variants: list[Variant]) -> list[str | None]:
    later = [", ".join(changes_between(*pair)) or "later" for pair in pairwise(variants)]
    return ["at first", *later] if later else [None]
