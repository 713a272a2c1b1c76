import json
import re
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from llama_watchdog.cli.checkup import server_at
from llama_watchdog.cli.main import cli
from llama_watchdog.config.settings import Server
from llama_watchdog.shipped import shipped_folder
from tests.support.daemon import watchdogctl

RULE = "rules: [{id: mine, when: gpu.temperature > 80C, for: 4s, title: '[bold]{gpu.temperature}', fix: Cool it.}]"


@pytest.fixture(autouse=True)
def _in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(cli, [str(argument) for argument in arguments], catch_exceptions=False)


def all_commands(command, context):
    yield command
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from all_commands(command.get_command(context, name), context)


def test_each_help_has_an_example():
    assert [each.name for each in all_commands(cli, click.Context(cli)) if "Example" not in each.help] == []


@pytest.mark.parametrize("group", [[], ["rules"], ["config"], ["service"], ["silence"], ["baseline"], ["notify"]])
def test_no_summary_is_cut_short_in_80_columns(group):
    listing = CliRunner().invoke(cli, [*group, "--help"], terminal_width=78).output.partition("Commands:")[2]
    assert listing
    assert "..." not in listing


def test_a_misspelt_command_names_the_nearest():
    result = run("stauts")
    assert (result.exit_code, "did you mean 'status'?" in result.output) == (2, True)


def test_rules_list_follows_the_configuration(tmp_path):
    (tmp_path / "r.yaml").write_text(RULE.replace("}]", "}, {id: swapping, enabled: false}]"))
    (tmp_path / "c.yaml").write_text("rule_paths: r.yaml")

    listed = {rule["id"]: rule for rule in json.loads(run("--config", "c.yaml", "rules", "list", "--json").output)}
    assert (listed["mine"]["severity"], "swapping" in listed) == ("warning", False)
    assert "[bold]{gpu.temperature}" in run("--config", "c.yaml", "rules", "list").output


def test_rules_check_exits_with_2_on_a_mistake(tmp_path):
    (tmp_path / "r.yaml").write_text(RULE)
    assert run("rules", "check", "r.yaml").exit_code == 0

    (tmp_path / "r.yaml").write_text(RULE.replace("80C", "5GiB"))
    result = run("rules", "check", "r.yaml")
    assert (result.exit_code, result.stderr.partition(" ")[0]) == (2, "r.yaml:1:44:")


@pytest.mark.parametrize(
    ("step", "code", "output"),
    [
        ("gpu.temperature: 90C, for: 6s, expect: firing, says: 90 °C, messages: 1", 0, "1 passed, 0 failed"),
        (
            "gpu.temperature: 90C, expect: firing",
            1,
            "r.test.yaml:4:9: after 2 s, mine should be firing, but is pending",
        ),
        ("gpu.temperature: 90C, for: 6s, expect: quiet", 1, "should be quiet, but is firing"),
        ("gpu.temperature: 90C, for: 6s, messages: 2", 1, "should number 2, but number 1"),
        ("gpu.temperature: 90C, for: 6s, says: 91", 1, "it should say '91'"),
        ("gpu.temperature: 90C, for: 6s, sets: {batch: 1}", 1, "should set"),
        ("gpu.temperature: 9C, never_says: x", 1, "the rule says nothing"),
        ("gpu.temperature: 90C", 2, "this test checks nothing"),
        ("gpu.temprature: 90C, expect: quiet", 2, "4:10: unknown signal 'gpu.temprature'"),
        ("gpu.temperature: 90W, expect: quiet", 2, "4:27: gpu.temperature: '90W' is a power"),
        ("expekt: quiet", 2, "did you mean 'expect'"),
        ("for: 99d, expect: quiet", 2, "at most 200,000 samples"),
    ],
)
def test_rules_test(tmp_path, step, code, output):
    (tmp_path / "r.yaml").write_text(RULE)
    (tmp_path / "r.test.yaml").write_text(f"tests:\n  mine:\n    a case:\n      - {{{step}}}\n")
    for path in ("r.yaml", "r.test.yaml", "."):
        result = run("rules", "test", path)
        assert result.exit_code == code
        assert output in result.output


def test_rules_test_without_tests_is_no_pass(tmp_path):
    (tmp_path / "r.yaml").write_text(RULE)
    assert run("rules", "test", "r.yaml").exit_code == 2


def test_the_example_rules_pass_their_tests():
    assert run("rules", "test", shipped_folder("etc") / "rules").exit_code == 0


def test_explain():
    text = run("explain", "small-batch").output
    assert ("-b 2048 -ub 512" in text, "An alert fills in" in text) == (True, True)
    assert json.loads(run("explain", "server-down", "--json").output)["for"] == 30
    result = run("explain", "smallbatch")
    assert (result.exit_code, "did you mean 'small-batch'" in result.output) == (2, True)


@pytest.mark.parametrize("url", ["http://127.0.0.1:8080", "127.0.0.1:8080"])
def test_a_url_finds_its_configured_server_also_without_a_scheme(url):
    main = Server(name="main", url="http://127.0.0.1:8080")
    assert server_at(url, [main]) is main


def test_removing_what_is_not_silenced_is_a_mistake():
    result = run("silence", "remove", "swapping")
    assert (result.exit_code, "for RULE|NUMBER: unknown silence" in result.output) == (2, True)


def test_an_empty_baseline_says_what_would_fill_it():
    run("silence", "swapping", "--forever")  # which makes the database
    assert "watchdogctl probe" in run("baseline").output


def test_signals_print_in_an_ascii_locale(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "gpu.temperature_limit" in watchdogctl("signals", "temperature").stdout
    units = {signal["name"]: signal["unit"] for signal in json.loads(run("signals", "--json").output)}
    assert units["request.decode_rate"] == "tok/s"


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always a desktop")
def test_notify_test_without_a_desktop_gives_a_line_that_works(tmp_path):
    result = run("notify", "test")
    file, line = re.search(r"URL in (.+):\n(.+)", result.output).groups()
    assert (result.exit_code, Path(file).is_relative_to(tmp_path)) == (1, True)

    Path(file).parent.mkdir(parents=True)
    Path(file).write_text(line)
    assert f"{file}: 0 servers, 1 notification target" in run("config", "check").output


def test_config_show_masks_secrets_and_check_counts(tmp_path):
    text = (
        "servers: {url: 'http://a', api_key: s3cret}\nnotify: json://127.0.0.1:9/s3cret\nheartbeat_url: http://a/s3cret"
    )
    (tmp_path / "c.yaml").write_text(text)

    shown = (
        run("--config", "c.yaml", "config", "show").output
        + run("--config", "c.yaml", "config", "show", "--json").output
    )
    assert "json://***" in shown
    assert "s3cret" not in shown
    assert "1 server, 1 notification target" in run("--config", "c.yaml", "config", "check").output
