"""The expression grammar: text in, tree out."""

from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedInput, UnexpectedToken, v_args

from llama_watchdog.model.units import BOOLEAN, TEXT, Unit, Value, parse_quantity
from llama_watchdog.model.wording import shortened

MAX_LENGTH = 2000
KEYWORDS = ("and", "or", "not", "unless", "in", "where", "true", "false")

_GRAMMAR = r"""
?start: whole
?whole: either | whole UNLESS either -> unless
?either: both | either OR both -> binary
?both: negation | both AND negation -> binary
?negation: comparison | NOT negation -> unary
?comparison: sum | sum COMPARE sum -> binary | sum IN among -> binary | sum NOT IN among -> not_in
?among: sum | LIST sum ("," sum)* "]" -> choices
?sum: product | sum (PLUS | MINUS) product -> binary
?product: signed | product TIMES signed -> binary
?signed: atom | MINUS signed -> unary
?atom: QUANTITY -> quantity | STRING -> string | NAME -> name | "(" whole ")"
     | NAME "(" whole ["where" whole] ("," whole)* ")" -> call

UNLESS: "unless"
OR: "or"
AND: "and"
NOT: "not"
IN: "in"
LIST: "["
PLUS: "+"
MINUS: "-"
TIMES: "*" | "/"
COMPARE: "<=" | ">=" | "==" | "!=" | "<" | ">"
NAME: /[A-Za-z_][\w.]*/
STRING: /"[^"]*"|'[^']*'/
QUANTITY: NUMBER UNIT?
NUMBER: /(\d[\d_]*(\.\d+)?|\.\d+)([eE][-+]?\d+)?/
UNIT: /\s*(?!(and|or|in|not|unless|where)\b)(%|℃|\/s\b|([°º] ?)?[A-Za-z]\w*(\/s\b)?)/
%ignore /\s+/
"""

_HINTS = {
    "=": "compare with '=='",
    "&": "write 'and'",
    "|": "write 'or'",
    "!": "write 'not'",
    '"': "the quote is not closed",
    "'": "the quote is not closed",
    "“": "use straight quotes",
    "<": "join two comparisons with 'and'",
    ">": "join two comparisons with 'and'",
    ",": "numbers take a decimal point and no thousands separator",
    "AND": "write 'and'",
    "OR": "write 'or'",
}


class ExpressionError(Exception):
    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset


@dataclass(frozen=True)
class Node:
    # Left out of equality, so that the same window written twice in a rule is kept once.
    offset: int = field(compare=False, repr=False)


@dataclass(frozen=True)
class Literal(Node):
    value: Value
    unit: Unit


@dataclass(frozen=True)
class Name(Node):
    name: str


@dataclass(frozen=True)
class Choices(Node):
    items: tuple[Node, ...]


@dataclass(frozen=True)
class Unary(Node):
    operator: str
    operand: Node


@dataclass(frozen=True)
class Binary(Node):
    operator: str
    left: Node
    right: Node


@dataclass(frozen=True)
class Call(Node):
    function: str
    arguments: tuple[Node, ...]
    where: Node | None


def _at(token: Token) -> int:
    return token.start_pos or 0


@v_args(inline=True)
class _ToTree(Transformer[Token, Node]):
    def quantity(self, token: Token) -> Node:
        try:
            return Literal(_at(token), *parse_quantity(token))
        except ValueError as error:
            raise ExpressionError(str(error), _at(token)) from None

    def string(self, token: Token) -> Node:
        return Literal(_at(token), token[1:-1], TEXT)

    def name(self, token: Token) -> Node:
        if token.lower() in ("true", "false"):
            return Literal(_at(token), token.lower() == "true", BOOLEAN)
        return Name(_at(token), str(token))

    def choices(self, bracket: Token, *items: Node) -> Node:
        return Choices(_at(bracket), items)

    def unary(self, operator: Token, operand: Node) -> Node:
        return Unary(_at(operator), str(operator), operand)

    def binary(self, left: Node, operator: Token, right: Node) -> Node:
        return Binary(left.offset, str(operator), left, right)

    def not_in(self, left: Node, _not: Token, _in: Token, right: Node) -> Node:
        return Unary(left.offset, "not", Binary(left.offset, "in", left, right))

    def unless(self, left: Node, word: Token, right: Node) -> Node:
        """`a unless b` is `a and default(not b, true)`: an exception counts only where it is known to hold."""
        arguments = (Unary(right.offset, "not", right), Literal(_at(word), True, BOOLEAN))
        return Binary(left.offset, "and", left, Call(_at(word), "default", arguments, None))

    def call(self, name: Token, first: Node, where: Node | None, *rest: Node) -> Node:
        return Call(_at(name), str(name), (first, *rest), where)


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_ToTree())


@lru_cache(maxsize=1024)
def parse(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"an expression may have at most {MAX_LENGTH:,} characters", 0)
    try:
        tree: Any = _parser().parse(text)
    except UnexpectedInput as error:
        raise _explain(error, text) from None
    assert isinstance(tree, Node)
    return tree


def _explain(error: UnexpectedInput, text: str) -> ExpressionError:
    if isinstance(error, UnexpectedCharacters):
        found, offset = error.char, error.pos_in_stream or 0
    elif isinstance(error, UnexpectedToken) and error.token.type != "$END":
        found, offset = str(error.token), _at(error.token)
    elif text.count("(") > text.count(")"):
        return ExpressionError("a ')' is missing", len(text))
    else:
        return ExpressionError("the expression ends too early", len(text))
    hint = f"; {_HINTS[found]}" if found in _HINTS else ""
    return ExpressionError(f"unexpected '{shortened(found)}'{hint}", offset)
