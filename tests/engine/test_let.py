import json

import pytest
from click.testing import CliRunner

from llama_watchdog.cli.main import cli
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.userfiles.problems import BadInputError
from tests.support.rules import Clockwork

RULE = """\
rules:
  - id: mine
    params: {limit: 80C}
    let:
      heat: avg(gpu.temperature, 30s)
      is_hot: heat > params.limit
    when: is_hot
    title: "At {heat}"
    fix: Cool it.
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """The rule `mine`, from a.yaml and any overrides in b.yaml and c.yaml."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shipped").mkdir()
    monkeypatch.setattr("llama_watchdog.engine.rules.loader.shipped_folder", lambda _: tmp_path / "shipped")

    def load(*texts):
        paths = [tmp_path.relative_to(tmp_path) / f"{name}.yaml" for name in "abc"[: len(texts)]]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        (rule,) = load_rules(paths)
        return rule

    return load


def complaints(load, *texts):
    with pytest.raises(BadInputError) as caught:
        load(*texts)
    return str(caught.value).splitlines()


def override(keys):
    return f"rules: [{{id: mine, {keys}}}]"


EVERY_KEY = """\
rules:
  - id: mine
    while: WORKING
    when: HEAT > 80C and CRASHES == 0
    clear: FAN < 10%
    hint_if: DRAW < 100W
    title: "At {HEAT}"
    evidence: {if: SMALL, text: "It draws {DRAW}."}
    fix: {if: not SMALL, text: "Use {HALF}.", set: {context: "{HALF}"}}
"""
LETS = {
    "WORKING": "server.state == 'busy'",
    "HEAT": "avg(gpu.temperature where WORKING, 30s)",
    "CRASHES": "count(event.crash, 10m)",
    "FAN": "gpu.fan",
    "DRAW": "gpu.power",
    "SMALL": "config.context < 4096",
    "HALF": "config.context / 2",
}


def test_a_name_serves_in_every_key_exactly_as_its_expression_written_in_place(load):
    text = EVERY_KEY
    for name, expression in reversed(LETS.items()):
        text = text.replace(name, f"({expression})")
    named, written = load(f"{EVERY_KEY}    let: {json.dumps(LETS)}"), load(text)

    traits = ("about", "sides", "signals", "condition_signals", "deciding_signals", "inputs", "on_event", "sees_sleep")
    assert [getattr(named, trait) for trait in traits] == [getattr(written, trait) for trait in traits]
    assert [window.key for window in named.windows] == [window.key for window in written.windows]
    assert len(named.windows) == 2
    signals = {"server.state": "busy", "gpu.temperature": 90, "gpu.power": 50, "config.context": 8192}
    finding = Clockwork([named]).run(1, signals).finding
    assert finding == Clockwork([written]).run(1, signals).finding
    assert (finding.title, finding.severity, finding.settings) == ("At 90 °C", "info", {"context": "4096"})


def test_a_window_has_the_key_under_which_the_first_release_stored_it(load):
    assert [window.key for window in load(RULE).windows] == ["65369470b873"]


def test_a_name_binds_as_if_in_brackets_and_may_come_in_any_order_or_be_a_functions(load):
    lets = "{twice: 2 * sum, sum: gpu.power + 10W, span: 1m, not_cool: 'max(twice, span) > 0W'}"
    rule = load(override(f"let: {lets}, when: not_cool, title: '{{twice}}', fix: x"))
    assert Clockwork([rule]).run(1, {"gpu.power": 100}).finding.title == "220 W"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("gpu.temperature", "gpu.temp", "5:17: unknown signal 'gpu.temp'; did you mean 'gpu.temperature'?"),
        ("30s)", "30s", "5:36: a ')' is missing"),
        ("params.limit\n", "5GiB\n", "6:22: cannot compare a temperature (°C) with a size"),
        ("params.limit\n", "params.limt\n", "6:22: unknown param 'limt'; did you mean 'limit'?"),
        ("when: is_hot", "when: ishot", "7:11: unknown signal 'ishot'; did you mean 'is_hot'?"),
        ("when: is_hot", "when: is_hot and heat", "7:22: this is a temperature, where a condition is needed"),
        ("when: is_hot", "when: gpu.power > heat", "7:23: cannot compare gpu.power, a power (W) with a temperature"),
        ("when: is_hot", "when: heat > 1C", "6:7: nothing uses the let 'is_hot'"),
        ("heat > params.limit", "not is_hot", "6:19: 'let' forms a cycle: is_hot -> is_hot"),
        ("heat > params.limit", "[1, 2]", "6:15: is_hot: expected text"),
        (" heat > params.limit", "", "6:7: is_hot: expected text"),
        *[("is_hot:", f"{name}:", "6:7: a let's name is one word") for name in ("gpu.fan", "a-b", "2x", "in", "True")],
    ],
)
def test_a_mistake_is_reported_once_where_it_was_made(load, old, new, complaint):
    (line,) = complaints(load, RULE.replace(old, new))
    assert line.startswith(f"a.yaml:{complaint}")


