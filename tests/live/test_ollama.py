"""A real Ollama, with its own runner."""

import json
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial

import pytest

from tests.support.daemon import BIN
from tests.support.ollama import Ollama
from tests.support.processes import as_an_ordinary_user, as_another_user, held_at
from tests.support.waiting import wait_for

TINY, SLOW = "ollama/tiny:latest", "ollama/slow:latest"


@pytest.fixture
def start_ollama(launcher, tmp_path, tiny_model, slow_model):
    def start(**options):
        ollama = Ollama(launcher, tmp_path / "ollama", **options)
        ollama.create("tiny", tiny_model, num_ctx=512)
        ollama.create("slow", slow_model, num_ctx=2048)
        return ollama

    return start


@pytest.fixture
def run_against(launcher, own_config):
    def run(ollama, *arguments):
        argv = launcher.command([BIN / "watchdogctl", "--config", own_config, *arguments, "--url", ollama.url])
        return subprocess.run(argv, capture_output=True, text=True)

    return run


def problems(daemon):
    return " ".join(spot["problem"] for spot in daemon.status()["blind_spots"])


@pytest.mark.usefixtures("isolated")
def test_models_go_by_their_tags_and_have_their_placement_and_context(start_ollama, start_daemon):
    ollama, daemon = start_ollama(), start_daemon()
    daemon.wait_server("ollama", state="idle")
    assert daemon.ctl("status").stdout.startswith("No model is loaded")

    ollama.load("tiny")
    first = daemon.wait_server(TINY, state="idle", log=str(ollama.log))
    ollama.load("slow")
    second = daemon.wait_server(SLOW, state="idle", log=str(ollama.log))

    assert (first["label"], first["launcher"], first["offloaded"], first["build"]) == (
        "tiny:latest",
        "ollama",
        0,
        "0.24.0",
    )
    assert (first["config"]["slot_context"], second["config"]["slot_context"]) == (512, 2048)
    assert daemon.wait_server(TINY)["config"] == first["config"]
    assert [each for each in daemon.status()["findings"] if each["severity"] != "info"] == []


@pytest.mark.usefixtures("isolated")
def test_a_runner_that_is_seen_before_its_exec_is_not_taken_for_ollama(start_ollama, start_daemon):
    ollama, daemon = start_ollama(under=held_at("execve")), start_daemon()
    daemon.wait_server("ollama", state="idle")

    ollama.load("tiny")

    daemon.wait_server(TINY, state="idle")
    assert daemon.wait_server("ollama")["pid"] == ollama.program.inner_pid


@pytest.mark.usefixtures("isolated")
@pytest.mark.parametrize("has_log", [True, False])
def test_each_request_is_kept_once(start_ollama, start_daemon, has_log):
    ollama, daemon = start_ollama(has_log=has_log), start_daemon()
    ollama.load("slow")
    daemon.wait_server(SLOW, state="idle")

    truths = []
    for letter in "abc":
        truths.append(ollama.generate("slow", letter * 100, 100))
        daemon.wait_ticks(2)
    kept = daemon.requests()

    assert [(each["server"], each["outcome"]) for each in kept] == [(SLOW, "finished")] * 3
    for truth, request in zip(truths, kept, strict=True):
        assert request["generated_tokens"] in (None, pytest.approx(truth["eval_count"], rel=0.25))
        assert request["duration"] == pytest.approx(truth["total_duration"] / 1e9, rel=0.1, abs=0.1)
    assert any(each["decode_rate"] for each in kept)


def test_doctor_times_a_reply_that_is_streaming(start_ollama, launcher, run_against):
    launcher.isolate()
    ollama = start_ollama()
    request = {"model": "slow", "prompt": "a", "raw": True, "options": {"num_predict": 20_000}}
    with ollama.http.stream("POST", "/api/generate", json=request) as reply, ThreadPoolExecutor() as pool:
        lines = reply.iter_lines()
        next(lines)
        doctor = pool.submit(run_against, ollama, "doctor", "--json")
        while not doctor.done():
            next(lines)

    report = json.loads(doctor.result().stdout)
    (model,) = (each for each in report["servers"] if not each["router"])
    assert model["decode_rate"] > 0
    assert re.search(r"(be:|at|only) about [\d.,]+ tok/s", report["answer"]["text"]), report["answer"]


