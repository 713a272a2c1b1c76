"""A model's speeds under each build, driver and set of flags, each held against the one before at like depth."""

import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median

from llama_watchdog.derive.baseline import is_like_depth
from llama_watchdog.derive.settings import changed_settings, is_same_model
from llama_watchdog.model.export import Json, to_json
from llama_watchdog.model.points import FOR_FIGURES, TOKENS_OF, Request, Speed, Variant
from llama_watchdog.store.history import load_chosen, load_variants
from llama_watchdog.store.lookup import Period, latest_ids, load_spells

UNRECORDED = Variant(None, None, ())
_FEWEST = 3  # requests on each side, for a verdict
_SURE = 3.0  # standard errors
_LEAST_NOISE = 0.03  # two runs of one setup differ by this much, however steady each is
_OF_ESTIMATES = math.log(1.25)  # a bias that no scatter shows
_TO_DEVIATION = 1.4826 * 1.2533  # from a median absolute deviation to a median's standard error, for one sample
_LATEST = 500


@dataclass(frozen=True)
class Difference:
    before: float
    after: float
    depth: float | None
    requests_before: int
    requests_after: int
    exceeds_noise: bool | None  # None with too few requests
    estimated: list[str]  # of `before` and `after`


@dataclass
class Spell:
    """All that a model did under one variant."""

    source: str  # the log, or empty for the history
    variant: Variant
    since: float
    requests: int = 0
    has_gap: bool = False  # so it had at least that many
    estimated: set[str] = field(default_factory=set)  # the phases whose speeds are estimates
    speeds: dict[str, list[Speed]] = field(default_factory=lambda: {phase: [] for phase in TOKENS_OF})

    def add(self, request: Request) -> None:
        self.requests += 1
        self.has_gap |= bool(request.number("after_gap"))
        if request.values.get("request.alone") is False:
            return
        at_depth = {speed.phase: speed for speed in request.speeds(FOR_FIGURES)}
        for phase, speeds in self.speeds.items():
            if rate := request.rate(phase):
                speeds.append(at_depth.get(phase) or Speed(phase, -1, rate, request.tokens(phase)))
                self.estimated |= {phase} if f"{phase}_rate" in request.estimated else set()
                del speeds[:-_LATEST]

    def rate(self, phase: str) -> float | None:
        return median(speed.rate for speed in self.speeds[phase]) if self.speeds[phase] else None


@dataclass(frozen=True)
class Step:
    spell: Spell
    changes: list[str]  # since the one before
    differences: dict[str, Difference | None]  # by phase


def compare(named: Iterable[tuple[str, str, Request]]) -> dict[str, list[Step]]:
    """Takes requests with their models and sources. Gives each model's variants, in the order of their first use."""
    models: dict[str, dict[tuple[str, Variant], Spell]] = defaultdict(dict)
    for model, source, request in named:
        key = (source, request.variant or UNRECORDED)
        models[model].setdefault(key, Spell(*key, request.time)).add(request)
    return {model: list(_steps(list(spells.values()))) for model, spells in models.items()}


def compare_stored(connection: sqlite3.Connection, period: Period, only_changed: bool = False) -> dict[str, list[Step]]:
    """The same of the history, of which only each variant's latest requests need to be read."""
    stored, variants = load_spells(connection, period), load_variants(connection)
    counts, models = Counter(each.model for each in stored), defaultdict[str, list[Spell]](list)
    for each in (each for each in stored if counts[each.model] > only_changed):
        spell = Spell("", variants.get(each.variant, UNRECORDED), each.since)
        for request in load_chosen(connection, latest_ids(connection, period, each, 2 * _LATEST)):
            spell.add(request)
        models[each.model].append(replace(spell, requests=each.requests, has_gap=each.has_gap))
    return {model: list(_steps(spells)) for model, spells in models.items()}


def _steps(spells: list[Spell]) -> Iterator[Step]:
    yield Step(spells[0], [], dict.fromkeys(TOKENS_OF))
    for before, after in pairwise(spells):
        differences = {phase: _difference(before, after, phase) for phase in TOKENS_OF}
        yield Step(after, changes_between(before.variant, after.variant), differences)


def changes_between(before: Variant, after: Variant) -> list[str]:
    if UNRECORDED in (before, after):
        return []
    pairs = (("build", before.build, after.build), ("driver", before.driver, after.driver))
    changes = [
        f"the {what} went from {old or 'unknown'} to {new or 'unknown'}" for what, old, new in pairs if old != new
    ]
    old_flags, new_flags = dict(before.flags), dict(after.flags)
    is_other_file = "model.size" in old_flags.keys() & new_flags.keys() and not is_same_model(old_flags, new_flags)
    return [*changes, *changed_settings(old_flags, new_flags), *["the model file is another"] * is_other_file]


def _difference(earlier: Spell, later: Spell, phase: str) -> Difference | None:
    """At the depth that has the most requests on its poorer side. Unknown depths are held against each other."""
    before, after = earlier.speeds[phase], later.speeds[phase]
    estimated = [key for key, spell in (("before", earlier), ("after", later)) if phase in spell.estimated]
    depths = {round(speed.depth, -1 if speed.depth < 1000 else -2) if speed.depth > 0 else -1 for speed in after}
    sides = {depth: (_near(depth, before), _near(depth, after)) for depth in sorted(depths)}
    depth = max(sides, key=lambda depth: min(map(len, sides[depth])), default=None)
    if depth is None or not all(sides[depth]):
        return None
    old, new = sides[depth]
    noise = max(
        _OF_ESTIMATES if estimated else _LEAST_NOISE, _SURE * math.hypot(_standard_error(old), _standard_error(new))
    )
    exceeds = abs(math.log(median(new) / median(old))) > noise if min(len(old), len(new)) >= _FEWEST else None
    return Difference(median(old), median(new), depth if depth >= 0 else None, len(old), len(new), exceeds, estimated)


def _near(depth: float, speeds: list[Speed]) -> list[float]:
    return [each.rate for each in speeds if (each.depth < 0) == (depth < 0) and is_like_depth(each.depth, depth)]


def _standard_error(rates: list[float]) -> float:
    """Of the median's logarithm. A few requests understate their scatter, which the divisor makes up for."""
    middle = median(rates)
    return _TO_DEVIATION * median(abs(math.log(rate / middle)) for rate in rates) / math.sqrt(max(1, len(rates) - 2))


def step_json(step: Step) -> Json:
    spell, variant = step.spell, step.spell.variant
    return {
        "log": spell.source or None,
        "since": None if spell.source else spell.since,
        "build": variant.build,
        "driver": variant.driver,
        "config": {name.removeprefix("config."): value for name, value in variant.flags if name.startswith("config.")},
        "requests": spell.requests,
        "prefill_rate": spell.rate("prefill"),
        "decode_rate": spell.rate("decode"),
        "estimated": sorted(f"{phase}_rate" for phase in spell.estimated),
        "at_least": ["requests"] * spell.has_gap,
        "changes": step.changes,
        **{phase: to_json(difference) for phase, difference in step.differences.items()},
    }
