"""Units: how a quantity is written, combined and printed. Values are always held in base units."""

import math
import re
from dataclasses import dataclass

from llama_watchdog.model.wording import printable, shortened, unknown_name

Value = float | bool | str

KIB, MIB, GIB, TIB = 2**10, 2**20, 2**30, 2**40


@dataclass(frozen=True, eq=False)
class Unit:
    noun: str  # for error messages
    symbol: str  # the base unit
    # Exponents of byte, second, degree, watt, hertz and token. None for what is not a number.
    dimensions: tuple[int, ...] | None = None

    @property
    def is_numeric(self) -> bool:
        return self.dimensions is not None

    def fits(self, other: "Unit") -> bool:
        return self == other or (self.is_numeric and self.dimensions == other.dimensions)


BOOLEAN = Unit("a condition", "true/false")
TEXT = Unit("text", "text")
REQUESTS = Unit("a number of requests", "requests")  # only as the span of a window
NUMBER = Unit("a number", "number", (0, 0, 0, 0, 0, 0))
SHARE = Unit("a share", "share", (0, 0, 0, 0, 0, 0))
RATIO = Unit("a ratio", "ratio", (0, 0, 0, 0, 0, 0))  # printed as a share is, but may exceed 1
BYTES = Unit("a size", "bytes", (1, 0, 0, 0, 0, 0))
SECONDS = Unit("a duration", "seconds", (0, 1, 0, 0, 0, 0))
CELSIUS = Unit("a temperature", "°C", (0, 0, 1, 0, 0, 0))
WATTS = Unit("a power", "W", (0, 0, 0, 1, 0, 0))
HERTZ = Unit("a clock speed", "Hz", (0, 0, 0, 0, 1, 0))
TOKENS = Unit("a number of tokens", "tokens", (0, 0, 0, 0, 0, 1))
TOKEN_RATE = Unit("a token rate", "tok/s", (0, -1, 0, 0, 0, 1))
BYTE_RATE = Unit("a data rate", "bytes/s", (1, -1, 0, 0, 0, 0))
PER_SECOND = Unit("a rate", "/s", (0, -1, 0, 0, 0, 0))

_DIMENSIONED = (BYTES, SECONDS, CELSIUS, WATTS, HERTZ, TOKENS, TOKEN_RATE, BYTE_RATE, PER_SECOND)

_SIZES = {
    "B": 1,
    "bytes": 1,
    "KiB": KIB,
    "MiB": MIB,
    "GiB": GIB,
    "TiB": TIB,
    "kB": 1e3,
    "MB": 1e6,
    "GB": 1e9,
    "TB": 1e12,
}
_SPELLINGS: list[tuple[str, Unit, float]] = [
    ("% percent", SHARE, 0.01),
    ("ms", SECONDS, 0.001),
    ("s sec secs second seconds", SECONDS, 1),
    ("m min mins minute minutes", SECONDS, 60),
    ("h hr hrs hour hours", SECONDS, 3600),
    ("d day days", SECONDS, 86400),
    ("C °C ºC ℃", CELSIUS, 1),
    ("W watts", WATTS, 1),
    ("Hz", HERTZ, 1),
    ("MHz", HERTZ, 1e6),
    ("GHz", HERTZ, 1e9),
    ("tok token tokens", TOKENS, 1),
    ("tok/s tokens/s t/s tps", TOKEN_RATE, 1),
    ("/s", PER_SECOND, 1),
    ("request requests", REQUESTS, 1),
    *((name, BYTES, scale) for name, scale in _SIZES.items()),
    *((f"{name}/s", BYTE_RATE, scale) for name, scale in _SIZES.items()),
]
_SUFFIXES = {name.lower(): (unit, scale) for names, unit, scale in _SPELLINGS for name in names.split()}
_SUFFIX_NAMES = [name for names, _, _ in _SPELLINGS for name in names.split()]

_NUMBER = r"[-+]?(?:\d[\d_]*(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_QUANTITY = re.compile(rf"({_NUMBER})\s*([^\d.,]*)")
_EXAMPLES = "such as 2m, 90% or 8GiB"
_DURATION_PART = re.compile(r"\d+(?:\.\d+)?\s*[a-zA-Z]+\s*")

# A bare 4 beside a size or a clock is a forgotten GiB or MHz, never four bytes.
_SMALLEST_BARE = {BYTES: (1e5, "GiB"), BYTE_RATE: (1e5, "MiB/s"), HERTZ: (1e5, "MHz")}
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def parse_quantity(text: str) -> tuple[float, Unit]:
    """`83°C`, `90 %`, `1.5GiB`, `1h30m` or a bare number, as a value in base units. Raises ValueError."""
    text = text.strip()
    match = _QUANTITY.fullmatch(text)
    if not match:
        return _compound_duration(text), SECONDS
    number, suffix = float(match[1].replace("_", "")), "".join(match[2].split())
    if suffix and suffix.lower() not in _SUFFIXES:
        raise ValueError(unknown_name("unit", suffix, _SUFFIX_NAMES))
    unit, scale = _SUFFIXES[suffix.lower()] if suffix else (NUMBER, 1)
    # Dividing keeps 35% equal to 0.35, which multiplying by 0.01 does not.
    value = number * scale if scale >= 1 else number / round(1 / scale)
    if not math.isfinite(value):
        raise ValueError(f"'{shortened(text)}' is too large")
    return value, unit