def test_a_cycle_is_spelt_out(load):
    lines = complaints(load, RULE.replace("gpu.temperature", "gpu.temperature where is_hot"))
    assert lines[0] == "a.yaml:5:39: 'let' forms a cycle: is_hot -> heat -> is_hot"


@pytest.mark.parametrize(("step", "complaint"), [("n{0} + n{0}", "at most 50,000 characters"), ("n{0}", "60 levels")])
def test_lets_cannot_grow_without_bound(load, step, complaint):
    count = 25 if "+" in step else 2000
    lets = {"n0": "gpu.power"} | {f"n{number + 1}": step.format(number) for number in range(count)}
    (line,) = complaints(load, override(f"let: {json.dumps(lets)}, when: n{count} > 1W, title: t, fix: x"))
    assert complaint in line


def test_an_override_replaces_one_let_wherever_it_is_used_and_may_add_its_own(load):
    rule = load(RULE, override("let: {heat: hottest + 1C, hottest: gpu.hotspot_temperature}, params: {limit: 90C}"))
    assert rule.signals == {"gpu.hotspot_temperature"}
    assert Clockwork([rule]).run(1, {"gpu.hotspot_temperature": 89}).firing == []
    assert Clockwork([rule]).run(1, {"gpu.hotspot_temperature": 90}).finding.title == "At 91 °C"


def test_an_override_may_use_the_rules_lets(load):
    rule = load(RULE, override("fix: {if: is_hot, text: 'Down from {heat}.'}"))
    assert Clockwork([rule]).run(1, {"gpu.temperature": 90}).finding.fix == ["Down from 90 °C."]


def test_a_let_that_an_override_leaves_unused_is_neither_checked_nor_counted(load, tmp_path):
    (tmp_path / "shipped" / "a.yaml").write_text(RULE)
    rule = load(override("when: gpu.power > params.limit, params: {limit: 300W}, title: Hungry"))
    assert (rule.signals, rule.windows) == ({"gpu.power"}, ())


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("let: {heet: gpu.temperature}", "1:26: nothing uses the let 'heet'; did you mean 'heat'?"),
        ("let: {heat: gpu.temp}", "1:32: unknown signal 'gpu.temp'"),
        ("let: {heat: gpu.power}", "1:32: heat does not suit its use at a.yaml:6:15: cannot compare gpu.power"),
        ("let: {is_hot: heat}", "1:34: is_hot does not suit its use at a.yaml:7:11: this is a temperature, where"),
    ],
)
def test_a_mistake_in_an_override_is_placed_in_its_file_whatever_follows(load, keys, complaint):
    (line,) = complaints(load, RULE, override(keys), override("for: 5s"))
    assert line.startswith(f"b.yaml:{complaint}")


def test_explain_shows_the_lets(tmp_path):
    (tmp_path / "a.yaml").write_text(RULE)
    (tmp_path / "config.yaml").write_text("rule_paths: [a.yaml]")
    command = ["--config", str(tmp_path / "config.yaml"), "explain", "mine"]

    assert "is_hot: heat > params.limit" in CliRunner().invoke(cli, command).output
    shown = json.loads(CliRunner().invoke(cli, [*command, "--json"]).output)
    assert shown["let"] == {"heat": "avg(gpu.temperature, 30s)", "is_hot": "heat > params.limit"}
    assert shown["signals"] == ["gpu.temperature"]
