"""The daemon with a real server, beside stand-in GPUs and real competition for the CPU."""

import os
import sys
from pathlib import Path

import pytest

from tests.support import needs, nvml
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("isolated")


def test_a_laptops_gpu_is_never_woken_and_is_let_go_when_idle(start_server, start_daemon, driver, sysfs):
    server = start_server()
    driver.add_card(processes=f"{server.program.inner_pid} {nvml.GIB}")
    sysfs.add_nvidia(status="suspended")
    daemon = start_daemon(env=driver.env, sysfs_root=sysfs.root)
    with server.working():
        daemon.wait_server(state="busy")
        daemon.wait_ticks(3)
        assert driver.calls() == []
        assert "  asleep" in daemon.ctl("status").stdout
        assert daemon.status()["host"]["lost_sources"] == 0

        sysfs.add_nvidia(status="active")
        daemon.wait_server(gpus="GPU-0")

    wait_for(lambda: not daemon.program.process.children(), "NVML's process to go")
    calls = len(driver.calls())
    (gpu,) = daemon.wait_ticks(20)[-1]["gpus"]
    assert len(driver.calls()) == calls
    assert (gpu["temperature"], gpu["asleep"], gpu["age"] > 3) == (65, False, True)


def test_a_desktops_gpu_is_read_seldom_while_idle(start_daemon, driver, sysfs):
    driver.add_card()
    sysfs.add_nvidia(control="on")
    daemon = start_daemon(env=driver.env, sysfs_root=sysfs.root, interval="100ms")

    daemon.wait_ticks(40)
    assert 2 <= driver.calls().count("0/clock_0") <= 10


def test_a_server_that_leaves_the_gpu_empty_is_told_by_its_vram(start_server, start_daemon, driver):
    driver.add_card(memory_used=0)
    daemon = start_daemon(env=driver.env)
    start_server()

    assert daemon.wait_finding("gpu-not-used")["command"][-2:] == ["-ngl", "all"]


@pytest.mark.slow
def test_a_competing_program_is_named(launcher, start_server, start_daemon, tmp_path):
    one_core = [needs.program("taskset"), "-c", min(os.sched_getaffinity(0))]
    server = start_server(under=one_core)
    (tmp_path / "hog").symlink_to(Path(sys.executable).resolve())
    launcher.start([*one_core, tmp_path / "hog", "-c", "while True: pass"])
    daemon = start_daemon(rules="rules: [{id: cpu-contention, enabled: true, for: 1s}]")

    with server.working():
        daemon.wait_for(lambda status: "The busiest programs are hog (" in str(status["findings"]))
    assert [finding["rule"] for finding in daemon.status()["findings"]] == ["cpu-contention"]


@pytest.mark.slow
def test_a_competing_load_is_priced_against_a_baseline_from_before_a_restart(
    launcher, start_server, start_daemon, slow_model, tmp_path
):
    one_core = [needs.program("taskset"), "-c", min(os.sched_getaffinity(0))]
    server = start_server("--log-file", tmp_path / "server.log", model=slow_model, under=one_core)
    daemon = start_daemon(rules="rules: [{id: cpu-contention, enabled: true, for: 1s}, {id: decode-slow, for: 1s}]")
    daemon.wait_server(state="idle")
    tokens = round(server.complete(tokens=64, ignore_eos=True)["predicted_per_second"])  # a second or more

    def replies_until(condition):
        return wait_for(
            lambda: server.complete(tokens=tokens, ignore_eos=True) and condition(daemon.status()), timeout=120
        )

    replies_until(lambda status: (status["servers"][0]["last_request"] or {}).get("decode_baseline"))
    daemon.stop()
    daemon.start()
    for _ in range(2):
        launcher.start([*one_core, sys.executable, "-c", "while True: pass"])
    replies_until(lambda status: any(finding["rule"] == "decode-slow" for finding in status["findings"]))

    findings = {finding["rule"]: finding for finding in daemon.status()["findings"]}
    assert findings["decode-slow"]["explained_by"] == "cpu-contention"
    assert "usual at that depth is" in findings["cpu-contention"]["evidence"][-1]
