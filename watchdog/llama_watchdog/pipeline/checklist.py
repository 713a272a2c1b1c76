"""The rules under the checklist's headings, as `doctor`, the dashboard and the manual list them."""

from collections.abc import Iterable

from llama_watchdog.engine.rules.loader import heading_of
from llama_watchdog.engine.rules.rule import Rule

# The shipped files, in the order in which an owner meets their troubles. A user's come after them.
_ORDER = ("startup", "accelerator", "prefill", "decode", "context", "memory", "thermal", "watchdog", "probe", "trace")


def checklist(rules: Iterable[Rule]) -> list[Rule]:
    """The rules that judge what is watched."""
    return [rule for rule in rules if rule.spec.enabled and not rule.command]


def by_heading(rules: Iterable[Rule]) -> dict[str, list[Rule]]:
    files: dict[str, list[Rule]] = {}
    for rule in sorted(rules, key=_place_in_order):
        files.setdefault(rule.places[0].file, []).append(rule)
    sections: dict[str, list[Rule]] = {}
    for of_one_file in files.values():
        sections.setdefault(heading_of(of_one_file[0]), []).extend(of_one_file)
    return sections


def _place_in_order(rule: Rule) -> int:
    return _ORDER.index(rule.section) if rule.section in _ORDER else len(_ORDER)