@pytest.mark.usefixtures("isolated")
def test_a_request_goes_to_the_model_that_served_it(start_ollama, start_daemon):
    ollama, daemon = start_ollama(), start_daemon()
    for model, name in (("slow", SLOW), ("tiny", TINY)):
        ollama.load(model)
        daemon.wait_server(name, state="idle")
    daemon.wait_ticks(10)

    truth = ollama.generate("slow", "a" * 300, 100)

    (request,) = (
        each
        for each in daemon.requests()
        if each["duration"] > 0.9 * truth["eval_duration"] / 1e9 and each["generated_tokens"]
    )
    assert request["server"] == SLOW


@pytest.mark.usefixtures("isolated")
def test_the_debug_level_that_is_advised_gives_cache_hits_and_logs_no_prompt(start_ollama, start_daemon):
    ollama, daemon = start_ollama(env={"OLLAMA_DEBUG": "1"}), start_daemon()
    ollama.load("slow")
    daemon.wait_server(SLOW, state="idle")

    chat = "a private matter " * 15
    first, second = (ollama.generate("slow", prompt, 30) for prompt in (chat, chat + "x" * 100))
    chatted = {"model": "slow", "messages": [{"role": "user", "content": chat}], "options": {"num_predict": 4}}
    assert ollama.http.post("/api/chat", json=chatted).status_code == 200

    assert "no cache hits" not in problems(daemon)
    kept = [request for request in daemon.requests() if request["generated_tokens"]]
    assert (kept[0]["prompt_tokens"], kept[0]["cached_tokens"]) == (first["prompt_eval_count"], 0)
    assert kept[1]["cached_tokens"] == pytest.approx(first["prompt_eval_count"], abs=2)
    assert kept[1]["prompt_tokens"] + kept[1]["cached_tokens"] == second["prompt_eval_count"]
    assert "cached_tokens" not in kept[1]["estimated"]
    assert "matter" not in ollama.log.read_text()


@pytest.mark.usefixtures("isolated")
@pytest.mark.parametrize(
    ("options", "where"),
    [({}, "put PARAMETER num_ctx"), ({"num_ctx": 300}, "in the client, whose value overrules all others")],
)
def test_a_cut_prompt_is_named_with_the_setting_that_wins(start_ollama, start_daemon, options, where):
    ollama, daemon = start_ollama(), start_daemon()
    ollama.load("tiny", options=options)
    daemon.wait_server(TINY, state="idle")

    ollama.generate("tiny", "a" * 900, 8, options=options)

    finding = daemon.wait_finding("context-full")
    assert (finding["subject"], finding["command"]) == (f"server:{TINY}", None)
    assert where in finding["where"]
    assert " (-" not in " ".join(finding["fix"])
    assert "no cache hits" in problems(daemon)


@pytest.mark.usefixtures("isolated")
def test_watching_never_delays_an_unload_which_is_no_crash(start_ollama, start_daemon):
    ollama, daemon = start_ollama(), start_daemon()
    ollama.generate("tiny", keep_alive="4s")

    def expiries():
        return [datetime.fromisoformat(model["expires_at"]) for model in ollama.http.get("/api/ps").json()["models"]]

    (due,) = wait_for(lambda: [each for each in expiries() if each.timestamp() < time.time() + 5], "the expiry")
    daemon.wait_server(TINY)
    wait_for(lambda: (seen := expiries()) != [due] and (seen or True), "the unload")

    assert expiries() == []
    daemon.wait_for(lambda status: [each["name"] for each in status["servers"]] == ["ollama"], "the model to go")
    assert [
        finding for status in daemon.wait_ticks(30) for finding in status["findings"] if finding["severity"] != "info"
    ] == []


