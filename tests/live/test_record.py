"""`watchdogctl record` beside real servers, and `replay` of what it saved."""

import gzip
import json
import os
import signal
import socket
import subprocess

import pytest

from tests.support import nvml
from tests.support.daemon import BIN, watchdogctl
from tests.support.waiting import free_port, wait_for

pytestmark = pytest.mark.usefixtures("isolated")


@pytest.fixture
def record(launcher, tmp_path, own_config):
    """Starts it inside the namespace, where it finds only the test's servers."""

    def start(seconds, env=None):
        argv = [BIN / "watchdogctl", "--config", own_config, "record", tmp_path / "r", "--for", seconds]
        return launcher.start(argv, env=os.environ | (env or {}), stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    return start


@pytest.mark.parametrize("build", [5649, 7700, 9222])
def test_a_recording_has_the_fault_and_nothing_of_the_owner(record, start_server, tiny_model, driver, tmp_path, build):
    (folder := tmp_path / "client work").mkdir()
    (folder / "m.gguf").symlink_to(tiny_model)
    flags = ("-b", "8", "-ub", "8", "--slots", "--log-file", folder / "s.log")
    server = start_server(*flags, model=folder / "m.gguf", key="s3cret-key", build=build)
    driver.add_card(processes=f"{server.program.inner_pid} {nvml.GIB}", **nvml.HOT)
    with server.working("my private question", tokens=20):
        text = record("5s", driver.env).popen.communicate()[0].decode()
    assert "Saved 1 server, 1 GPU and" in text

    saved = gzip.decompress((tmp_path / "r").read_bytes()).decode()
    private = ("private", "s3cret", "client work", str(tmp_path), "/root", "GPU-0", f'"{socket.gethostname()}"')
    assert [word for word in private if word in saved] == []
    result = watchdogctl("replay", tmp_path / "r", "--json")
    report = json.loads(result.stdout)
    findings = {finding["rule"]: finding for finding in report["findings"]}
    assert (result.returncode, "gpu-thermal-throttle" in findings, report["answer"]["speed"]) == (1, True, "slow")
    assert findings["small-batch"]["command"][:3] == ["llama-server", "-m", "m.gguf"]
    assert {request["model"] for request in report["requests"]} == {"m"}


@pytest.mark.parametrize("path", ["Zebra models/m.GGUF", "zebra/project/m.bin"])
def test_neither_a_models_folder_nor_a_listed_path_is_shared(
    record, start_server, tiny_model, tmp_path, launcher, own_config, path
):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).symlink_to(tiny_model)
    server = start_server("-ub", "8", model=path, under=["env", "-C", tmp_path])
    with own_config.open("a") as config:
        config.write(f"servers: ['http://127.0.0.1:{free_port()}/zebra']")
    with server.working(tokens=20):
        assert b"Saved 2 servers" in record("3s").popen.communicate()[0]
        command = launcher.command([BIN / "watchdogctl", "--config", own_config, "report"])
        report = subprocess.run(command, capture_output=True, check=True).stdout
    for shared in (report, gzip.decompress((tmp_path / "r").read_bytes())):
        assert (b"-m" in shared, b"zebra" in shared.lower(), b"project" in shared) == (True, False, False)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_ctrl_c_saves_what_it_has_and_a_recording_may_be_replaced(record, driver, tmp_path, number):
    driver.add_card()
    assert b"No server worked" in record("1s").popen.communicate()[0]
    program = record("5m", driver.env)
    wait_for(lambda: driver.calls().count("0/clock_0") > 2)
    program.signal(number)
    assert (b"1 GPU" in program.popen.communicate()[0], program.popen.returncode) == (True, 0)
    assert len(json.loads(watchdogctl("replay", tmp_path / "r", "--json").stdout)["gpus"]) == 1
