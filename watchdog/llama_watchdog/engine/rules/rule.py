"""A rule that has been checked and is ready to run, and the finding that it gives when its condition holds."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from llama_watchdog.derive.losses import NOISE
from llama_watchdog.engine.expr.template import Template
from llama_watchdog.engine.expr.windows import Evaluate, Series, WindowPlan, is_about
from llama_watchdog.engine.rules.format import RuleSpec
from llama_watchdog.model.charge import AlertKey
from llama_watchdog.model.clients import client_of
from llama_watchdog.model.marks import ABOUT, is_estimate
from llama_watchdog.model.subjects import Severity, Side, Subject, Values
from llama_watchdog.model.units import TOKEN_RATE, Value, format_value
from llama_watchdog.userfiles.problems import Place

_OF_A_MODEL = ("model.name", "model.size", "server.started")
_TRIED = "The usual fix was tried with this model, and measured slower. Leave it as it is."


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    subject: Subject
    title: str
    evidence: list[str]
    fix: list[str]
    settings: dict[str, str] = field(default_factory=dict)  # server settings to change, named as in config.*
    server: Subject | None = None  # the server that the settings are for
    # The phases that it slows, and the kinds of loss that it is charged with. Schema 4 stored neither.
    costs: Sequence[str] = ("prefill", "decode")
    moves: dict[str, dict[str, int]] = field(default_factory=dict)  # by step: 1 for what it raises, -1 if it lowers
    is_catch_all: bool = False
    setup: Value | None = None  # of its server
    model: Values = field(default_factory=dict)  # the signals that tell the model and the start that it is about
    client: str | None = None  # None if its rule does not tell clients apart, and "" for those without a name
    cost: tuple[float, bool] | None = None  # seconds, and whether that is an estimate, if its rule works them out

    @property
    def key(self) -> AlertKey:
        return self.rule, self.subject, self.client or ""


@dataclass(frozen=True)
class Line:
    """A line of evidence or a step of a fix."""

    text: Template
    condition: Evaluate | None = None
    settings: dict[str, Template] = field(default_factory=dict)
    moves: dict[str, int] = field(default_factory=dict)
    set_from: str | None = None  # a signal that holds settings, as JSON

    def applies(self, values: Values, series: Sequence[Series]) -> bool:
        return self.condition is None or self.condition(values, series) is True

    def render(self, values: Values, series: Sequence[Series]) -> "Wording":
        text, is_complete = self.text.render(values, series)
        settings: dict[str, str] = json.loads(str(values[self.set_from])) if self.set_from in values else {}
        for name, template in self.settings.items():
            settings[name], is_known = template.render(values, series, plain=True)
            is_complete = is_complete and is_known
        return Wording(text, {name: value for name, value in settings.items() if value}, is_complete, self.moves)


class Wording(NamedTuple):
    text: str
    settings: dict[str, str]
    is_complete: bool  # every value in it was known
    moves: dict[str, int]


@dataclass(frozen=True)
class Rule:
    spec: RuleSpec
    places: tuple[Place, ...]  # where it is defined, then where it is overridden
    section: str
    about: Side
    sides: frozenset[Side]
    signals: frozenset[str]  # every signal that the rule names
    condition_signals: frozenset[str]  # the signals in `when` and `clear`
    deciding_signals: frozenset[str]  # the signals in `while` and `when`
    inputs: frozenset[str]  # signals whose change can alter the verdict or a window; "request" for any request
    on_event: bool
    sees_sleep: bool  # the rule keeps running while the server sleeps
    active: Evaluate | None
    when: Evaluate
    clear: Evaluate | None
    hint_if: Evaluate | None
    refuted_if: Evaluate | None  # it has no windows
    cost: Evaluate | None
    title: Template
    evidence: tuple[Line, ...]
    fix: tuple[Line, ...]
    windows: tuple[WindowPlan, ...]
    while_windows: tuple[WindowPlan, ...]

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def costs(self) -> list[str]:
        return [*self.spec.slows, *self.spec.costs]

    @property
    def is_about_a_model(self) -> bool:
        """A server that was down is mended by starting it with any model, and a crash has happened all the same."""
        return self.about == Side.SERVER and not self.on_event and "server.up" not in self.deciding_signals

    @property
    def command(self) -> str | None:
        """The one command that runs it, since nothing else has its signals. None for a rule of the checklist."""
        return next((name for name in ("probe", "trace") if self.depends_on((f"{name}.",))), None)

    def depends_on(self, signals: tuple[str, ...]) -> bool:
        """Whether `while` or `when` names any of these signals. A name that ends in a dot is a prefix."""
        prefixes = tuple(name for name in signals if name.endswith("."))
        return any(name in signals or name.startswith(prefixes) for name in self.deciding_signals)

    def severity(self, values: Values, series: Sequence[Series]) -> Severity:
        return Severity.INFO if self.hint_if and self.hint_if(values, series) else self.spec.severity

    def finding(self, subject: Subject, server: Subject | None, values: Values, series: Sequence[Series]) -> Finding:
        evidence = [line.text.render(values, series) for line in self.evidence if line.applies(values, series)]
        applicable = [step.render(values, series) for step in self.fix if step.applies(values, series)]
        steps = [step for step in applicable if step.is_complete]
        # Steps are alternatives in order of preference, so the command follows the first that sets anything.
        settings = next((step.settings for step in steps if step.settings), {})
        was_tried = bool(self.spec.slows) and not self.spec.catch_all and _measured_slower(settings, values)
        tells_changes = "request.changed" in self.signals
        client = client_of(values) if self.spec.per_client else None
        return Finding(
            rule=self.id,
            severity=Severity.INFO if was_tried else self.severity(values, series),
            subject=subject,
            title=self.title.render(values, series)[0] + (f" for {client}" if client else ""),
            evidence=[
                *(text for text, complete in evidence if complete),
                *_what_changed(() if tells_changes else self.spec.slows, values),
            ],
            # Advice with a gap in it is better than none.
            fix=[_TRIED] if was_tried else [step.text for step in steps or applicable],
            settings={} if was_tried else settings,
            server=server,
            costs=self.costs,
            moves={step.text: step.moves for step in steps or applicable if step.moves and not was_tried},
            is_catch_all=self.spec.catch_all,
            setup=values.get("server.setup"),
            model={name: values[name] for name in _OF_A_MODEL if name in values and self.is_about_a_model},
            client=client,
            cost=(float(cost), is_about(cost)) if (cost := self.cost and self.cost(values, series)) else None,
        )


def _measured_slower(settings: dict[str, str], values: Values) -> bool:
    """Whether the settings include a change that has made this model slower before."""
    setbacks = json.loads(str(values.get("server.slower_with", "[]"))) if settings else ()
    return any(setback.items() <= settings.items() for setback in setbacks)


def _what_changed(phases: Sequence[str], values: Values) -> Iterator[str]:
    """What has changed since the slowed phase was last quick. Nothing is said without a history to tell."""
    for phase in sorted(phases):
        now, before = (float(values.get(f"request.{phase}_{key}", 0)) for key in ("rate", "before"))
        if now and NOISE * now < before:
            changed, mark = values.get("request.changed", "none"), ABOUT * is_estimate(f"request.{phase}_rate", values)
            was, since = format_value(before, TOKEN_RATE), mark + format_value(now, TOKEN_RATE)
            if changed == "none":
                yield "The build, the driver and the flags are the same as when it was quick."
            else:
                yield f"Since {changed}, {phase} has gone from {was} to {since}."
            return
