"""`watchdogctl doctor`, with real servers and no daemon."""

import json
import os
import subprocess

import pytest

from tests.support import nvml
from tests.support.daemon import BIN
from tests.support.model import write_model
from tests.support.waiting import free_port

pytestmark = pytest.mark.usefixtures("isolated")


@pytest.fixture
def doctor(launcher, own_config):
    """Runs it inside the namespace, where it finds only the test's servers."""

    def run(*arguments, env=None, config=own_config):
        argv = [BIN / "watchdogctl", "--config", config, "doctor", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = launcher.start(argv, env=os.environ | (env or {}), **pipes).popen
        text = process.communicate()[0].decode()
        return process.returncode, json.loads(text) if "--json" in arguments else text

    return run


def results(report):
    return {check["rule"]: (check["result"], check["needs"]) for check in report["checks"]}


def test_a_bad_flag_fails_with_its_command_and_an_idle_server_leaves_checks_open(doctor, start_server):
    start_server("-b", "8", "-ub", "8", output=subprocess.DEVNULL)
    code, report = doctor("--json")

    (finding,) = (finding for finding in report["findings"] if finding["severity"] != "info")
    assert (code, finding["rule"], "512" in finding["command"]) == (1, "small-batch", True)
    assert results(report)["small-batch"] == ("fail", None)
    assert results(report)["partial-offload"] == results(report)["cpu-fallback"] == ("skipped", None)
    assert results(report)["swapping"] == ("unknown", "Send a prompt while it watches, or run watchdogctl probe.")
    for rule in ("out-of-memory", "cpu-only", "server-overhead"):
        assert results(report)[rule] == ("unknown", "Start it with `watchdogctl run -- llama-server ...`.")
    assert results(report)["gpu-thermal-throttle"] == ("skipped", None)


def test_a_check_that_lacks_a_server_does_not_blame_the_lack_of_a_gpu(doctor):
    _, report = doctor("--json")
    assert results(report)["small-batch"] == ("unknown", "Start llama-server.")
    assert results(report)["gpu-thermal-throttle"] == ("skipped", None)


def test_a_healthy_server_at_work_passes(doctor, start_server):
    server = start_server()
    with server.working():
        _, text = doctor("--all")
    section = text.partition("The first token is late")[2].partition("\n\n")[0]
    assert "pass  small-batch" in section
    assert "Send a prompt" not in text
    assert text.splitlines()[-1] == text.splitlines()[0]


def test_healthy_servers_fit_a_screen_and_an_idle_one_is_not_called_fast(doctor, start_server):
    start_server(), start_server()
    code, text = doctor()
    assert (code, len(text.splitlines()) < 12) == (0, True)
    assert text.startswith("Not measured yet")
    assert (text.count("watchdogctl probe"), text.count("watchdogctl run")) == (1, 1)


def test_every_check_that_cannot_tell_has_something_to_type(doctor, start_server):
    start_server()
    lines = [line for line in doctor("--all")[1].splitlines() if line.startswith("  ?")]
    assert lines
    assert [line for line in lines if "watchdogctl" not in line and "llama-watchdog" not in line] == []


def test_the_cpu_gets_a_range_with_no_history_and_raises_nothing(doctor, start_server):
    server = start_server()
    with server.working():
        code, report = doctor("--json")
    (seen,) = report["servers"]
    assert seen["expected_decode_low"] < seen["expected_decode_rate"] < seen["expected_decode_high"]
    assert (seen["runs_on"], seen["assured_decode_rate"]) == ("the CPU", None)
    assert "the CPU should give" in report["answer"]["text"] or code == 1
    assert results(report)["gpu-not-used"] == ("skipped", None)
    assert results(report)["slow-load"][0] == "unknown"


def test_a_model_that_was_always_slow_on_its_card_is_found_at_first_sight(doctor, start_server, driver, tmp_path):
    # The CPU does the work that the stand-in card is said to do.
    server = start_server("-c", 2048, model=write_model(tmp_path / "big.gguf", layers=12, width=1536))
    driver.add_card(processes=f"{server.program.inner_pid} {nvml.GIB}", bus_width=256, max_clock_2=11251)
    with server.working(tokens=200):
        code, report = doctor("--json", env=driver.env)
    (finding,) = (finding for finding in report["findings"] if finding["rule"] == "below-expected")
    assert (code, report["answer"]["speed"]) == (1, "slow")
    assert "over 720 GB/s" in " ".join(finding["evidence"])
    assert "Ruled out: heat" in " ".join(finding["evidence"])


def test_a_hot_card_is_found(doctor, start_server, driver):
    server = start_server()
    driver.add_card(processes=f"{server.program.inner_pid} {nvml.GIB}", reasons=0x20, clock_0=900)
    with server.working():
        code, report = doctor("--json", env=driver.env)
    assert (code, results(report)["gpu-thermal-throttle"]) == (1, ("fail", None))


@pytest.mark.parametrize(("state", "temperature"), [("active", 65), ("suspended", None)])
def test_an_idle_card_is_read_only_if_it_is_awake(doctor, driver, sysfs, state, temperature):
    driver.add_card()
    sysfs.add_nvidia(status=state)
    code, report = doctor("--json", env=driver.env)

    assert (code, report["gpus"][0]["temperature"]) == (0, temperature)
    assert driver.calls().count("0/clock_0") > 1 if temperature else driver.calls() == []


def test_a_url_names_the_one_server(doctor, start_server):
    start_server("-b", "8", "-ub", "8")
    code, report = doctor("--json", "--url", f"http://127.0.0.1:{free_port()}")
    assert (code, [finding["rule"] for finding in report["findings"]]) == (1, ["server-down"])
    assert results(report)["out-of-memory"] == ("unknown", "Start llama-server.")

    code, text = doctor("--url", "ftp://127.0.0.1")
    assert (code, "--url" in text, "Traceback" in text) == (2, True, False)


def test_the_daemons_alerts_and_its_history_of_this_start_are_used(doctor, start_server, start_daemon):
    server = start_server()
    daemon = start_daemon(rules="rules: [{id: seen, while: server.busy, when: server.busy, title: Seen, fix: Rest.}]")
    with server.working():
        daemon.wait_finding("seen")
    daemon.wait_server(state="idle")

    assert results(doctor("--json", config=daemon.config)[1])["seen"] == ("fail", None)
    daemon.stop()
    recalled = results(doctor("--json", config=daemon.config)[1])
    assert (recalled["seen"], recalled["swapping"]) == (("fail", None), ("pass", None))

    server.program.stop()
    start_server(port=server.port)
    assert results(doctor("--json", config=daemon.config)[1])["seen"][0] == "unknown"


def huge_counts(data):
    return data[:8] + (2**62).to_bytes(8, "little") * 2 + data[24:]


@pytest.mark.parametrize("spoil", [lambda data: data[: len(data) // 2], lambda data: data[::-1], huge_counts])
def test_a_damaged_model_is_a_finding(doctor, tiny_model, tmp_path, spoil):
    (tmp_path / "bad.gguf").write_bytes(spoil(tiny_model.read_bytes()))
    code, report = doctor("--json", "--model", tmp_path / "bad.gguf")

    (finding,) = report["findings"]
    assert (code, finding["rule"], finding["subject"]) == (1, "model-file-damaged", "server:bad.gguf")
    assert finding["evidence"]


def test_a_running_servers_model_is_checked(doctor, start_server, tiny_model, tmp_path):
    model = tmp_path / "model.gguf"
    model.write_bytes(tiny_model.read_bytes())
    start_server(model=model)
    assert results(doctor("--json")[1])["model-file-damaged"] == ("pass", None)

    model.unlink()
    model.write_bytes(tiny_model.read_bytes()[:100_000])
    assert results(doctor("--json")[1])["model-file-damaged"] == ("fail", None)
