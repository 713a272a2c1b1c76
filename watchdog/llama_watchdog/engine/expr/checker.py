"""Checks the names, types and units of an expression, and resolves its params, lets and windows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from llama_watchdog.engine.expr.syntax import Binary, Call, Choices, ExpressionError, Literal, Name, Node, Unary, parse
from llama_watchdog.engine.facts import RULE_SIGNALS, sources_of
from llama_watchdog.model import units
from llama_watchdog.model.units import BOOLEAN, NUMBER, REQUESTS, SECONDS, SHARE, TEXT, Unit
from llama_watchdog.model.wording import unknown_name

MAX_NESTING = 60
MAX_LET_CHARACTERS = 50_000  # in one rule, counted at each use: lets that name each other can double with each line
MAX_WINDOW_REQUESTS = 10_000
MAX_WINDOW_DAYS = 7

WINDOW_FUNCTIONS = ("avg", "median", "min", "max", "sum", "count", "share", "change", "last")
_ARGUMENT_COUNTS = {"known": 1, "default": 2, "number": 1, "token": 1} | dict.fromkeys(WINDOW_FUNCTIONS, 2)
_USAGE = {"known": "known(x)", "default": "default(x, value)", "number": "number(x)", "token": "token(x)"}

Param = Literal | Choices


@dataclass(frozen=True)
class Window(Node):
    function: str
    value: Node
    where: Node | None
    span: float
    in_requests: bool
    stream: str | None  # "request" or an event's name; None for signals that are sampled
    signals: frozenset[str] = field(repr=False)


@dataclass(frozen=True)
class Checked:
    node: Node
    unit: Unit
    signals: frozenset[str] = frozenset()
    streams: frozenset[str] = frozenset()  # "request" and the events that it reads outside any window


def _joined(node: Node, unit: Unit, *parts: Checked) -> Checked:
    signals = frozenset().union(*(part.signals for part in parts))
    return Checked(node, unit, signals, frozenset().union(*(part.streams for part in parts)))


class LetError(Exception):
    """A mistake in the text of a let. It is no ExpressionError, whose offset is into the text that names the let."""

    def __init__(self, name: str, cause: ExpressionError) -> None:
        self.name, self.cause = name, cause


@dataclass
class Checker:
    params: Mapping[str, Param] = field(default_factory=dict)
    lets: Mapping[str, str] = field(default_factory=dict)
    used_params: set[str] = field(default_factory=set)
    used_lets: list[str] = field(default_factory=list)  # once for each use
    _open_lets: list[str] = field(default_factory=list)  # being checked, outermost first
    _let_characters: int = 0
    _depth: int = 0

    def expression(self, text: str) -> Checked:
        return self._value(parse(text))

    def condition(self, text: str) -> Checked:
        return self._condition(parse(text))

    def _check(self, node: Node) -> Checked:
        if self._depth >= MAX_NESTING:
            raise ExpressionError(f"the expression is nested more than {MAX_NESTING} levels deep", node.offset)
        self._depth += 1
        try:
            match node:
                case Name():
                    return self._name(node)
                case Unary():
                    return self._unary(node)
                case Binary():
                    return self._binary(node)
                case Call():
                    return self._call(node)
                case Literal():
                    return Checked(node, node.unit)
            raise ExpressionError("a list can only follow 'in'", node.offset)
        finally:
            self._depth -= 1

    def _value(self, node: Node) -> Checked:
        checked = self._check(node)
        if checked.unit == REQUESTS:
            raise ExpressionError("'requests' only measures a window; write a plain number", node.offset)
        return checked

    def _condition(self, node: Node) -> Checked:
        checked = self._value(node)
        if checked.unit != BOOLEAN:
            message = f"this is {checked.unit.noun}, where a condition is needed; compare it with something"
            raise ExpressionError(message, node.offset)
        return checked

    def _number(self, node: Node) -> Checked:
        checked = self._value(node)
        if not checked.unit.is_numeric:
            raise ExpressionError(f"this is {checked.unit.noun}, where a number is needed", node.offset)
        return checked

    def _name(self, node: Name) -> Checked:
        if param := self._param(node):
            return self._check(param)
        if node.name in self.lets:
            return self._let(node)
        if node.name not in RULE_SIGNALS:
            names = [*RULE_SIGNALS, *(f"params.{name}" for name in self.params), *self.lets]
            message = unknown_name("signal", node.name, names)
            raise ExpressionError(message + ("" if "." in node.name else " (text needs quotes)"), node.offset)
        signals = sources_of(node.name)
        points = (name for name in signals if name.startswith(("request.", "event.")))
        streams = frozenset("request" if name.startswith("request.") else name for name in points)
        return Checked(node, RULE_SIGNALS[node.name].unit, signals, streams)

    def _let(self, node: Name) -> Checked:
        """Gives the same tree as the let's expression written in place, and so the same windows and signals."""
        name, text = node.name, self.lets[node.name]
        if name in self._open_lets:
            cycle = [*self._open_lets[self._open_lets.index(name) :], name]
            raise ExpressionError(f"'let' forms a cycle: {' -> '.join(cycle)}", node.offset)
        self._let_characters += len(text)
        if self._let_characters > MAX_LET_CHARACTERS:
            message = f"written out at each use, a rule's lets may come to at most {MAX_LET_CHARACTERS:,} characters"
            raise ExpressionError(message, node.offset)
        self.used_lets.append(name)
        self._open_lets.append(name)
        try:
            checked = self._check(parse(text))
        except ExpressionError as error:
            raise LetError(name, error) from None
        finally:
            self._open_lets.pop()
        return replace(checked, node=replace(checked.node, offset=node.offset))

    def _param(self, node: Node) -> Param | None:
        if not (isinstance(node, Name) and node.name.startswith("params.")):
            return None
        name = node.name.removeprefix("params.")
        if name not in self.params:
            raise ExpressionError(unknown_name("param", name, self.params), node.offset)
        self.used_params.add(name)
        return replace(self.params[name], offset=node.offset)

    def _unary(self, node: Unary) -> Checked:
        operand = self._condition(node.operand) if node.operator == "not" else self._number(node.operand)
        if node.operator == "-" and isinstance(operand.node, Literal):
            return Checked(Literal(node.offset, -float(operand.node.value), operand.unit), operand.unit)
        return replace(operand, node=replace(node, operand=operand.node))

    def _binary(self, node: Binary) -> Checked:
        if node.operator == "in":
            return self._membership(node)
        if node.operator in ("and", "or"):
            left, right, unit = self._condition(node.left), self._condition(node.right), BOOLEAN
        elif node.operator in ("==", "!="):
            left, right, unit = self._value(node.left), self._value(node.right), BOOLEAN
            _common_unit(left, right, "compare")
        else:
            left, right = self._number(node.left), self._number(node.right)
            if node.operator in ("*", "/"):
                unit = units.combine(left.unit, right.unit, divide=node.operator == "/")
            elif node.operator in ("+", "-"):
                unit = _common_unit(left, right, "combine")
            else:
                _common_unit(left, right, "compare")
                unit = BOOLEAN
        return _joined(replace(node, left=left.node, right=right.node), unit, left, right)

    def _membership(self, node: Binary) -> Checked:
        left, among = self._value(node.left), self._param(node.right) or node.right
        if isinstance(among, Choices):
            items = [self._value(item) for item in among.items]
            for item in items:
                _common_unit(left, item, "compare")
            choices = replace(among, items=tuple(item.node for item in items))
            return _joined(replace(node, left=left.node, right=choices), BOOLEAN, left, *items)
        right = self._value(among)
        if (left.unit, right.unit) != (TEXT, TEXT):
            raise ExpressionError("'in' takes a list in [brackets], or text on both sides", among.offset)
        return _joined(replace(node, left=left.node, right=right.node), BOOLEAN, left, right)

    def _call(self, node: Call) -> Checked:
        if node.function not in _ARGUMENT_COUNTS:
            raise ExpressionError(unknown_name("function", node.function, _ARGUMENT_COUNTS), node.offset)
        is_window = node.function in WINDOW_FUNCTIONS
        if len(node.arguments) != _ARGUMENT_COUNTS[node.function] or (node.where and not is_window):
            usage = _USAGE.get(node.function, f"{node.function}(x, 30s) or {node.function}(x where y, 5 requests)")
            raise ExpressionError(f"{node.function} is written as {usage}", node.offset)
        if is_window:
            return self._window(node)
        check = self._number if node.function in ("number", "token") else self._value
        parts = [check(argument) for argument in node.arguments]
        if node.function == "default":
            unit = _common_unit(parts[0], parts[1], "combine")
        else:
            unit = BOOLEAN if node.function == "known" else TEXT
        return _joined(replace(node, arguments=tuple(part.node for part in parts)), unit, *parts)

    def _window(self, node: Call) -> Checked:
        check = {"share": self._condition, "count": self._value, "last": self._value}.get(node.function, self._number)
        value = check(node.arguments[0])
        where = self._condition(node.where) if node.where else None
        inputs = _joined(node, value.unit, value, *([where] if where else []))
        if len(inputs.streams) > 1:
            raise ExpressionError(f"one window cannot mix {' and '.join(sorted(inputs.streams))}", node.offset)
        stream = next(iter(inputs.streams), None)
        span, in_requests = self._span(node.arguments[1], stream)
        condition = where.node if where else None
        window = Window(node.offset, node.function, value.node, condition, span, in_requests, stream, inputs.signals)
        return Checked(window, {"share": SHARE, "count": NUMBER}.get(node.function, value.unit), inputs.signals)

    def _span(self, node: Node, stream: str | None) -> tuple[float, bool]:
        span = self._check(node)
        if not isinstance(span.node, Literal) or span.unit not in (SECONDS, REQUESTS):
            raise ExpressionError("a window spans a duration, such as 30s, or a count, such as 5 requests", node.offset)
        length = float(span.node.value)
        if span.unit == SECONDS:
            if not 0 < length <= MAX_WINDOW_DAYS * 86400:
                raise ExpressionError(f"a window spans more than 0s and at most {MAX_WINDOW_DAYS}d", node.offset)
        elif stream != "request":
            raise ExpressionError("only a window over request.* signals can span requests", node.offset)
        elif not (1 <= length <= MAX_WINDOW_REQUESTS and length == int(length)):
            raise ExpressionError(f"a window spans 1 to {MAX_WINDOW_REQUESTS:,} whole requests", node.offset)
        return length, span.unit == REQUESTS


def _common_unit(left: Checked, right: Checked, verb: str) -> Unit:
    for side, other in ((right, left), (left, right)):
        if not isinstance(side.node, Literal):
            continue
        if side.unit == NUMBER and other.unit.is_numeric:
            try:
                units.check_bare_number(float(side.node.value), other.unit)
            except ValueError as error:
                raise ExpressionError(str(error), side.node.offset) from None
            return other.unit
        choices = RULE_SIGNALS[other.node.name].choices if isinstance(other.node, Name) else ()
        if verb == "compare" and side.unit == TEXT and choices and side.node.value not in choices:
            raise ExpressionError(unknown_name("value", str(side.node.value), choices), side.node.offset)
    if not left.unit.fits(right.unit):
        raise ExpressionError(f"cannot {verb} {_described(left)} with {_described(right)}", right.node.offset)
    return left.unit


def _described(checked: Checked) -> str:
    name = f"{checked.node.name}, " if isinstance(checked.node, Name) else ""
    return f"{name}{checked.unit.noun} ({checked.unit.symbol})" if checked.unit.symbol else checked.unit.noun