def _compound_duration(text: str) -> float:
    parts = _DURATION_PART.findall(text[:100])
    if len(parts) > 1 and "".join(parts) == text:
        quantities = [parse_quantity(part) for part in parts]
        if all(unit == SECONDS for _, unit in quantities):
            return sum(value for value, _ in quantities)
    hint = "use a decimal point and no thousands separator" if re.match(r"\d+,\d", text) else _EXAMPLES
    raise ValueError(f"'{shortened(text)}' is not a number with a unit ({hint})")


def check_bare_number(number: float, unit: Unit) -> None:
    """A bare number takes the unit that it stands beside, unless that is surely a slip."""
    smallest, usual = _SMALLEST_BARE.get(unit, (0, ""))
    if 0 < abs(number) < smallest:
        raise ValueError(f"{number:g} needs a unit, such as {number:g}{usual}")
    if unit == SHARE and number > 1:
        raise ValueError(f"a share runs from 0 to 1; did you mean {number:g}%?")


def parse_truth(text: str) -> bool | None:
    return _TRUTH.get(text.strip().lower())


def parse_value(text: str, unit: Unit) -> Value:
    """Text as a value of a given unit. Raises ValueError."""
    if unit == TEXT:
        return text
    if unit == BOOLEAN:
        truth = parse_truth(text)
        if truth is None:
            raise ValueError(f"'{shortened(text)}' is neither true nor false")
        return truth
    number, found = parse_quantity(text)
    if found == NUMBER:
        check_bare_number(number, unit)
    elif not found.fits(unit):
        raise ValueError(f"'{shortened(text)}' is {found.noun}, where {unit.noun} is needed")
    return number


def parse_duration(text: str) -> float:
    try:
        seconds = float(parse_value(text, SECONDS))
    except ValueError as error:
        cause = str(error).removesuffix(f" ({_EXAMPLES})")
        raise ValueError(f"{cause} (a duration looks like 30s, 2m or 1h)") from None
    if seconds < 0:
        raise ValueError("a duration cannot be negative")
    return seconds


def combine(left: Unit, right: Unit, divide: bool) -> Unit:
    """The unit of a product or a quotient of two numbers."""
    assert left.dimensions is not None
    assert right.dimensions is not None
    sign = -1 if divide else 1
    dimensions = tuple(a + sign * b for a, b in zip(left.dimensions, right.dimensions, strict=True))
    if any(dimensions):
        known = (unit for unit in _DIMENSIONED if unit.dimensions == dimensions)
        return next(known, Unit("a mixed quantity", "", dimensions))
    if divide:
        return NUMBER if left == right == NUMBER else RATIO
    return RATIO if {left, right} & {SHARE, RATIO} else NUMBER


def format_value(value: Value, unit: Unit) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return printable(value)
    if unit in (BYTES, BYTE_RATE):
        return _size(value) + ("/s" if unit == BYTE_RATE else "")
    if unit == SECONDS:
        return _duration(value)
    if unit in (SHARE, RATIO):
        return f"{_rounded(value * 100, fine_below=10)}%"
    if unit == HERTZ:
        return f"{value / 1e6:,.0f} MHz"
    if unit == TOKENS:
        return "1 token" if value == 1 else f"{value:,.0f} tokens"
    if unit in (CELSIUS, WATTS):
        return f"{value:,.0f} {unit.symbol}"
    if unit == TOKEN_RATE:
        return f"{_rounded(value)} tok/s"
    return _rounded(value) + ("/s" if unit == PER_SECOND else "")


def plain_value(value: Value) -> str:
    """A value as a command line takes it: no unit and no separators."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return value if isinstance(value, str) else f"{value:.3f}".rstrip("0").rstrip(".")


def _rounded(number: float, fine_below: float = 100) -> str:
    if abs(number) >= fine_below:
        return f"{number:,.0f}"
    return f"{number:.{2 if abs(number) < 1 else 1}f}".rstrip("0").rstrip(".")


def _size(size: float) -> str:
    for name, scale in (("TiB", TIB), ("GiB", GIB)):
        if abs(size) >= scale:
            return f"{size / scale:,.1f} {name}"
    for name, scale in (("MiB", MIB), ("KiB", KIB)):
        if abs(size) >= scale:
            return f"{_rounded(size / scale, fine_below=10)} {name}"
    return f"{size:.0f} B"


def _duration(seconds: float) -> str:
    if abs(seconds) < 60:
        return f"{_rounded(seconds, fine_below=10)} s"
    sign, whole = "-" if seconds < 0 else "", round(abs(seconds))
    spans = (("d", 86400, "h", 3600), ("h", 3600, "min", 60), ("min", 60, "s", 1))
    large, size, small, step = next(span for span in spans if whole >= span[1])
    rest = whole % size // step
    return f"{sign}{whole // size} {large}" + (f" {rest} {small}" if rest else "")
