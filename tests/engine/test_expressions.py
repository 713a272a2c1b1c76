import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llama_watchdog.engine.expr.checker import Checker
from llama_watchdog.engine.expr.evaluator import Compiler
from llama_watchdog.engine.expr.syntax import ExpressionError
from llama_watchdog.model.units import format_value

VALUES = {
    "gpu.temperature": 85,
    "gpu.vram_used": 6 * 2**30,
    "gpu.vram_total": 8 * 2**30,
    "gpu.name": "RTX 4070",
    "server.state": "busy",
    "request.prompt_tokens": 1000,
    "request.prefill_rate": 250,
}


def evaluate(text, values=VALUES):
    checked = Checker().expression(text)
    value = Compiler().compile(checked.node)(values, [])
    return None if value is None else format_value(value, checked.unit)


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("gpu.temperature > 83°C and gpu.temperature < 90", "yes"),
        ("gpu.temperature>83C and not gpu.temperature>90C", "yes"),
        ("gpu.vram_used > 90 % * gpu.vram_total", "no"),
        ("gpu.vram_used / gpu.vram_total", "75%"),
        ("gpu.vram_total - gpu.vram_used - 512MiB", "1.5 GiB"),
        ("request.prompt_tokens / request.prefill_rate", "4 s"),
        ("request.prefill_rate * 2 min", "30,000 tokens"),
        ("1 + 2 * -3", "-5"),
        ("10 - 4 - 3", "3"),
        ("true or false and false", "yes"),
        ("server.state in ['busy', \"loading\"]", "yes"),
        ("server.state not in ['busy']", "no"),
        ("'RTX' in gpu.name", "yes"),
        ("4 in [1, 4]", "yes"),
        ("number(request.prompt_tokens * 4)", "4000"),
        ("known(gpu.power)", "no"),
        ("default(gpu.power, 5W)", "5 W"),
        ("default(gpu.temperature, 0C)", "85 °C"),
        ("gpu.power > 1W", None),
        ("gpu.power + 1W", None),
        ("gpu.power not in [1W]", None),
        ("gpu.temperature / 0", None),
    ],
)
def test_values(text, result):
    assert evaluate(text) == result


@pytest.mark.parametrize(("a", "b"), list(itertools.product([True, False, None], repeat=2)))
def test_logic_is_known_exactly_when_the_unknowns_make_no_difference(a, b):
    values = {name: value for name, value in {"server.busy": a, "server.up": b}.items() if value is not None}
    worlds = list(itertools.product(*([True, False] if value is None else [value] for value in (a, b))))
    for text, function in [
        ("server.busy and server.up", lambda x, y: x and y),
        ("server.busy or server.up", lambda x, y: x or y),
        ("not server.busy", lambda x, _: not x),
    ]:
        outcomes = {"yes" if function(*world) else "no" for world in worlds}
        assert evaluate(text, values) == (outcomes.pop() if len(outcomes) == 1 else None)


@pytest.mark.parametrize(
    ("text", "at", "cause"),
    [
        ("gpu.temprature > 80C", "gpu.temp", "did you mean 'gpu.temperature'"),
        ("false and gpu.nope", "gpu.nope", "unknown signal"),
        ("gpu.temperature > 5GiB", "5GiB", "a temperature (°C) with a size"),
        ("gpu.temperature > 80%", "80%", "cannot compare"),
        ("gpu.utilization > 90", "90", "did you mean 90%"),
        ("host.memory_available < 4", "4", "needs a unit"),
        ("gpu.temperature > 80 F", "80 F", "unknown unit 'F'"),
        ("server.state == 'bussy'", "'bussy'", "did you mean 'busy'"),
        ("server.state == busy", "busy", "text needs quotes"),
        ("server.state = 'busy'", "=", "compare with '=='"),
        ("server.busy && server.up", "&&", "write 'and'"),
        ("1 < gpu.index < 3", "< 3", "join two comparisons"),
        ("gpu.temperature", "gpu", "where a condition is needed"),
        ("gpu.name > 'a'", "gpu", "where a number is needed"),
        ("gpu.power + gpu.clock > 0", "gpu.clock", "cannot combine"),
        ("avrg(gpu.power, 1m) > 0", "avrg", "did you mean 'avg'"),
        ("avg(gpu.power) > 0", "avg", "is written as"),
        ("avg(gpu.power, 5) > 0", "5", "a window spans"),
        ("avg(gpu.power, 5 requests) > 0", "5 req", "only a window over request"),
        ("avg(gpu.power, 30d) > 0", "30d", "at most 7d"),
        ("share(gpu.power, 1m) > 0", "gpu.power", "where a condition is needed"),
        ("avg(event.load where request.alone, 1m) > 0", "avg", "cannot mix"),
        ("params.limit > 1", "params", "unknown param"),
        ("__import__('os')", "__import__", "unknown function"),
        ("not " * 100 + "true", "", "nested more than"),
        ("true" + " or true" * 1000, "", "at most 2,000 characters"),
    ],
)
def test_mistakes_are_placed_and_named(text, at, cause):
    with pytest.raises(ExpressionError) as caught:
        Checker().condition(text)
    assert cause in str(caught.value)
    assert text[caught.value.offset :].startswith(at)


WORDS = [*VALUES, "server.busy", "and", "or", "not", "in", "where", "avg(", "count(", "default(", "known(", "number("]
WORDS += [*"()[],+-*/<>", "==", "0", "1e308", "2m", "5 requests", "90%", "'x'", "true"]


@given(st.lists(st.sampled_from(WORDS), max_size=7).map(" ".join) | st.text(max_size=20))
def test_any_text_is_refused_with_a_place_or_compiles(text):
    try:
        checked = Checker().expression(text)
    except ExpressionError as error:
        offset = error.offset
    else:
        offset = 0
        assert callable(Compiler().compile(checked.node))
    assert 0 <= offset <= len(text)
