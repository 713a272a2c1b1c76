"""`watchdogctl rules backtest`, over a history that the daemon's own code has saved."""

import json
import time
from contextlib import closing

import pytest

from llama_watchdog.model.observation import Frame
from llama_watchdog.model.points import Request
from llama_watchdog.store.database import Database
from llama_watchdog.store.history import History
from tests.support.daemon import watchdogctl

RULE = """
rules:
  - {id: warm, while: server.busy, when: gpu.temperature > 80C, for: 1m, title: "At {gpu.temperature}", fix: Cool it.}
  - {id: short, when: "count(request.depth < 10, 1h) >= 2", title: Short, fix: Talk.}
  - {id: blind, when: gpu.fan > 50%, title: Loud, fix: Hush.}
"""


@pytest.fixture
def backtest(tmp_path):
    """Ten minutes, with one minute and then three of heat. Returns the command."""
    began = time.time() - 600
    with closing(Database(tmp_path)) as database:
        history = History(database)
        for second in range(0, 600, 2):
            card = {"gpu.name": "Card", "gpu.temperature": 85 if 10 < second < 50 or 200 <= second < 380 else 60}
            points = [Request("server:a", {"request.depth": 5})] if second in (100, 102) else []
            values = {"server:a": {"server.name": "a", "server.busy": True}, "gpu:0": card}
            history.add(Frame(began + second, 2, values, points))
        history.save()
    (tmp_path / "mine.yaml").write_text(RULE)
    return lambda *arguments: watchdogctl("--state-dir", tmp_path, "rules", "backtest", *arguments, cwd=tmp_path)


def test_it_tells_when_each_rule_would_have_spoken(backtest):
    report = json.loads(backtest("mine.yaml", "--json").stdout)
    short, warm = report["findings"]
    assert (warm["title"], warm["state"], warm["sent"]) == ("At 85 °C", "resolved", True)
    assert [round(warm[key] - report["from"]) for key in ("since", "ended")] == [200, 380]
    assert (round(short["since"] - report["from"]), short["ended"]) == (102, None)
    assert {check["rule"]: check["result"] for check in report["checks"]}["blind"] == "unknown"
    assert "2 alerts and 2 messages" in backtest("mine.yaml").stdout


def test_a_value_from_before_the_span_still_stands(backtest):
    (warm,) = json.loads(backtest("mine.yaml", "--since", "390s", "--json").stdout)["findings"]
    assert warm["rule"] == "warm"


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["smal-batch"], "did you mean 'small-batch'"), (["--since", "soon"], "looks like 30s")]
)
def test_bad_input_is_named(backtest, arguments, cause):
    result = backtest(*arguments)
    assert (result.returncode, cause in result.stderr) == (2, True)
