"""`watchdogctl compare` for a person."""

from collections.abc import Mapping, Sequence

from llama_watchdog.cli.views.page import Page
from llama_watchdog.derive.comparison import Difference
from llama_watchdog.derive.settings import OTHER_FILE
from llama_watchdog.model.export import Json
from llama_watchdog.model.marks import ABOUT, AT_LEAST
from llama_watchdog.model.phrases import joined
from llama_watchdog.model.points import TOKENS_OF
from llama_watchdog.model.units import TOKEN_RATE, format_value
from llama_watchdog.model.wording import moment, plural
from llama_watchdog.pipeline.comparison import UNRECORDED, Spell, Step

_VERDICTS = {False: "within the noise", None: "too few to tell from noise"}


def print_comparison(models: Mapping[str, list[Step]], tunings: Sequence[Json]) -> None:
    page = Page()
    if not tunings and not any(len(steps) > 1 for steps in models.values()):
        page.line(
            "No model has run with a second build, driver or set of flags yet." if models else "No request is stored."
        )
    for model, steps in models.items():
        page.heading(model)
        for number, step in enumerate(steps, 1):
            page.line((f"{number}. {_title(step.spell)}", "bold"), f": {_work(step.spell)}", indent=2)
            if step.changes:
                page.line(f"{joined(step.changes)}.", indent=5)
            for phase, difference in step.differences.items() if number > 1 and OTHER_FILE not in step.changes else ():
                page.line(f"{phase.capitalize()}: ", _difference(difference), indent=5)
    if tunings:
        page.heading("Tuned")
    for tuning in tunings:
        page.line((f"{moment(tuning['time'])}, {tuning['model']}", "bold"), f": {_tuned(tuning)}", indent=2)


def _tuned(tuning: Json) -> str:
    def speed(side: str, phase: str) -> str:
        return format_value(rate, TOKEN_RATE) if (rate := tuning[side][f"{phase}_rate"]) else "no start"

    if not tuning["settings"]:
        own = " and ".join(f"{phase} at {speed('after', phase)}" for phase in TOKENS_OF)
        return (
            f"nothing beat {own}." if tuning["verdict"] == "same" else f"{own}; not all other settings were measured."
        )
    speeds = ", ".join(f"{phase} from {speed('before', phase)} to {speed('after', phase)}" for phase in TOKENS_OF)
    return f"{tuning['flags']} took {speeds}{', unconfirmed' * (tuning['verdict'] == 'unconfirmed')}."


def _title(spell: Spell) -> str:
    variant = spell.variant
    parts = [spell.source or f"From {moment(spell.since)}", "settings not recorded" * (variant == UNRECORDED)]
    parts += [f"{what} {value}" for what, value in (("build", variant.build), ("driver", variant.driver)) if value]
    return ", ".join(filter(None, parts))


def _work(spell: Spell) -> str:
    rates = [
        f"{phase} {ABOUT * (phase in spell.estimated)}{format_value(rate, TOKEN_RATE)}"
        for phase in TOKENS_OF
        if (rate := spell.rate(phase))
    ]
    return ", ".join([AT_LEAST * spell.has_gap + plural(spell.requests, "request"), *rates])


def _difference(difference: Difference | None) -> tuple[str, str]:
    if difference is None:
        return "no requests of like depth to compare.", "dim"
    before, after = difference.rates
    change = difference.ratio - 1
    depth = "an unknown depth" if difference.depth is None else f"a depth of about {difference.depth:,.0f}"
    verdict = _VERDICTS.get(
        difference.exceeds_noise, "faster, beyond the noise" if change > 0 else "slower, beyond the noise"
    )
    counts = f"{difference.requests_before} and {plural(difference.requests_after, 'request')}"
    became = f"{before.capitalize()} became {after}"
    style = ("green" if change > 0 else "yellow") if difference.exceeds_noise else ""
    return f"{ABOUT * bool(difference.estimated)}{change:+.0%}, {verdict}. {became}, at {depth}, over {counts}.", style
