"""Which rules explain which."""

from collections.abc import Collection

from llama_watchdog.derive.losses import UNEXPLAINED
from llama_watchdog.engine.rules.format import RuleSpec


def symptoms_of(specs: Collection[RuleSpec]) -> dict[str, set[str]]:
    """By each rule's id: those in its `explains`, and the catch-all rules whose losses it can cause."""
    symptoms = {spec.id: set(spec.explains) for spec in specs}
    catch_alls = [spec for spec in specs if spec.catch_all]
    below = {spec.id for spec in catch_alls}
    while more := {each for id_ in below for each in symptoms.get(id_, ())} - below:
        below |= more
    for spec in specs:
        if spec.id not in below:  # which would close a cycle
            symptoms[spec.id] |= {other.id for other in catch_alls if _can_cause(spec, other)}
    return symptoms


def _can_cause(cause: RuleSpec, catch_all: RuleSpec) -> bool:
    named = set(cause.costs) & set(UNEXPLAINED)
    kinds = named if named and "residual" not in named else set(UNEXPLAINED)
    return bool(set(cause.slows) & set(catch_all.slows)) and not kinds.isdisjoint(catch_all.costs or UNEXPLAINED)
