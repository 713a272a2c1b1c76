import pytest

from llama_watchdog.model import units
from llama_watchdog.model.wording import printable


@pytest.mark.parametrize(
    ("spellings", "value", "unit"),
    [
        (["83C", "83°C", "83 °C", "83 ° c", "83℃"], 83, units.CELSIUS),
        (["35%", "35 %", "35 percent"], 0.35, units.SHARE),
        (["2m", "2 min", "120s", "2 Minutes", "1m60s", "1m 60s"], 120, units.SECONDS),
        (["1.5GiB", "1536 MiB", "1.5 gib"], 1.5 * 2**30, units.BYTES),
        (["2GB", "2_000MB"], 2e9, units.BYTES),
        (["20 tok/s", "20t/s", "20 tokens / s"], 20, units.TOKEN_RATE),
        (["1.5GHz", "1500 MHz"], 1.5e9, units.HERTZ),
        (["-3", "-3.0", "-3e0"], -3, units.NUMBER),
    ],
)
def test_spellings_of_a_quantity(spellings, value, unit):
    assert [units.parse_quantity(text) for text in spellings] == [(value, unit)] * len(spellings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2 secnds", "did you mean 'seconds'"),
        ("1,5s", "decimal point"),
        ("5GiB", "a size, where a duration is needed"),
        ("-1s", "negative"),
        ("1e999s", "too large"),
        ("soon", r"not a number with a unit \(a duration looks like"),
    ],
)
def test_bad_durations(text, cause):
    with pytest.raises(ValueError, match=cause):
        units.parse_duration(text)


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (10 * 2**30, units.BYTES, "10.0 GiB"),
        (300 * 2**20, units.BYTE_RATE, "300 MiB/s"),
        (0.004, units.SHARE, "0.4%"),
        (1, units.SHARE, "100%"),
        (65536, units.TOKENS, "65,536 tokens"),
        (45.26, units.TOKEN_RATE, "45.3 tok/s"),
        (1749.6, units.TOKEN_RATE, "1,750 tok/s"),
        (219, units.SECONDS, "3 min 39 s"),
        (7200, units.SECONDS, "2 h"),
        (0, units.SECONDS, "0 s"),
        (20, units.NUMBER, "20"),
        (True, units.BOOLEAN, "yes"),
    ],
)
def test_printing(value, unit, text):
    assert units.format_value(value, unit) == text


def test_outside_text_cannot_steer_a_terminal():
    assert printable("a\x1b[2J\nb\u202ec\udcff é") == "a?[2J b?c? é"