@pytest.mark.usefixtures("isolated")
@pytest.mark.parametrize("has_log", [True, False])
def test_a_runner_that_is_killed_at_work_has_crashed(start_ollama, start_daemon, has_log):
    ollama, daemon = start_ollama(has_log=has_log), start_daemon()
    ollama.load("slow")
    daemon.wait_server(SLOW, state="idle")

    request = {"model": "slow", "prompt": "a", "raw": True, "options": {"num_predict": 1500}}
    with ollama.http.stream("POST", "/api/generate", json=request) as reply:
        lines = reply.iter_lines()
        next(lines)
        ollama.runners()[0].send_signal(signal.SIGKILL)
        assert "error" in list(lines)[-1]

    assert daemon.wait_finding("server-crashed")["subject"] == f"server:{SLOW}"
    assert len(daemon.query("SELECT 1 FROM events WHERE signals LIKE '%event.crash%'")) == 1


@pytest.mark.usefixtures("isolated")
def test_a_load_with_another_context_is_no_crash(start_ollama, start_daemon):
    ollama, daemon = start_ollama(), start_daemon()
    for context in (512, 256, 512):
        ollama.load("tiny", options={"num_ctx": context})
        daemon.wait_for(lambda status, size=context: status["servers"][-1]["config"]["slot_context"] == size)

    daemon.wait_ticks(20)
    assert daemon.query("SELECT 1 FROM events WHERE signals LIKE '%event.crash%'") == []


@pytest.mark.usefixtures("isolated")
def test_as_another_user_it_is_still_timed_and_says_what_is_hidden(start_ollama, start_daemon):
    ollama, daemon = start_ollama(under=as_another_user()), start_daemon(under=as_an_ordinary_user())
    ollama.load("slow")
    daemon.wait_server(SLOW, state="idle")

    truth = ollama.generate("slow", "a" * 100, 60)

    assert "It runs as 4242, which hides its variables" in problems(daemon)
    (request,) = daemon.requests()
    assert request["generated_tokens"] == pytest.approx(truth["eval_count"], rel=0.25)


@pytest.mark.usefixtures("isolated")
@pytest.mark.slow
def test_doctor_and_probe_work_at_its_address(start_ollama, run_against):
    ollama = start_ollama()
    ctl = partial(run_against, ollama)

    assert "has no model loaded. Name one with --model" in ctl("probe").stderr
    assert "cannot load nothing" in ctl("probe", "--model", "nothing").stderr
    probe = json.loads(ctl("probe", "--model", "slow", "--budget", "25s", "--json").stdout)
    doctor = json.loads(ctl("doctor", "--json").stdout)

    assert (probe["error"], probe["server"]["name"]) == (None, SLOW)
    long, repeat = (next(each for each in probe["requests"] if each["step"] == step) for step in ("long", "repeat"))
    assert (long["cached_tokens"], repeat["cached_tokens"]) == (0, long["prompt_tokens"] - 1)
    assert "cached_tokens" in repeat["estimated"]
    assert ollama.log.read_text().count("--model") == 1  # it was never loaded anew
    assert [each["label"] for each in doctor["servers"] if not each["router"]] == ["slow:latest"]


def test_an_ollama_whose_process_is_out_of_sight_is_known_by_its_answers(start_ollama, launcher, run_against):
    ollama = start_ollama()
    ollama.load("tiny")
    launcher.isolate()

    doctor = json.loads(run_against(ollama, "doctor", "--json").stdout)
    probe = json.loads(run_against(ollama, "probe", "--budget", "8s", "--json").stdout)

    (model,) = (each for each in doctor["servers"] if not each["router"])
    assert (model["name"], model["pid"], model["config"]["slot_context"]) == (TINY, None, 512)
    assert any("process is not visible" in spot["problem"] for spot in doctor["blind_spots"])
    assert (probe["error"], probe["requests"][0]["step"]) == (None, "warm-up")
