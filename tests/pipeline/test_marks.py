"""An estimate says "about", a partial sum says "at least", and a request keeps what was true of it, in every view."""

import csv
import json
import time
from dataclasses import replace

import pytest
from click.testing import CliRunner

from llama_watchdog.cli.main import cli
from llama_watchdog.cli.views.page import Page
from llama_watchdog.cli.views.status import print_status
from llama_watchdog.cli.views.top import print_top
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.model.account import Account
from llama_watchdog.model.export import status_from_json, to_json
from llama_watchdog.model.marks import Marks
from llama_watchdog.model.observation import Frame, Observation
from llama_watchdog.model.points import Request, Variant
from llama_watchdog.model.report import ServerReport
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Selection
from llama_watchdog.pipeline.wording import cost_lines
from tests.support import reports
from tests.web.dashboard import record

RULES = load_rules()
SERVER = {"server.up": True, "server.local": True, "server.busy": True, "server.setup": "one", "model.name": "new"}
LOGGED = {"prompt_tokens": 400, "cached_tokens": 0, "generated_tokens": 200, "depth": 600, "duration": 6.0}
LOGGED |= {"prefill_time": 1.0, "decode_time": 5.0, "prefill_rate": 400.0, "decode_rate": 40.0, "alone": True}
LOGGED |= {"sources": "log: depth decode_rate; connection: duration"}
PLAIN = {"generated_tokens": 200, "decode_rate": 40.0, "duration": 6.0, "first_token_time": 1.0, "queue_time": 0.0}
PLAIN |= {"estimated": "decode_rate generated_tokens first_token_time", "sources": "connection: duration"}
UNTIMED = {"duration": 6.0, "sources": "connection: duration"}
OFFER = "Some figures are unknown without the server's log. Start it with `watchdogctl run -- llama-server ...`."


def request(figures, **more):
    return Request("server:a", {f"request.{key}": value for key, value in (figures | more).items()}, model="old")


@pytest.fixture
def ctl(tmp_path):
    def run(*args):
        result = CliRunner().invoke(cli, ["--state-dir", str(tmp_path), *args], env={"COLUMNS": "200"})
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in args else result.stdout

    return run


@pytest.fixture
def store(tmp_path):
    def save(*requests, launcher="direct"):
        """A request each 10 s, while a card draws 100 W. The server has gone on to another model."""
        began, server = time.time() - 600, SERVER | {"server.launcher": launcher, "server.label": "new"}
        values = {"server:a": server, "gpu:0": {"gpu.power": 100.0}}
        record(tmp_path, [Frame(began + 10 * at, 10, values, [each]) for at, each in enumerate(requests)])

    return save


@pytest.mark.parametrize(
    ("second", "line", "at_least"),
    [
        (request(LOGGED), "2 requests, 400 tokens generated; typically prefill 400 tok/s, decode 40 tok/s.", []),
        (request(PLAIN), "about 400 tokens generated; typically prefill 400 tok/s, decode about 40", ["prompt_tokens"]),
        (request(UNTIMED), "2 requests, at least 200 tokens generated;", ["prompt_tokens", "generated_tokens"]),
        (request(UNTIMED, kind="embedding", prompt_tokens=9), "2 requests, 200 tokens generated;", []),
        (
            request(LOGGED, after_gap=True),
            "at least 2 requests, at least 400 tokens generated; typically prefill 400 tok/s",
            ["requests", "prompt_tokens", "generated_tokens"],
        ),
    ],
    ids=["exact", "estimate", "unknown", "embedding", "gap"],
)
def test_a_digests_sums(ctl, store, second, line, at_least):
    store(request(LOGGED), second)
    digest = ctl("digest", "--json")
    assert line in ctl("digest")
    assert digest["models"][0]["at_least"] == at_least
    assert (digest["energy_per_thousand_tokens"] is None) == ("generated_tokens" in at_least)
    assert ("energy_per_thousand_tokens" in digest["estimated"]) == ("generated_tokens" in second.estimated)


def test_a_sum_of_which_nothing_is_known_is_no_zero(ctl, store):
    store(request(UNTIMED), request(UNTIMED))
    (model,) = ctl("digest", "--json")["models"]
    assert (model["model"], model["prompt_tokens"], model["generated_tokens"]) == ("old", None, None)
    assert "old: 2 requests.\n  Requests took 12 s: 100% other or unknown." in ctl("digest")


@pytest.mark.parametrize(
    ("figures", "launcher", "is_offered"),
    [(PLAIN, "direct", True), (PLAIN, "ollama", False), (LOGGED, "direct", False)],
)
def test_run_is_offered_where_it_would_help(ctl, store, figures, launcher, is_offered):
    store(request(figures), launcher=launcher)
    assert [OFFER in ctl(command) for command in ("why", "digest")] == [is_offered] * 2


def test_why_marks_only_the_parts_that_rest_on_an_estimate(ctl, store):
    waited = {"duration": 9.0, "first_token_time": 4.0, "queue_time": 3.0, "estimated": "queue_time time"}
    store(request(LOGGED, **waited, server_label="main", gpu_label="RTX 3090"))
    text = " ".join(ctl("why").split())
    assert "Request 1, to old on main at about " in text
    assert "took 9 s, 5 s of it generating." in text
    assert "waiting for other requests ~3 s 33%" in text
    assert "reading new tokens 1 s 11%" in text
    assert "It ran on RTX 3090." in text
    assert ctl("why", "--json")["request"]["estimated_parts"] == ["queue"]


