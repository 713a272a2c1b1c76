"""Turns a checked expression into a function. None is unknown, and logic is three-valued."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llama_watchdog.engine.expr.checker import Window
from llama_watchdog.engine.expr.syntax import Binary, Call, Choices, Literal, Name, Node, Unary
from llama_watchdog.engine.expr.windows import Evaluate, Series, WindowPlan, is_about, marked
from llama_watchdog.engine.facts import FACTS, Fact
from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.marks import ABOUT, is_estimate
from llama_watchdog.model.subjects import Values, digest
from llama_watchdog.model.units import Value, plain_value

Operator = Callable[[Any, Any], Value | None]


def _finite(arithmetic: Callable[[float, float], float]) -> Callable[[float, float], float | None]:
    def apply(left: float, right: float) -> float | None:
        try:
            result = arithmetic(left, right)
        except (ZeroDivisionError, OverflowError):
            return None
        return marked(result, ABOUT * (is_about(left) or is_about(right))) if math.isfinite(result) else None

    return apply


_OPERATORS: dict[str, Operator] = {
    "+": _finite(operator.add),
    "-": _finite(operator.sub),
    "*": _finite(operator.mul),
    "/": _finite(operator.truediv),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "in": lambda part, text: part in text,
}
_UNARY: dict[str, Callable[[Any], Value]] = {"not": operator.not_, "-": operator.neg, "number": plain_value}
_UNARY["token"] = lambda place: f"{ABOUT * is_about(place)}token {place:,.0f}"


class Compiler:
    """Compiles the expressions of one rule, and collects the windows that they share."""

    def __init__(self) -> None:
        self.windows: list[WindowPlan] = []  # inner ones first, the order in which to feed them
        self.window_signals: set[str] = set()
        self._compiled: dict[Node, Evaluate] = {}

    def compile(self, node: Node) -> Evaluate:
        """Equal nodes share one function, so a window that a rule names twice is kept once."""
        if node not in self._compiled:
            self._compiled[node] = self._function(node)
        return self._compiled[node]

    def _function(self, node: Node) -> Evaluate:
        match node:
            case Literal(value=value):
                return lambda values, series: value
            case Name(name=name):
                return _signal(name)
            case Window():
                position = self._add_window(node)
                return lambda values, series: series[position].value()
            case (
                Unary(operator=name, operand=operand) | Call(function="number" | "token" as name, arguments=(operand,))
            ):
                function, inner = _UNARY[name], self.compile(operand)
                return lambda values, series: None if (a := inner(values, series)) is None else function(a)
            case Call(function="known", arguments=(argument,)):
                inner = self.compile(argument)
                return lambda values, series: inner(values, series) is not None
            case Call(function="default", arguments=(argument, fallback)):
                inner, other = self.compile(argument), self.compile(fallback)
                return lambda values, series: other(values, series) if (a := inner(values, series)) is None else a
            case Binary():
                return self._binary(node)
        raise AssertionError(f"the checker let through {node}")

    def _binary(self, node: Binary) -> Evaluate:
        if node.operator in ("and", "or"):
            return _logic(node.operator == "or", [self.compile(each) for each in _chained(node, node.operator)])
        if isinstance(node.right, Literal):
            return self._with_constant(_OPERATORS[node.operator], node.left, node.right.value)
        left = self.compile(node.left)
        if isinstance(node.right, Choices):
            return _logic(True, [_strict(operator.eq, left, self.compile(item)) for item in node.right.items])
        return _strict(_OPERATORS[node.operator], left, self.compile(node.right))

    def _with_constant(self, function: Operator, left: Node, constant: Value) -> Evaluate:
        """Most comparisons are with a constant. Reading it in place saves a call or two in each."""
        if isinstance(left, Name) and left.name not in FACTS:
            name = left.name
            return lambda values, series: None if (a := values.get(name)) is None else function(a, constant)
        operand = self.compile(left)
        return lambda values, series: None if (a := operand(values, series)) is None else function(a, constant)

    def _add_window(self, window: Window) -> int:
        value = self.compile(window.value)
        where = self.compile(window.where) if window.where else None
        self.window_signals |= window.signals
        self.windows.append(
            WindowPlan(digest(window), window.function, value, where, window.span, window.in_requests, window.stream)
        )
        return len(self.windows) - 1


def _signal(name: str) -> Evaluate:
    """An estimate stays marked through arithmetic, `default` and windows, so that any text made of it says so."""
    if name in FACTS:
        return _fact(FACTS[name])
    listed = f"{name.partition('.')[0]}.estimated"
    if listed not in SIGNALS or not SIGNALS[name].unit.is_numeric:
        return lambda values, series: values.get(name)

    def read(values: Values, series: Sequence[Series]) -> Value | None:
        value = values.get(name)
        return marked(float(value), ABOUT) if listed in values and value and is_estimate(name, values) else value

    return read


def _fact(fact: Fact) -> Evaluate:
    """A number that is chosen among the inputs keeps its own mark. One that is computed takes on theirs."""
    compute, inputs, readers = fact.compute, fact.inputs, [_signal(name) for name in fact.inputs]
    if not fact.unit.is_numeric and FACTS.keys().isdisjoint(inputs):
        return lambda values, series: compute(*map(values.get, inputs))

    def read(values: Values, series: Sequence[Series]) -> Value | None:
        given = [reader(values, series) for reader in readers]
        value = compute(*given)
        if isinstance(value, float) and all(value is not each for each in given):
            return marked(value, ABOUT * any(map(is_about, given)))
        return value

    return read


def _chained(node: Node, name: str) -> list[Node]:
    """The operands of `a and b and c`, which the grammar nests."""
    if isinstance(node, Binary) and node.operator == name:
        return _chained(node.left, name) + _chained(node.right, name)
    return [node]


def _strict(function: Operator, left: Evaluate, right: Evaluate) -> Evaluate:
    def evaluate(values: Values, series: Sequence[Series]) -> Value | None:
        if (a := left(values, series)) is None or (b := right(values, series)) is None:
            return None
        return function(a, b)

    return evaluate


def _logic(decisive: bool, operands: list[Evaluate]) -> Evaluate:
    """`or` is decided by one true operand and `and` by one false, whatever else is unknown."""

    def evaluate(values: Values, series: Sequence[Series]) -> Value | None:
        result: bool | None = not decisive
        for operand in operands:
            value = operand(values, series)
            if value is None:
                result = None
            elif bool(value) is decisive:
                return decisive
        return result

    return evaluate
