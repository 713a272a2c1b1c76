"""Agents on the real SDKs, with real servers: by name in the daemon, and under `trace`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import agent
from tests.support.daemon import BIN
from tests.support.ollama import Ollama
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("isolated")
PRIVATE = (b"zebrafish", b"sk-secret-key", agent.prose(1, 1).encode())
QUICK = "rules: [{id: prompt-cache-miss, params: {lost: 10ms}}]"  # this model is quick


@pytest.fixture
def run(launcher, tmp_path):
    def run(url, *arguments, name="aider", before=()):
        script = shutil.copy(Path(agent.__file__), tmp_path / name)
        env = os.environ | {"OPENAI_BASE_URL": f"{url}/v1", "OLLAMA_HOST": url, "ANTHROPIC_BASE_URL": url}
        argv = launcher.command([*before, sys.executable, script, *arguments])
        done = subprocess.run(argv, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def trace(run, own_config):
    """The report, and what the client was told. The server is found by the client's variables."""

    def trace(url, *arguments, config=own_config):
        done = run(url, *arguments, before=[BIN / "watchdogctl", "--config", config, "trace", "--json", "--"])
        assert not any(text in done.stdout.encode() for text in PRIVATE)
        return json.loads(done.stdout), [json.loads(line) for line in done.stderr.splitlines() if line[0] == "{"]

    return trace


@pytest.fixture
def start_ollama(launcher, tmp_path, tiny_model):
    def start(**env):
        ollama = Ollama(launcher, tmp_path / "ollama", env)
        ollama.create(agent.MODEL, tiny_model)
        return ollama

    return start


def of_the_prompt(report):
    """The others go by how busy this machine is."""
    by_time = ("trace-client-time", "trace-side-wait", "trace-long-prompt")
    return [
        each["rule"] for each in report["findings"] if each["rule"].startswith("trace") and each["rule"] not in by_time
    ]


@pytest.mark.parametrize(
    ("build", "api"), [(9222, "chat"), (9222, "responses"), (9222, "messages"), (7700, "whole"), (5649, "chat")]
)
def test_a_clock_is_found_with_the_servers_own_figures(start_server, trace, build, api):
    server = start_server("-c", "4096", build=build)
    report, told = trace(server.url, api, "clock")
    assert of_the_prompt(report) == ["trace-clock"]
    requests, place = report["requests"], len("<|im_start|>system You are a zebrafish. It is 2027-01-04 10:0") - 10
    assert [each["change"] for each in requests] == [None, *[{"part": "system", "index": 0, "kind": "time"}] * 2]
    assert [each["prompt_tokens"] + each["cached_tokens"] for each in requests] == [each["length"] for each in told]
    for request, own in zip(requests, told, strict=True):
        assert request["client"] == "aider"
        assert sum(request["parts"].values()) == pytest.approx(own["length"], abs=2)
        assert request["parts"]["system"] == pytest.approx(len(agent.prose(0, 20)) + 50, rel=0.1)
        assert not own.get("timings") or request["prefill_time"] == pytest.approx(own["timings"]["prompt_ms"] / 1000)
    assert requests[2]["matched_tokens"] == pytest.approx(place, rel=0.25)


@pytest.mark.parametrize(
    ("api", "fault", "flags", "found"),
    [
        ("messages", "none", [], []),
        ("chat", "titles", [], []),
        ("chat", "id", [], ["trace-id"]),
        ("chat", "window", [], ["trace-dropped"]),
        ("chat", "titles", ["-np", "1", "--cache-ram", "0"], ["trace-pushed-out"]),
        ("chat", "none", ["--no-cache-prompt"], ["trace-cache-unused"]),
    ],
)
def test_each_cause_has_its_own_finding(start_server, trace, api, fault, flags, found):
    report, _ = trace(start_server("-c", "4096", *flags).url, api, fault, 4)
    assert of_the_prompt(report) == found
    assert [each["side"] for each in report["requests"]] == ([True, False] if fault == "titles" else [False]) * 4