def test_requests_with_exact_times_are_beside_each_other_only_if_they_overlap(ctl, store):
    now = time.time()
    store(*(replace(request(LOGGED, alone=False), time=now - ago) for ago in (606.5, 600, 596)))
    assert ctl("why", "2", "--json")["beside"] == [3]


def test_the_history_of_requests_as_a_table_csv_and_json(ctl, store):
    failed = request(UNTIMED, outcome="failed", failure="its prompt was too long", after_gap=True)
    store(request(LOGGED), request(PLAIN), failed, request(UNTIMED, outcome="cancelled", estimated="outcome"))
    table = " ".join(ctl("history", "--requests").split())
    assert "- - ~200 - - ~40 ~1 6 old" in table
    assert "old, failed: its prompt was too long" in table
    assert "old, probably cancelled" in table
    assert "Requests may have gone unseen before 3." in table
    assert "(failed: its prompt was too long)" in ctl("why", "3")
    sources = {"depth": "log", "decode_rate": "log", "duration": "connection"}
    assert ctl("history", "--requests", "--json")[0]["sources"] == sources
    rows = list(csv.DictReader(ctl("history", "--requests", "--csv").splitlines()))
    assert (rows[0]["sources"], rows[1]["estimated"]) == (LOGGED["sources"], PLAIN["estimated"])


def test_the_history_of_a_signal(ctl, store):
    store(request(LOGGED, server_label="old"), request(PLAIN))
    assert "request.decode_rate of old\nLowest about 40 tok/s, mean about 40" in ctl("history", "request.decode_rate")
    series = ctl("history", "request.decode_rate", "request.depth", "--json")["series"]
    assert [each["is_estimate"] for each in series] == [True, False]


@pytest.mark.parametrize(
    ("estimated", "verdict"), [("", "-15%, slower"), ("decode_rate", "about -15%, within the noise")]
)
def test_compare_holds_an_estimates_error_for_noise(ctl, store, estimated, verdict):
    before = replace(request(LOGGED), variant=Variant("b1", None, ()))
    after = replace(request(LOGGED, decode_rate=34.0, estimated=estimated), variant=Variant("b2", None, ()))
    store(*[before] * 3, *[after] * 3)
    assert f"Decode: {verdict}" in ctl("compare")


def judged(*requests, **server):
    seen = [
        Observation({"server:a": SERVER | server}, points, time=10 * at, elapsed=10)
        for at, points in enumerate(requests)
    ]
    return Monitor(RULES, Selection()).step(seen)


@pytest.mark.parametrize(("figures", "words"), [(LOGGED, "at 40 tok/s"), (PLAIN, "at about 40 tok/s")])
def test_the_answer(figures, words):
    report = judged([request(figures)])
    assert f"generates {words}" in report.answer.text
    assert report.servers[0].speed.is_estimate == (figures is PLAIN)


def test_the_answer_from_a_live_estimate():
    live = {"server.phase": "decode", "server.decode_rate": 16.7, "server.estimated": "decode_rate"}
    assert "generates at about 16.7 tok/s" in judged([], **live).answer.text


@pytest.mark.parametrize(
    ("figures", "last", "mark"),
    [(LOGGED, [], ""), (PLAIN, [], "about "), (LOGGED, [request(UNTIMED)], "at least ")],
)
def test_an_alerts_cost(figures, last, mark):
    report = judged(*[[request(figures, decode_baseline=80.0, depth=600)]] * 8, last)
    (finding,) = (each for each in report.findings if each.rule == "decode-slow")
    assert cost_lines(finding)[0].startswith(f"It has cost {mark}20 s.")


def test_a_shipped_rules_evidence():
    (finding,) = judged(*[[request(PLAIN, decode_baseline=80.0, depth=600)]] * 8).findings
    assert finding.evidence == ["It generates at about 40 tok/s; usual at a depth of 600 tokens is 80 tok/s."]


def test_status_and_top_name_the_last_requests_own_model_also_through_the_snapshot(capsys):
    server = ServerReport("a", SERVER | {"server.name": "a"}, last_request=request(PLAIN))
    status = status_from_json(json.loads(json.dumps(to_json(reports.status(servers=[server])))))
    assert status.report.servers[0].last_request == server.last_request
    print_status(status)
    assert "Last request, to old, " in capsys.readouterr().out


def test_top_marks_a_live_figure_by_the_servers_word(capsys):
    live = {
        "server.state": "busy",
        "model.name": "old",
        "server.prefill_rate": 90.0,
        "server.estimated": "prefill_rate",
    }
    server = ServerReport("a", live | {"server.decode_rate": 30.0}, last_request=request(PLAIN))
    marks = Marks(estimated=["account.decode"], at_least=["duration", "account.decode"])
    print_top(Page(), reports.report(servers=[server]), [], Account(decode=5.0), marks)
    text = " ".join(capsys.readouterr().out.split())
    assert "Decode 30 tok/s Prefill about 90 tok/s" in text
    assert "Requests took at least 5 s in the last 15 min generating at least ~5 s" in text
