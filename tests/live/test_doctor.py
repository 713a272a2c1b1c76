"""`watchdogctl doctor`, with real servers and no daemon."""

import json
import os
import subprocess

import pytest

from tests.support import nvml
from tests.support.daemon import BIN
from tests.support.waiting import free_port

pytestmark = pytest.mark.usefixtures("isolated")


@pytest.fixture
def doctor(launcher, tmp_path, sysfs):
    """Runs it inside the namespace, where it finds only the test's servers."""
    own = tmp_path / "doctor.yaml"
    own.write_text(f"state_dir: state\nsysfs_root: {sysfs.root}\n")

    def run(*arguments, env=None, config=own):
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
    assert results(report)["swapping"] == ("unknown", "Run this during a long reply.")
    assert results(report)["out-of-memory"] == ("unknown", "Start llama-server with --log-file FILE.")
    assert results(report)["gpu-thermal-throttle"] == ("skipped", None)


def test_a_healthy_server_at_work_passes(doctor, start_server):
    server = start_server()
    with server.working():
        _, text = doctor()
    section = text.partition("The first token is late")[2].partition("\n\n")[0]
    assert "pass  small-batch" in section
    assert "Run this during" not in text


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
    assert driver.calls().count("0/fan") > 1 if temperature else driver.calls() == []


def test_a_url_names_the_one_server(doctor, start_server):
    start_server("-b", "8", "-ub", "8")
    code, report = doctor("--json", "--url", f"http://127.0.0.1:{free_port()}")
    assert (code, [finding["rule"] for finding in report["findings"]]) == (1, ["server-down"])
    assert results(report)["out-of-memory"] == ("unknown", "Start llama-server.")

    code, text = doctor("--url", "ftp://127.0.0.1")
    assert (code, "--url" in text, "Traceback" in text) == (2, True, False)


def test_the_daemons_alerts_are_added(doctor, start_server, start_daemon):
    server = start_server()
    daemon = start_daemon(rules="rules: [{id: seen, while: server.busy, when: server.busy, title: Seen, fix: Rest.}]")
    with server.working():
        daemon.wait_finding("seen")
    daemon.wait_server(state="idle")

    assert results(doctor("--json", config=daemon.config)[1])["seen"] == ("fail", None)
    daemon.stop()
    assert results(doctor("--json", config=daemon.config)[1])["seen"] == ("unknown", "Run this during a long reply.")
