"""`watchdogctl tune`, with real servers. What it chooses is tested in tests/tune/, and measured in benchmarks/."""

import contextlib
import json
import os
import signal
import subprocess
from types import SimpleNamespace

import httpx
import psutil
import pytest

from tests.support import needs
from tests.support.daemon import BIN
from tests.support.llama import LlamaServer
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("isolated")

KEY = "not-to-be-shown"
SMALL = ("-c", "1024", "-np", "1", "-t", "1")
TWO_DEVICES = {"GGML_VK_VISIBLE_DEVICES": "0,0", "GALLIVM_PERF": "nopt"}


@pytest.fixture
def tune(launcher, own_config):
    def start(*arguments, config=own_config, env=None):
        environment = os.environ | {"MKL_NUM_THREADS": "1"} | (env or {})
        argv = [BIN / "watchdogctl", "--config", config, *arguments]
        return launcher.start(argv, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def finish(program):
        text, errors = program.popen.communicate()
        assert "Traceback" not in errors
        assert KEY not in text + errors
        data = json.loads(text) if text.startswith("{") else None
        return SimpleNamespace(code=program.popen.returncode, text=text, errors=errors, data=data)

    def run(*arguments, **options):
        return finish(start("tune", *arguments, **options))

    run.start, run.finish = start, finish
    return run


def trial_of(program):
    def servers():
        with_port = (each for each in program.process.children(recursive=True) if each.name() == "llama-server")
        return next((each for each in with_port if "--port" in each.cmdline()), None)

    def check():
        try:
            return servers()
        except psutil.Error:
            return None

    return wait_for(check, "a trial's server")


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.slow
@pytest.mark.parametrize("build", [5649, 9222])
def test_it_mends_bad_flags_with_a_command_that_starts(tune, tiny_model, tmp_path, launcher, build):
    (log := tmp_path / "owners.log").write_text("mine")
    own = ["-m", tiny_model, *SMALL, "-b", "32", "-ub", "1", "--api-key", KEY, "--log-file", log]
    result = tune("--json", "--budget", "70s", "--for", "prompts", "--", needs.llama_server(build), *own)
    found = result.data

    assert (result.code, found["verdict"], log.read_text()) == (0, "faster", "mine")
    assert found["after"]["prefill_rate"] > found["before"]["prefill_rate"]
    assert int(found["settings"]["ubatch"]) >= 128
    assert found["command"][found["command"].index("-c") + 1] == "1024"
    assert all(trial.keys() >= {"settings", "prefill_rate", "decode_rate", "error"} for trial in found["trials"])
    assert LlamaServer(launcher, *found["command"][1:], build=build, key="***").complete()["predicted_n"] == 32
    assert found["flags"] in tune.finish(tune.start("compare")).text


def test_it_takes_the_last_command_and_the_owners_work_and_the_daemon_sees_no_trial(tune, start_server, start_daemon):
    daemon, server = start_daemon(), start_server(*SMALL, key=KEY, env={"LLAMA_ARG_UBATCH": "256"})
    daemon.wait_server(server.name, state="idle")
    with server.working("a" * 300, 200):
        daemon.wait_server(server.name, busy=True)
        refused = tune(config=daemon.config)
        wait_for(lambda: daemon.query("SELECT count(*) FROM requests")[0][0] >= 15, "stored requests", 90)
    assert (refused.code, "is at work" in refused.errors) == (2, True)
    server.program.stop()
    daemon.wait_for(lambda status: not status["servers"], "the server to go")

    seen = daemon.log.count("Watching server:")
    result = tune("--json", "--budget", "12s", config=daemon.config)
    assert "Tuning the last command seen" in result.errors
    assert result.data["workload"]["reply"] == pytest.approx(200, rel=0.25)
    assert str(server.port) in result.data["command"]
    assert daemon.log.count("Watching server:") == seen
    assert KEY.encode() not in daemon.everything_written()
    assert "LLAMA_ARG_UBATCH" in daemon.query("SELECT command FROM commands")[0][0]


def test_with_no_daemon_it_remembers_a_server_that_had_to_be_stopped(tune, start_server):
    server = start_server(*SMALL, "--chat-template-kwargs", json.dumps({"identity": KEY}))
    with server.working("a" * 300, 200):
        assert "is at work" in tune().errors
    server.program.stop()
    assert {str(server.port), "***"} <= set(tune("--json", "--budget", "12s").data["command"])


@pytest.mark.slow
def test_a_routers_model_gets_its_result_as_a_preset(tune, start_server, start_daemon, tiny_model, tmp_path):
    (tmp_path / "presets.ini").write_text(f"[tiny]\nmodel = {tiny_model}\nctx-size = 1024\nubatch-size = 1\n")
    daemon, router = (
        start_daemon(),
        start_server("--models-preset", tmp_path / "presets.ini", model=None),
    )
    router.complete(model="tiny")
    wait_for(lambda: daemon.query("SELECT 1 FROM commands"), "the command to be kept")
    router.program.stop()
    found = tune("--json", "--budget", "45s", "--for", "prompts", config=daemon.config).data
    assert (found["command"], "ubatch-size = " in found["where"]) == (None, True)


@pytest.mark.parametrize("build", [5649, 7700, 9222])
def test_a_trial_exposes_keeps_and_overwrites_nothing(tune, tiny_model, tmp_path, build):
    (owners := tmp_path / "owners").mkdir()
    (log := owners / "my.log").write_text("mine")
    typed = ["env", f"HF_TOKEN={KEY}", f"LLAMA_API_KEY={KEY}", f"LLAMA_ARG_LOG_FILE={log}", "nice"]
    typed += [needs.llama_server(build), "-m", tiny_model, *SMALL, "--tools", "read_file", "--path", owners]
    typed += ["--slot-save-path", owners, "--host", "0.0.0.0", "--chat-template-kwargs", "***", "--fork-flag", KEY]
    program = tune.start("tune", "--json", "--budget", "15s", "--", *typed, env={"LLAMA_LOG_FILE": str(log)})
    trial = trial_of(program)
    words, variables = trial.cmdline(), trial.environ()
    with httpx.Client(base_url=f"http://127.0.0.1:{words[-1]}", trust_env=False) as http:
        wait_for(lambda: answers(http))
        refusals = [http.get("/props", headers=key).status_code for key in ({}, {"Authorization": f"Bearer {KEY}"})]
    found = tune.finish(program).data

    assert words[1:-1] == ["-m", str(tiny_model), *SMALL, "--host", "127.0.0.1", "--port"]
    assert (refusals, KEY in str(variables), str(owners) in str(variables)) == ([401, 401], False, False)
    assert [(path.name, path.read_text()) for path in owners.iterdir()] == [("my.log", "mine")]
    assert (found["trials"][0]["error"], found["command"][:3]) == (None, ["env", "HF_TOKEN=***", "LLAMA_API_KEY=***"])
    assert ("--tools" in found["command"], "without --fork-flag," in found["notes"][-1]) == (True, True)
    stored = b"".join(path.read_bytes() for path in (tmp_path / "state").iterdir())
    assert [word.encode() in stored for word in ("HF_TOKEN", KEY, variables["LLAMA_API_KEY"])] == [True, False, False]


def answers(http):
    with contextlib.suppress(httpx.TransportError):
        return http.get("/health").is_success


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_no_process_or_file_is_left_and_the_best_so_far_is_printed(tune, tiny_model, tmp_path, number):
    (temporary := tmp_path / "tmp").mkdir()
    program = tune.start(
        "tune", "--", needs.llama_server(9222), "-m", tiny_model, *SMALL, env={"TMPDIR": str(temporary)}
    )
    first = trial_of(program)
    wait_for(lambda: is_gone(first), "the first trial's end")
    second = trial_of(program)
    program.signal(number)
    result = tune.finish(program)
    wait_for(lambda: is_gone(second), "the server to end")
    assert list(temporary.iterdir()) == []
    assert number == signal.SIGKILL or (result.code, "It was interrupted." in result.text) == (0, True)


def test_settings_that_do_not_start_are_reported_and_mended(tune, tiny_model):
    own = ["-m", tiny_model, *SMALL, "-ctv", "q8_0", "-fa", "off"]
    found = tune("--json", "--budget", "20s", "--", needs.llama_server(9222), *own).data
    assert "did not start" in found["trials"][0]["error"]
    assert (found["before"]["decode_rate"], found["settings"]["flash_attention"]) == (None, "on")


@pytest.mark.slow
def test_drafting_is_tuned_and_requests_run_side_by_side(tune, tiny_model):
    own = ["-m", tiny_model, "-md", tiny_model, "-c", "2048", "-np", "2", "-t", "1", "-td", "1"]
    found = tune("--json", "--budget", "100s", "--for", "throughput", "--", needs.llama_server(7700), *own).data
    drafts = [
        trial for trial in found["trials"] if trial["flags"].count("--draft-max") + trial["flags"].count("no -md")
    ]
    assert len(drafts) >= 2
    assert all(trial["decode_rate"] or "slower" in trial["error"] for trial in drafts)
    assert "2 at once" in found["notes"][0]


def test_a_server_that_holds_the_gpus_stops_it(tune, tiny_model, start_server):
    server = start_server(*SMALL, "-ngl", "1", "--no-warmup", env=TWO_DEVICES)
    result = tune("--", needs.llama_server(9222), "-m", tiny_model, env=TWO_DEVICES)
    assert (result.code, "holds VRAM" in result.errors) == (2, True)
    assert server.http.get("/health").is_success


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "No llama-server has been seen"),
        (["--", "docker", "run", "image"], "a llama-server that it can start"),
        (["--", "/no/llama-server", "-m", "m.gguf"], "/no/llama-server cannot be used"),
        (["--", "sudo", None, "-m", "m.gguf"], "what sudo does to llama-server is not known"),
        (["--", None], "names no model"),
        (["--", f"LLAMA_API_KEY={KEY}", None], "LLAMA_API_KEY=... watchdogctl tune"),
        (["--", None, "-m", "absent.gguf"], "absent.gguf: No such file"),
        (["--", None, "-m", "m.gguf", "--embeddings"], "writes none"),
    ],
)
def test_what_it_cannot_tune_is_refused(tune, words, cause):
    result = tune(*(word or needs.llama_server(9222) for word in words))
    assert (result.code, cause in result.errors) == (2, True), result.errors
