"""The same evidence gives the same answer, whichever command judges it."""

import io
import json
import re
import time
from contextlib import closing
from dataclasses import replace
from unittest import mock

import pytest
from click.testing import CliRunner

from llama_watchdog.cli.main import cli
from llama_watchdog.daemon.daemon import Daemon, load_setup
from llama_watchdog.engine.rules.loader import load_rules
from llama_watchdog.model.observation import BlindSpot, Observation
from llama_watchdog.model.points import Request
from llama_watchdog.model.report import causes, symptoms
from llama_watchdog.model.subjects import known
from llama_watchdog.pipeline.checklist import checklist
from llama_watchdog.pipeline.feeds.recording import read_recording, write_recording
from llama_watchdog.pipeline.monitor import Monitor
from llama_watchdog.pipeline.selection import Lasting, Selection
from llama_watchdog.store.reader import StateReader
from llama_watchdog.web.overview import Overview
from tests.support import logs
from tests.support.recordings import RECORDINGS

RULES = checklist(load_rules())
OF_THE_DAEMON = {"delivery-failing", "storage-failing"}  # they judge its own deliveries and its own disk
HOST = {"host.platform": "linux"}
SERVER = {"server.name": "a", "server.up": True, "server.local": True, "server.state": "busy", "server.busy": True}


@pytest.fixture
def ctl(tmp_path):
    def run(*arguments, state="unused"):
        result = CliRunner().invoke(cli, ["--state-dir", str(tmp_path / state), *map(str, arguments), "--json"])
        return json.loads(result.stdout)

    return run


@pytest.fixture
def start_daemon(tmp_path):
    """The real daemon, which ticks once for each of the observations, as if they had just been made."""
    daemons = []

    def start(observations):
        (tmp_path / "config.yaml").write_text("{state_dir: state, notify: [], discover: false, interval: 500ms}")
        shift = time.time() - observations[-1].time
        shifted = [replace(each, time=each.time + shift) for each in observations]
        feed = mock.Mock(elapsed=0.0, **{"observe.side_effect": [*shifted, replace(shifted[-1], points=[], elapsed=0)]})
        with mock.patch("llama_watchdog.daemon.daemon.LiveFeed", return_value=feed):
            daemons.append(Daemon(setup := load_setup(tmp_path / "config.yaml", {})))
        for _ in observations:
            daemons[-1].tick()
        return daemons, StateReader(setup.config)

    yield start
    for daemon in daemons:
        daemon.close()


def results(checks):
    return {check["rule"]: check["result"] for check in checks if check["rule"] not in OF_THE_DAEMON}


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_the_daemon_its_dashboard_doctor_and_replay_give_the_same_checks(path, ctl, start_daemon):
    def observations():
        return list(read_recording(io.BytesIO(path.read_bytes())))

    replayed = ctl("replay", path)
    with mock.patch("llama_watchdog.cli.checkup.watch", return_value=observations()):
        doctor = ctl("doctor")
    _, reader = start_daemon(observations())
    status = ctl("status", state="state")
    rows = [row for section in Overview(reader, RULES).now()["checklist"] for row in section["checks"]]
    shown = {rule: result.replace("hint", "fail") for rule, result in results(rows).items()}

    failed = {"fail"} if replayed["findings"] else set()  # a healthy card's recording has none
    assert {"pass", "unknown", *failed} <= set(results(replayed["checks"]).values())
    assert doctor["checks"] == replayed["checks"]
    assert results(status["checks"]) == shown == results(replayed["checks"])
    assert doctor["answer"] == status["answer"] == replayed["answer"]
    commands = [{each["rule"]: each["command"] for each in one["findings"]} for one in (doctor, status, replayed)]
    assert commands[0] == commands[1] == commands[2]


def test_one_cache_miss_costs_the_same_in_the_status_and_the_digest(ctl, start_daemon):
    def request(tokens, repeated):
        counts = {"prompt_tokens": tokens, "cached_tokens": 0, "repeated_tokens": repeated, "prompt_growth": 0}
        values = counts | {"prefill_rate": 300, "prefill_time": tokens / 300, "alone": True}
        return [Request("server:a", {f"request.{key}": value for key, value in values.items()})]

    # It takes two misses in a row to raise the alert, so the first comes before it.
    points = [request(2100, 0), request(2100, 2100), request(2100, 2100)]
    seen = [
        Observation({"host": {}, "server:a": SERVER}, each, time=10 * at, elapsed=10) for at, each in enumerate(points)
    ]
    daemons, _ = start_daemon(seen)
    (finding,) = ctl("status", state="state")["findings"]
    daemons.pop().close()  # which saves the history
    assert finding["time_lost"] == 14
    cause = {"rule": "prompt-cache-miss", "client": None, "alerts": 1, "time_lost": 14, "estimated": [], "at_least": []}
    assert ctl("digest", state="state")["causes"] == [cause]


def test_a_symptom_is_listed_under_its_own_servers_cause(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "rules: [{id: cause, when: server.queued > 0, explains: symptom, title: 'Cause on {server.name}', fix: Rest.},"
        " {id: symptom, when: server.swap > 0, title: 'Symptom on {server.name}', fix: Rest.}]"
    )
    rules = [rule for rule in load_rules([tmp_path / "mine.yaml"]) if rule.id in ("cause", "symptom")]
    values = {f"server:{name}": {"server.name": name, "server.queued": 1} for name in "ab"}
    values["server:b"]["server.swap"] = 1
    findings = Monitor(rules, Selection()).step([Observation(values)]).findings
    listed = {cause.title: symptoms(cause, findings) for cause in causes(findings)}
    assert listed == {"Cause on a": [], "Cause on b": ["Symptom on b"]}


