"""Builds one rule from its definition and overrides, placing each mistake in the file that made it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from llama_watchdog.engine.expr.checker import Checker, LetError, Param
from llama_watchdog.engine.expr.evaluator import Compiler
from llama_watchdog.engine.expr.syntax import KEYWORDS, Choices, ExpressionError, Literal
from llama_watchdog.engine.expr.template import Template, parse_template
from llama_watchdog.engine.expr.windows import Evaluate
from llama_watchdog.engine.rules.format import FixSpec, LineSpec, RuleSpec
from llama_watchdog.engine.rules.rule import Line, Rule
from llama_watchdog.model import units
from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.subjects import Side
from llama_watchdog.model.wording import nearest, shortened, unknown_name
from llama_watchdog.runtimes.llama_server.flags import SETTABLE, UNSET
from llama_watchdog.userfiles.document import Document, KeyPath
from llama_watchdog.userfiles.problems import BadInputError, Place, Problem

Result = TypeVar("Result")

_EXPRESSION_KEYS = ("let", "while", "when", "clear", "hint_if", "refuted_if", "cost", "title", "evidence", "fix")


@dataclass(frozen=True)
class Entry:
    """One item of a `rules:` list."""

    spec: RuleSpec
    document: Document
    index: int

    def place(self, *path: str | int, offset: int | None = None) -> Place:
        return self.document.place(("rules", self.index, *path), offset)

    def key_place(self, *path: str | int) -> Place:
        return self.document.key_place(("rules", self.index, *path))

    def gives(self, key: str) -> bool:
        return bool({key, f"{key}_"} & self.spec.model_fields_set)


def entry_giving(entries: Sequence[Entry], key: str) -> Entry:
    return next((entry for entry in reversed(entries) if entry.gives(key)), entries[0])


def _entry_letting(entries: Sequence[Entry], name: str) -> Entry:
    return next(entry for entry in reversed(entries) if name in entry.spec.let)


def _merged(entries: Sequence[Entry]) -> RuleSpec:
    spec = entries[0].spec
    for entry in entries[1:]:
        given = {key: getattr(entry.spec, key) for key in entry.spec.model_fields_set}
        joined = {"params": spec.params | entry.spec.params, "let": spec.let | entry.spec.let}
        spec = spec.model_copy(update=given | joined)
    return spec


def _literal(text: str) -> Literal:
    if quoted := re.fullmatch(r"""(["'])(.*)\1""", text):  # for text such as '70b', which reads as a size
        return Literal(0, quoted[2], units.TEXT)
    if text.lower() in ("true", "false"):
        return Literal(0, text.lower() == "true", units.BOOLEAN)
    if re.match(r"[-+.]?\d", text):
        return Literal(0, *units.parse_quantity(text))
    return Literal(0, text, units.TEXT)


def _param(value: str | list[str], before: Param | None) -> Param:
    """An overridden param keeps its unit, so that a wrong unit is reported in the override's file."""
    if isinstance(before, Literal):
        if isinstance(value, list):
            raise ValueError(f"expected {before.unit.noun}, not a list")
        return Literal(0, units.parse_value(value, before.unit), before.unit)
    if isinstance(value, str) and before is None:
        return _literal(value)
    like = before.items[0] if before and before.items else None
    items = [value] if isinstance(value, str) else value
    return Choices(0, tuple(_param(item, like if isinstance(like, Literal) else None) for item in items))


def _setting(name: str, template: Template) -> Template:
    """The value of a `set:`, checked against its signal. A constant is brought into base units."""
    signal, parts = SIGNALS[f"config.{name}"], [part for part in template.parts if part]
    if len(parts) > 1:
        raise ExpressionError("a setting is one value, or one {expression}", 0)
    if not parts or parts[0] == UNSET or (name == "gpu_layers" and parts[0] in ("all", "auto")):
        return template
    if not isinstance(part := parts[0], str):
        if not (part[1].fits(signal.unit) or (part[1] == units.NUMBER and signal.unit == units.TOKENS)):
            raise ExpressionError(f"this is {part[1].noun}, where {signal.unit.noun} is needed", 0)
        return template
    text = {"true": "on", "false": "off"}.get(part, part) if signal.choices else part
    if signal.choices and text not in signal.choices:
        raise ExpressionError(unknown_name("value", text, signal.choices), 0)
    try:
        return Template((units.plain_value(units.parse_value(text, signal.unit)),))
    except ValueError as error:
        raise ExpressionError(f"{name}: {error}", 0) from None


def _excepted(condition: Evaluate | None, exception: Evaluate) -> Evaluate:
    return lambda values, series: not exception(values, series) and (condition is None or condition(values, series))


class RuleBuilder:
    def __init__(self, entries: Sequence[Entry]) -> None:
        """The first entry defines the rule and the others override it."""
        self._entries = entries
        self._spec = _merged(entries)
        self._problems: list[Problem] = []
        self._checker = Checker(self._params(), self._spec.let)
        self._compiler = Compiler()
        self._while_compiler = Compiler()
        self._signals: dict[str, set[str]] = {}  # for each key of the rule, the signals that it names

    def build(self) -> Rule:
        """Raises BadInputError."""
        spec = self._spec
        self._check_let_names()
        if self._problems:
            raise BadInputError(*self._problems)
        active, when = self._condition(spec.while_, "while"), self._condition(spec.when, "when")
        clear, hint_if = self._condition(spec.clear, "clear"), self._condition(spec.hint_if, "hint_if")
        refuted_if = self._condition(spec.refuted_if, "refuted_if")
        cost = self._located(("cost",), partial(self._seconds, spec.cost)) if spec.cost else None
        title = self._template(spec.title, "title")
        evidence = tuple(self._line(line, "evidence", index) for index, line in enumerate(spec.evidence))
        fix = tuple(self._line(step, "fix", index) for index, step in enumerate(spec.fix))
        self._check_required_keys()
        if not self._problems:
            self._check_overridden_params()
            self._check_unused_lets()
        if self._problems or when is None:
            raise BadInputError(*self._problems)

        signals = self._named_in(*self._signals)
        if cost and not any(name.startswith("trace.") for name in self._named_in("while", "when")):
            message = "'cost' is for the rules of trace; a rule of the checklist names its kinds of loss in 'costs'"
            raise BadInputError.at(entry_giving(self._entries, "cost").key_place("cost"), message)
        sides = {SIGNALS[name].side for name in signals}
        if spec.per_client or any(step.settings or step.set_from for step in fix):
            sides.add(Side.SERVER)
        about = spec.about or next((side for side in (Side.SERVER, Side.GPU) if side in sides), Side.HOST)
        on_event = any(name.startswith("event.") for name in self._named_in("when"))
        inputs = self._named_in("while", "when", "clear") | self._compiler.window_signals
        return Rule(
            spec=spec,
            places=tuple(entry.place() for entry in self._entries),
            section=Path(self._entries[0].document.name).stem,
            about=about,
            sides=frozenset(sides | {about}),
            signals=signals,
            condition_signals=self._named_in("when", "clear"),
            deciding_signals=self._named_in("while", "when"),
            inputs=frozenset("request" if name.startswith("request.") else name for name in inputs),
            on_event=on_event,
            sees_sleep=on_event or "server.state" in self._named_in("while", "when"),
            active=active,
            when=when,
            clear=clear,
            hint_if=hint_if,
            refuted_if=refuted_if,
            cost=cost,
            title=title,
            evidence=evidence,
            fix=fix,
            windows=tuple(self._compiler.windows),
            while_windows=tuple(self._while_compiler.windows),
        )

    def _named_in(self, *keys: str) -> frozenset[str]:
        return frozenset(name for key in keys for name in self._signals.get(key, ()))

    def _params(self) -> dict[str, Param]:
        params: dict[str, Param] = {}
        for entry in self._entries:
            for name, value in entry.spec.params.items():
                try:
                    params[name] = _param(value, None if entry.gives("when") else params.get(name))
                except ValueError as error:
                    self._problems.append(Problem(entry.place("params", name), f"{name}: {error}"))
        return params

    def _check_required_keys(self) -> None:
        for key in ("when", "title", "fix"):
            if not getattr(self._spec, key):
                place = entry_giving(self._entries, key).place(key)
                self._problems.append(Problem(place, f"rule '{self._spec.id}' needs a '{key}'"))

    def _check_overridden_params(self) -> None:
        """A misspelt param in an override would otherwise change nothing, silently."""
        defined = self._entries[0].spec.params
        for entry in self._entries[1:]:
            for name in entry.spec.params.keys() - defined.keys() - self._checker.used_params:
                self._problems.append(Problem(entry.key_place("params", name), unknown_name("param", name, defined)))

    def _check_let_names(self) -> None:
        """Signals and params have a dot and functions a bracket, so only a keyword could clash with a let."""
        for entry in self._entries:
            for name in entry.spec.let:
                if name.lower() in KEYWORDS or not re.fullmatch(r"[A-Za-z_]\w*", name):
                    message = "a let's name is one word, such as is_slow, and none of: " + ", ".join(KEYWORDS)
                    self._problems.append(Problem(entry.key_place("let", name), message))

    def _check_unused_lets(self) -> None:
        """A let may be left unused only by a later override, which can replace the text that named it."""
        for index, entry in enumerate(self._entries):
            if any(later.gives(key) for later in self._entries[index + 1 :] for key in _EXPRESSION_KEYS):
                continue
            earlier = [name for before in self._entries[:index] for name in before.spec.let]
            for name in entry.spec.let:
                if name not in self._checker.used_lets:
                    match = None if name in earlier else nearest(name, earlier)
                    hint = f"; did you mean '{match}'?" if match else ""
                    message = f"nothing uses the let '{shortened(name)}'{hint}"
                    self._problems.append(Problem(entry.key_place("let", name), message))

    def _condition(self, text: str | None, *path: str | int) -> Evaluate | None:
        if not text:
            return None
        return self._located(path, lambda: self._compile(text, path, condition=True)[0])

    def _seconds(self, text: str) -> Evaluate:
        evaluate, unit = self._compile(text, ("cost",))
        if unit != units.SECONDS:
            raise ExpressionError(f"this is {unit.noun}, where {units.SECONDS.noun} is needed", 0)
        return evaluate

    def _template(self, text: str, *path: str | int) -> Template:
        return self._located(path, partial(self._parse_template, text, path)) or Template(())

    def _parse_template(self, text: str, path: KeyPath) -> Template:
        template = parse_template(text, lambda inner: self._compile(inner, path))
        return _setting(str(path[-1]), template) if "set" in path else template

    def _line(self, line: LineSpec, key: str, index: int) -> Line:
        settings = {}
        for name, value in line.set.items() if isinstance(line, FixSpec) else ():
            if name in SETTABLE:
                settings[name] = self._template(value, key, index, "set", name)
            else:
                place = entry_giving(self._entries, key).key_place(key, index, "set", name)
                self._problems.append(Problem(place, unknown_name("setting", name, SETTABLE)))
        text = self._template(line.text, key, index, "text")
        moves = dict.fromkeys(line.raises, 1) | dict.fromkeys(line.lowers, -1) if isinstance(line, FixSpec) else {}
        set_from = line.set_from if isinstance(line, FixSpec) else None
        condition = self._condition(line.if_, key, index, "if")
        if exception := self._condition(line.unless, key, index, "unless"):
            condition = _excepted(condition, exception)
        return Line(text, condition, settings, moves, set_from)

    def _compile(self, text: str, path: KeyPath, condition: bool = False) -> tuple[Evaluate, units.Unit]:
        checked = self._checker.condition(text) if condition else self._checker.expression(text)
        self._signals.setdefault(str(path[0]), set()).update(checked.signals)
        compiler = {"while": self._while_compiler, "refuted_if": Compiler()}.get(str(path[0]), self._compiler)
        evaluate = compiler.compile(checked.node)
        if path[0] == "refuted_if" and compiler.windows:
            raise ExpressionError("refuted_if takes no window, since it is asked after the alert has ended too", 0)
        return evaluate, checked.unit

    def _located(self, path: KeyPath, make: Callable[[], Result]) -> Result | None:
        """Runs `make`, and records its mistake with the place in the file."""
        uses_before = len(self._checker.used_lets)
        try:
            return make()
        except ExpressionError as failure:
            error, entry = failure, entry_giving(self._entries, str(path[0]))
        except LetError as failure:
            error, entry, path = failure.cause, _entry_letting(self._entries, failure.name), ("let", failure.name)
        problem = Problem(entry.place(*path, offset=error.offset), str(error))
        # If a later file has replaced a let that this text names, that file is the one to mend.
        for name in self._checker.used_lets[uses_before:]:
            giver = _entry_letting(self._entries, name)
            if self._entries.index(giver) > self._entries.index(entry):
                message = f"{name} does not suit its use at {entry.place(*path)}: {error}"
                problem = Problem(giver.place("let", name), message)
        self._problems.append(problem)
        return None