def test_tools_that_the_template_never_prints_cost_nothing_in_any_order(start_server, trace):
    report, _ = trace(start_server("-c", "4096").url, "chat", "tools")
    last = report["requests"][-1]
    assert (last["change"]["kind"], last["parts"]["tools"], of_the_prompt(report)) == ("reordered", 0, [])


def test_the_time_in_the_client(start_server, trace):
    report, _ = trace(start_server().url, "chat", "dawdles", 3, 1)
    assert all(each["client_time"] >= 2 for each in report["requests"])


@pytest.mark.parametrize(
    ("api", "fault", "found"),
    [("ollama", "clock", "trace-clock"), ("messages", "id", "trace-id"), ("ollama", "grows", "trace-context-full")],
)
def test_ollama_under_trace(start_ollama, trace, api, fault, found):
    report, told = trace(start_ollama(OLLAMA_CONTEXT_LENGTH="2048").url, api, fault, 6)
    assert of_the_prompt(report) == [found]
    depths = [each["depth"] - each["generated_tokens"] + 1 for each in report["requests"]]
    assert depths == [each["length"] for each in told]


@pytest.mark.parametrize("server", ["logged", 9222, 5649, "ollama"])
def test_a_running_daemon_stores_each_traced_request_once(start_server, start_ollama, start_daemon, trace, log, server):
    if server == "ollama":
        url = start_ollama().url
    else:
        url = (start_server(output=log) if server == "logged" else start_server(build=server)).url
    daemon = start_daemon(interval="2s")
    daemon.wait_server(up=True)
    told = trace(url, "chat", "clock", 4, config=daemon.config)[1]
    told += trace(url, "whole", "none", 12, 1, config=daemon.config)[1]  # quick ones, beside its counts of tokens
    wait_for(lambda: not list(daemon.state_dir.glob("relayed/*")), "the daemon to take them")
    daemon.wait_ticks(1)
    stored = daemon.requests()
    assert [(each["client"], each["depth"]) for each in stored] == [("aider", each["length"] + 7) for each in told]
    files = [path for path in daemon.state_dir.rglob("*") if path.is_file()]
    assert not any(text in path.read_bytes() for path in files for text in PRIVATE)


def test_an_alert_names_its_client_and_only_its_recovery_resolves_it(start_server, start_daemon, run, log, webhook):
    server = start_server("-c", "16384", "-np", "1", output=log)
    daemon = start_daemon(rules=QUICK, notify=webhook.target)
    daemon.wait_server(state="idle")

    def has_served(client):
        daemon.wait_for(lambda status: (status["servers"][0]["last_request"] or {}).get("client") == client)
        daemon.wait_ticks(8)

    run(server.url, "chat", "clock", 6, 30)
    finding = daemon.wait_finding("prompt-cache-miss")
    assert (finding["client"], "trace -- aider" in finding["fix"][1]) == ("aider", True)
    has_served("aider")
    lost = daemon.wait_finding("prompt-cache-miss")["time_lost"]
    run(server.url, "chat", "none", 6, 20, name="opencode")
    has_served("opencode")
    assert daemon.wait_finding("prompt-cache-miss")["time_lost"] == lost
    run(server.url, "chat", "none", 6, 30)
    wait_for(lambda: "for the first token, and now waits" in json.dumps(webhook.messages), "its end")
    daemon.stop()
    for command in (["why"], ["history", "--requests"], ["digest"]):
        assert "aider" in daemon.ctl(*command).stdout


@pytest.mark.parametrize(("turns", "is_full"), [(3, False), (12, True)])
def test_a_default_ollama_is_seen_to_drop_old_messages(start_ollama, start_daemon, run, turns, is_full):
    ollama = start_ollama(OLLAMA_CONTEXT_LENGTH="2048")
    ollama.load(agent.MODEL)
    daemon = start_daemon()
    daemon.wait_server(state="idle", router=None)
    run(ollama.url, "ollama", "grows", turns, 8)
    stored = daemon.requests()
    assert "aider" in {each["client"] for each in stored}
    assert bool(daemon.query("SELECT 1 FROM alerts WHERE rule = 'context-full'")) == is_full