def check(rule, selection=None, server=SERVER, gpus=None, spots=()):
    values = {"host": HOST, **({"server:a": server} if server else {}), **(gpus or {})}
    report = Monitor(RULES, selection or Lasting(RULES)).step([Observation(values, blind_spots=list(spots))])
    return next(each for each in report.checks if each.rule == rule)


BATCH = {"config.batch": 2048, "config.ubatch": 512}
HOT = {"gpu:0": {"gpu.name": "Card", "gpu.throttled_by_heat": True, "gpu.clock": 9e8, "gpu.clock_max": 2e9}}


def test_what_cannot_be_seen_never_passes():
    assert check("small-batch", server=SERVER | BATCH).result == "pass"
    hidden = check("small-batch", server=SERVER | BATCH, spots=[BlindSpot("server:a", "Far.", "Come.", ("config.",))])
    assert (hidden.result, check("small-batch", server=None).needs) == ("unknown", "Start llama-server.")
    assert check("small-batch", server={"server.name": "a", "server.up": False} | BATCH).result == "unknown"


def test_only_a_rule_that_needs_a_gpu_is_skipped_without_one():
    rules = ("gpu-thermal-throttle", "partial-offload", "small-batch", "server-stalled")
    assert [check(rule).result for rule in rules] == ["skipped", "skipped", "unknown", "unknown"]
    assert check("partial-offload", gpus={"gpu:0": {"gpu.name": "Card"}}).result == "unknown"


def test_a_fault_that_the_daemon_is_still_timing_is_no_pass():
    waiting = check("gpu-thermal-throttle", Selection(), gpus=HOT)
    assert (waiting.result, waiting.needs.startswith("It holds now")) == ("unknown", True)
    assert check("gpu-thermal-throttle", gpus=HOT).result == "fail"


@pytest.mark.parametrize(("hot_from", "hot_until", "is_found"), [(10, 12, False), (58, 60, False), (5, 35, True)])
def test_a_watch_reports_what_lasted_even_if_it_is_over(ctl, tmp_path, hot_from, hot_until, is_found):
    cool = {"gpu:0": HOT["gpu:0"] | {"gpu.throttled_by_heat": False, "gpu.clock": 2e9}}
    cards = [HOT if hot_from <= second < hot_until else cool for second in range(60)]
    with closing((tmp_path / "r").open("wb")) as file:
        write_recording(file, (Observation({"host": HOST, "server:a": SERVER} | each, elapsed=1) for each in cards))
    assert ("gpu-thermal-throttle" in [each["rule"] for each in ctl("replay", tmp_path / "r")["findings"]]) == is_found


@pytest.mark.parametrize("restarts", [False, True])
def test_the_context_that_a_log_is_advised_covers_its_longest_chat(restarts):
    crowded = logs.start(on_gpu=25).replace("8192", "131072").replace("1024.00", "16384.00")
    chats = logs.request(prompt=9000) + logs.request(task=2, prompt=60_000)
    report = logs.analyze(crowded + chats + (crowded + logs.request()) * restarts)
    (finding,) = (each for each in report["findings"] if each["rule"] == "partial-offload")
    assert "The longest chat used 60,049 tokens." in finding["evidence"]
    advised = [int(size.replace(",", "")) for size in re.findall(r"([\d,]+) tokens", " ".join(finding["fix"]))]
    assert advised
    assert min(advised) > 60_049


def test_the_answer_is_ok_only_while_this_setup_matches_its_baseline():
    monitor = Monitor(RULES, Selection())

    def speed(setup, rate, baseline):
        request = known({"request.decode_rate": rate, "request.decode_baseline": baseline})
        values = {"host": HOST, "server:a": SERVER | {"server.setup": setup}}
        return monitor.step([Observation(values, [Request("server:a", request)])]).answer.speed

    steps = [("a", 40, None), ("a", 40, 40), ("a", 900, None), ("a", 20, 40), ("a", 21, 40), ("a", 39, 40)]
    steps += [("a", 39, 40), ("b", 6, None)]
    assert [speed(*step) for step in steps] == ["unknown", "ok", "ok", "ok", "unknown", "unknown", "ok", "unknown"]


def test_each_of_many_models_in_a_log_keeps_its_finding():
    report = logs.analyze("".join(logs.start(on_gpu=20, model=f"m{n}.gguf") + logs.request() for n in range(50)))
    assert sum(finding["rule"] == "partial-offload" for finding in report["findings"]) == 50


def test_an_alert_does_not_go_on_standing_while_no_daemon_watches(start_daemon, tmp_path):
    values = {"host": {}, "server:a": SERVER | {"config.batch": 2, "config.ubatch": 2}}
    daemons, _ = start_daemon([Observation(values, time=10 * at, elapsed=10) for at in range(4)])
    daemons.pop().close()
    with mock.patch("time.time", return_value=time.time() + 7200):
        text = CliRunner().invoke(cli, ["--state-dir", str(tmp_path / "state"), "alerts"]).stdout
    assert re.search(r"standing for \d+ s at the last reading", text), text
