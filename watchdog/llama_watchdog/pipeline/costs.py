"""Gives findings their costs, and puts them in order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.charge import AlertKey
from llama_watchdog.model.marks import Cost
from llama_watchdog.model.report import FindingReport
from llama_watchdog.model.subjects import HOST, Subject, Values
from llama_watchdog.pipeline.waits import Waits

Gain = tuple[float, str]  # a factor, and of what

_LEAST_GAIN = 1.05
_GRAVE, _SLIGHT = 0.5, 0.1  # shares of the time, for ranking alone


def priced(finding: FindingReport, cost: Cost, gain: Gain | None) -> FindingReport:
    speedup, of = (round(gain[0], 2), gain[1]) if gain and gain[0] >= _LEAST_GAIN else (None, None)
    return replace(finding, **vars(cost.told()), speedup=speedup, speedup_of=of)


def promised(costs: Sequence[str], server: Values) -> Gain | None:
    """What a server's own signals promise, before any request has been charged."""
    now, mended = (float(server.get(f"server.{key}_decode_rate", 0)) for key in ("expected", "mended"))
    if "placement" in costs and now and mended:
        return mended / now, "decode"
    live, assured = (float(server.get(f"server.{key}", 0)) for key in ("decode_rate", "assured_decode_rate"))
    is_alone = server.get("server.slots_busy") == 1
    return (assured / live, "decode") if "shortfall" in costs and is_alone and 0 < live < assured / 2 else None


def guessed_weight(
    finding: FindingReport, rule: Rule, waits: Sequence[Waits], findings: Sequence[FindingReport]
) -> tuple[float, int]:
    """Where part of a cost is unknown, it ranks as a share of the phases that it slows."""
    lost = finding.time_lost or 0.0
    is_misplaced = "placement" in rule.costs
    reach = len(rule.spec.explains) + len(rule.costs) + 100 * is_misplaced
    if rule.costs == ["load"] and sum(len(each.seconds("load")) for each in waits) < 2 and finding.subject != HOST:
        return lost * _SLIGHT, reach  # it will not come again
    if finding.time_lost is not None and not (finding.at_least and is_misplaced):
        return lost, reach
    is_seen = rule.spec.catch_all or any(finding.explains(each) for each in findings)
    share = _GRAVE if is_misplaced or is_seen else _SLIGHT
    return max(lost, share * sum(each.time_in(rule.spec.slows) for each in waits)), reach


def in_order(
    findings: Sequence[FindingReport], guesses: Mapping[AlertKey, tuple[float, int]], gone: Sequence[Subject] = ()
) -> list[FindingReport]:
    """The gravest and costliest first, each cause before its effects.

    `guesses` has seconds to rank a finding by in place of its cost, and how far-reaching its rule is, to break a tie.
    What a server that is `gone` once lost matters less than any loss of one that runs.
    """

    def weight(finding: FindingReport) -> tuple[int, bool, bool, float, int]:
        seconds, reach = guesses.get(finding.key, (finding.time_lost or 0.0, 0))
        gravest = max(each.severity.rank for each in _with_effects(finding, findings))
        return gravest, not finding.silenced, finding.subject not in gone, seconds, reach

    roots = [finding for finding in findings if not any(other.explains(finding) for other in findings)]
    ordered = [each for root in sorted(roots, key=weight, reverse=True) for each in _with_effects(root, findings)]
    return list({id(each): each for each in (*ordered, *findings)}.values())


def _with_effects(cause: FindingReport, findings: Sequence[FindingReport], depth: int = 0) -> list[FindingReport]:
    effects = [each for each in findings if cause.explains(each)] if depth < len(findings) else []
    return [cause, *(each for effect in effects for each in _with_effects(effect, findings, depth + 1))]
