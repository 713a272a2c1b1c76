"""Texts with `{expressions}` in them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from llama_watchdog.engine.expr.syntax import ExpressionError
from llama_watchdog.engine.expr.windows import Evaluate, Inexact, Series
from llama_watchdog.model.marks import ABOUT
from llama_watchdog.model.subjects import Values
from llama_watchdog.model.units import TOKEN_RATE, Unit, format_value, plain_value
from llama_watchdog.model.wording import about, printable

_BRACES = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")


@dataclass(frozen=True)
class Template:
    parts: tuple[str | tuple[Evaluate, Unit], ...]

    def render(self, values: Values, series: Sequence[Series], plain: bool = False) -> tuple[str, bool]:
        """The text, and whether every value in it was known. `plain` leaves out units, as a flag needs.

        A speed after the word "about" has two figures, as an estimate has in every other view.
        """
        pieces, complete = [], True
        for part in self.parts:
            if isinstance(part, str):
                pieces.append(part)
            elif (value := part[0](values, series)) is None:
                pieces.append("unknown")
                complete = False
            elif plain:
                pieces.append(plain_value(value))
            else:
                mark = _fitted(value.mark, "".join(pieces)) if isinstance(value, Inexact) else ""
                is_rough = part[1] == TOKEN_RATE and "".join(pieces).endswith(" " + ABOUT)
                pieces.append(f"{about(float(value))} tok/s" if is_rough else mark + format_value(value, part[1]))
        return printable("".join(pieces)).strip(), complete


def _fitted(mark: str, before: str) -> str:
    """The text may have said it already, or a sentence may begin with it."""
    if before.lower().endswith(mark):
        return ""
    return mark.capitalize() if not before or before.endswith(". ") else mark


def parse_template(text: str, compile_expression: Callable[[str], tuple[Evaluate, Unit]]) -> Template:
    parts: list[str | tuple[Evaluate, Unit]] = []
    position = 0
    for match in _BRACES.finditer(text):
        parts.append(text[position : match.start()])
        position = match.end()
        if match[0] in ("{{", "}}"):
            parts.append(match[0][0])
        elif match[1] is None:
            message = f"this '{match[0]}' has no partner; write '{match[0] * 2}' for the brace itself"
            raise ExpressionError(message, match.start())
        else:
            try:
                parts.append(compile_expression(match[1]))
            except ExpressionError as error:
                raise ExpressionError(str(error), match.start(1) + error.offset) from None
    return Template((*parts, text[position:]))
