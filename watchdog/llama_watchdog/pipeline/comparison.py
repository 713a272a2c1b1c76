"""A model's speeds under each build, driver and set of flags, each held against the one before at like depth."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median

from llama_watchdog.derive import settings
from llama_watchdog.derive.comparison import Difference, Timing, difference, timings_of
from llama_watchdog.model.export import Json, to_json
from llama_watchdog.model.points import TOKENS_OF, Request, Variant
from llama_watchdog.store.history import load_chosen, load_variants
from llama_watchdog.store.lookup import Period, latest_ids, load_spells

UNRECORDED = Variant(None, None, ())
_LATEST = 500


@dataclass
class Spell:
    """What a model did under one variant."""

    source: str  # the log, or empty for the history
    variant: Variant
    since: float
    requests: int = 0
    has_gap: bool = False  # so it had at least that many
    speeds: dict[str, list[Timing]] = field(default_factory=lambda: {phase: [] for phase in TOKENS_OF})

    @property
    def estimated(self) -> set[str]:
        """The phases whose speeds are estimates."""
        return {phase for phase, speeds in self.speeds.items() if any(each.is_estimate for each in speeds)}

    def add(self, request: Request) -> None:
        self.requests += 1
        self.has_gap |= bool(request.number("after_gap"))
        for phase, speeds in self.speeds.items():
            speeds += timings_of([request], phase)
            del speeds[:-_LATEST]

    def joined(self, later: "Spell") -> "Spell":
        speeds = {phase: (each + later.speeds[phase])[-_LATEST:] for phase, each in self.speeds.items()}
        requests, has_gap = self.requests + later.requests, self.has_gap or later.has_gap
        return Spell(self.source, later.variant, self.since, requests, has_gap, speeds)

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
    """The same of the history, where a variant that comes back is listed again. Only the latest requests are read."""
    stored, variants = load_spells(connection, period), load_variants(connection)
    counts, models = Counter(each.model for each in stored), defaultdict[str, list[Spell]](list)
    for each in (each for each in stored if counts[each.model] > only_changed):
        spell = Spell("", variants.get(each.variant, UNRECORDED), each.since)
        for request in load_chosen(connection, latest_ids(connection, period, each, 2 * _LATEST)):
            spell.add(request)
        models[each.model].append(replace(spell, requests=each.requests, has_gap=each.has_gap))
    steps = {model: list(_steps(spells)) for model, spells in models.items()}
    return {model: its for model, its in steps.items() if len(its) > only_changed}


def _steps(spells: list[Spell]) -> Iterator[Step]:
    """Variants that differ only in what was known of them are one."""
    kept = spells[:1]
    for spell in spells[1:]:
        is_alike = spell.source == kept[-1].source and (spell.variant == UNRECORDED) == (kept[-1].variant == UNRECORDED)
        is_same = is_alike and not changes_between(kept[-1].variant, spell.variant)
        kept.append(kept.pop().joined(spell) if is_same else spell)
    yield Step(kept[0], [], dict.fromkeys(TOKENS_OF))
    for before, after in pairwise(kept):
        phases = () if settings.is_other_file(dict(before.variant.flags), dict(after.variant.flags)) else TOKENS_OF
        differences = {phase: difference(before.speeds[phase], after.speeds[phase]) for phase in phases}
        yield Step(after, changes_between(before.variant, after.variant), dict.fromkeys(TOKENS_OF) | differences)


def changes_between(before: Variant, after: Variant) -> list[str]:
    return [] if UNRECORDED in (before, after) else settings.changes_between(before, after)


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
