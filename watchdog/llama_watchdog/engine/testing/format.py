"""Reads a rule test file into timelines."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from llama_watchdog.engine.facts import FACTS, sources_of
from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.subjects import Side, Subject, subject_of
from llama_watchdog.model.units import Value, parse_value
from llama_watchdog.model.wording import unknown_name
from llama_watchdog.userfiles.document import Document, KeyPath
from llama_watchdog.userfiles.problems import BadInputError, Place
from llama_watchdog.userfiles.schema import Duration, OneOrMore, Schema, SeverityName, one_of, problem_in, validate

TICK = 2.0
MAX_TICKS = 200_000
OUTCOMES = ("quiet", "pending", "firing", "explained", "resolved", "expired")
DEFAULT_NAME = "main"


def _subject(text: object) -> Subject:
    """`gpu`, `server` or `server@b`."""
    side, _, name = str(text).partition("@")
    return subject_of(Side(one_of("subject", Side)(side)), name or DEFAULT_NAME)


Outcome = Annotated[str, BeforeValidator(one_of("outcome", OUTCOMES))]
Texts = Annotated[list[str], OneOrMore]


class _TestFile(Schema):
    given: Any = None  # a place for YAML anchors
    tests: dict[str, dict[str, Annotated[list[dict[str, Any]], OneOrMore]]] = Field(default_factory=dict)


class StepSpec(Schema):
    """A step without its signals."""

    for_: Duration | None = Field(None, alias="for")
    requests: int = Field(1, ge=1, le=MAX_TICKS)
    gone: Annotated[list[Annotated[Subject, BeforeValidator(_subject)]], OneOrMore] = Field(default_factory=list)
    repeat: int = Field(1, ge=1, le=MAX_TICKS)
    steps: Annotated[list[dict[str, Any]], OneOrMore] = Field(default_factory=list)
    expect: Outcome | None = None
    others: dict[str, Outcome] = Field(default_factory=dict)
    messages: int | None = None
    severity: SeverityName | None = None
    says: Texts = Field(default_factory=list)
    never_says: Texts = Field(default_factory=list)
    sets: dict[str, str] | None = None


_CHECKS = {"expect", "others", "messages", "severity", "says", "never_says", "sets"}


@dataclass(frozen=True)
class Assignment:
    subject: Subject
    signal: str
    first: Value | None
    last: Value | None  # differs from `first` in a ramp


@dataclass(frozen=True)
class Step:
    place: Place
    spec: StepSpec
    assignments: list[Assignment] = field(default_factory=list)
    inner: list["Step"] = field(default_factory=list)

    @property
    def ticks(self) -> int:
        """The step's own samples, without those of the steps inside it."""
        if self.spec.for_ is None and self.inner:
            return 0
        return max(self.spec.requests, round((self.spec.for_ or 0) / TICK))

    def total_ticks(self) -> int:
        return self.ticks + self.spec.repeat * sum(step.total_ticks() for step in self.inner)

    def checks_something(self) -> bool:
        return bool(self.spec.model_fields_set & _CHECKS) or any(step.checks_something() for step in self.inner)


@dataclass(frozen=True)
class Timeline:
    rule: str
    name: str
    steps: list[Step]


def read_timelines(document: Document, rule_ids: list[str]) -> Iterator[Timeline]:
    for rule, tests in validate(_TestFile, document).tests.items():
        if rule not in rule_ids:
            raise BadInputError.at(document.key_place(("tests", rule)), unknown_name("rule", rule, rule_ids))
        for name, raw_steps in tests.items():
            path = ("tests", rule, name)
            steps = [_step(document, (*path, index), raw, rule_ids) for index, raw in enumerate(raw_steps)]
            if not any(step.checks_something() for step in steps):
                raise BadInputError.at(document.key_place(path), "this test checks nothing; add an 'expect'")
            if sum(step.total_ticks() for step in steps) > MAX_TICKS:
                raise BadInputError.at(document.key_place(path), f"a test has at most {MAX_TICKS:,} samples")
            yield Timeline(rule, name, steps)


def _step(document: Document, path: KeyPath, raw: dict[str, Any], rule_ids: list[str]) -> Step:
    try:
        spec = StepSpec.model_validate({key: value for key, value in raw.items() if "." not in key})
    except ValidationError as failure:
        raise BadInputError(*(problem_in(document, error, path) for error in failure.errors())) from None
    for other in spec.others.keys() - set(rule_ids):
        raise BadInputError.at(document.key_place((*path, "others", other)), unknown_name("rule", other, rule_ids))
    if spec.repeat > 1 and not spec.steps:
        raise BadInputError.at(document.key_place((*path, "repeat")), "'repeat' needs 'steps' to repeat")
    assignments = [_assignment(document, (*path, key), key, value) for key, value in raw.items() if "." in key]
    inner = [_step(document, (*path, "steps", index), step, rule_ids) for index, step in enumerate(spec.steps)]
    return Step(document.place(path), spec, assignments, inner)


def _assignment(document: Document, path: KeyPath, key: str, text: Any) -> Assignment:
    name, _, owner = key.partition("@")
    if name in FACTS:
        message = f"{name} is worked out from other signals, so set those: {', '.join(sorted(sources_of(name)))}"
        raise BadInputError.at(document.key_place(path), message)
    if name not in SIGNALS:
        raise BadInputError.at(document.key_place(path), unknown_name("signal", name, SIGNALS))
    signal = SIGNALS[name]
    subject = subject_of(signal.side, owner or DEFAULT_NAME)
    if text in (None, "unknown"):
        return Assignment(subject, name, None, None)
    try:
        if not isinstance(text, str):
            raise ValueError("expected one value")
        if signal.choices and text not in signal.choices:
            raise ValueError(unknown_name("value", text, signal.choices))
        first, _, last = text.partition(" to ") if signal.unit.is_numeric else (text, "", "")
        return Assignment(subject, name, parse_value(first, signal.unit), parse_value(last or first, signal.unit))
    except ValueError as error:
        raise BadInputError.at(document.place(path), f"{name}: {error}") from None
