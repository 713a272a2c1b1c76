"""`watchdogctl explain`."""

import re

import click

from llama_watchdog.cli.commands.completion import complete_rule_ids
from llama_watchdog.cli.output import current_config, json_option, print_json
from llama_watchdog.cli.rule_files import rule_named
from llama_watchdog.cli.views.page import SEVERITY_STYLES, Page
from llama_watchdog.engine.facts import FACTS, RULE_SIGNALS
from llama_watchdog.engine.rules.rule import Rule
from llama_watchdog.model.units import SECONDS, format_value


@click.command("explain")
@click.argument("rule_id", metavar="RULE", shell_complete=complete_rule_ids)
@json_option
def command(rule_id: str, as_json: bool) -> None:
    """Show what a rule means, when it speaks, and its fix.

    Example: watchdogctl explain small-batch
    """
    rule = rule_named(current_config(), rule_id)
    if as_json:
        files = [str(place) for place in rule.places]
        extra = {"about": rule.about, "signals": sorted(rule.signals), "files": files}
        print_json(rule.spec.model_dump(mode="json", by_alias=True) | extra)
    else:
        _print_rule(Page(), rule)


def _print_rule(page: Page, rule: Rule) -> None:
    spec = rule.spec
    severity = (spec.severity.value if spec.enabled else "disabled", SEVERITY_STYLES[spec.severity])
    page.line((spec.id, "bold"), "  ", severity, f"  {spec.title}")
    if spec.description:
        page.paragraph(spec.description.strip())
    page.heading("Fix")
    for step in spec.fix:
        page.line(f"- {step.text.strip()}", indent=2)
        for word, condition in (("if", step.if_), ("unless", step.unless)):
            if condition:
                page.line(f"{word} {' '.join(condition.split())}", indent=4, style="dim")
    if any("{" in text for text in (spec.title, *(step.text for step in spec.fix))):
        page.line(
            "An alert fills in what is in {braces}, and leaves out the steps that do not apply.", indent=2, style="dim"
        )
    _print_keys(page, f"Condition, for each {rule.about}", _condition(rule))
    _print_keys(page, "Names that it uses", spec.let)
    params = {name: param if isinstance(param, str) else ", ".join(param) for name, param in spec.params.items()}
    _print_keys(page, "Params, which you can override", params)
    page.heading("Signals")
    texts = (spec.while_, spec.when, spec.clear, *spec.let.values())
    facts = FACTS.keys() & re.findall(r"[\w.]+", " ".join(filter(None, texts)))
    for name in sorted(facts | rule.deciding_signals | rule.condition_signals):
        page.line(f"{name}: ", (RULE_SIGNALS[name].meaning, "dim"), indent=2)
    page.blank()
    for verb, place in zip(["Defined", *["Overridden"] * len(rule.places)], rule.places, strict=False):
        page.verbatim(f"{verb} at {place}", style="dim")


def _print_keys(page: Page, heading: str, values: dict[str, str]) -> None:
    if values:
        page.heading(heading)
    for key, value in values.items():
        page.line((f"{key}: ", "dim"), " ".join(value.split()), indent=2)


def _condition(rule: Rule) -> dict[str, str]:
    spec = rule.spec
    keys = {
        "while": spec.while_,
        "when": spec.when,
        "for": format_value(spec.for_, SECONDS) if spec.for_ else None,
        "only a hint if": spec.hint_if,
        "refuted if": spec.refuted_if,
        "clear": spec.clear,
        "clear for": format_value(spec.clear_for, SECONDS) if spec.clear_for else None,
        "slows": ", ".join(spec.slows),
        "costs": ", ".join(spec.costs),
        "explains": ", ".join(spec.explains),
    }
    return {key: value for key, value in keys.items() if value}
