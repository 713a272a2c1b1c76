"""`make test-gpu` on the stand-in driver, libcuda and nvidia-smi."""

import gzip
import json
import os
import re
import subprocess
import sys

import pytest
from ruamel.yaml import YAML

from tests.gpu import signals, smi
from tests.support import needs, nvml
from tests.support.daemon import watchdogctl
from tests.support.hardware import nvidia_capture
from tests.support.nvml import GIB

# Synthetic: an RTX 4080 Super at rest, and what changes while it works.
CARD = nvml.HEALTHY | {"name": "NVIDIA GeForce RTX 4080 SUPER", "max_clock_2": 11501, "power_limit_min": 150_000}
CARD |= {"bus_width": 256, "cuda_bus": 256, "copy_rate": 620 * 10**9, "memory_reserved": GIB // 3, "memory_used": 10**8}
CARD |= {"max_link_generation": 4, "max_link_width": 16, "link_width": 16, "traffic_0": 400, "traffic_1": 700}
CARD |= {"temperature": 35, "clock_0": 210, "clock_2": 405, "utilization": 0, "power": 14_321, "link_generation": 1}
CARD |= {"busy_temperature": 65, "busy_clock_0": 2700, "busy_clock_2": 11251, "busy_utilization": 98}
CARD |= {"busy_power": 250_000, "busy_link_generation": 4, "busy_reasons": 0x4, "shares": ""}
NO_SUCH_PID = 2**22 + 1


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return nvml.build_tools(tmp_path_factory.mktemp("tools"))


@pytest.fixture
def check(driver, tools, sysfs, tmp_path):
    """Runs it, and gives its status, its output, and what failed under each heading."""
    driver.set_driver(driver="580.65.06", cuda=13000)
    env = os.environ | driver.env | {"OUT": str(tmp_path / "out"), "LLAMA_WATCHDOG_SYSFS_ROOT": str(sysfs.root)}
    env |= {"PATH": f"{tools}:{env['PATH']}", "LD_LIBRARY_PATH": f"{tools}:{env['LD_LIBRARY_PATH']}", "MAKEFLAGS": ""}
    env |= {"PIP_NO_INDEX": "1"}

    def run(by_make=False):
        command = [sys.executable, "-m", "tests.gpu", "--seconds=0.5"]
        if by_make:
            settings = [f"PYTHON={sys.executable}", f"VENV={tmp_path / 'venv'}", f"ARGS={command[-1]}"]
            command = [needs.program("make"), "test-gpu", *settings]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        result = subprocess.run(command, cwd=needs.ROOT, env=env, **output)
        assert ("Traceback" in result.stdout, (tmp_path / "venv").exists()) == (False, False), result.stdout
        sections = re.findall(r"(?m)^(GPU \d|All cards).*\n((?:  .*\n)*)", result.stdout)
        failed = {title: set(re.findall(r"FAILED +(.+?)  ", lines)) for title, lines in sections}
        return result.returncode, result.stdout, {title: names for title, names in failed.items() if names}

    return run


def test_healthy_cards_pass_and_leave_a_recording_that_can_be_shared(check, driver, tmp_path):
    driver.add_card(CARD, graphics_processes=f"{os.getpid()} {10**8}", margin=55, busy_margin=25, field_82=40)
    driver.add_card(CARD, fan=None, listed_pid=NO_SUCH_PID, no_compiler=1)  # as in a container
    status, text, failed = check(by_make=True)
    assert (status, failed) == (0, {}), text
    assert text.count("the process's VRAM grew by 1024 MiB") == 2
    assert re.findall(r"unchecked  (.+?)  ", text) == ["gpu.xid"]

    (recording,) = (tmp_path / "out").glob("*.rec")
    report = json.loads(watchdogctl("replay", recording, "--json").stdout)
    warnings = [finding["rule"] for finding in report["findings"] if finding["severity"] != "info"]
    assert YAML().load(recording.with_suffix(".yaml")) == {"warnings": warnings, "speed": report["answer"]["speed"]}
    assert [gpu["clock"] for gpu in report["gpus"]] == [2.7e9, 2.7e9]
    assert "2700 MHz" in next((tmp_path / "out").glob("*load.xml")).read_text()
    for path in (tmp_path / "out").iterdir():
        content = gzip.decompress(path.read_bytes()) if path == recording else path.read_bytes()
        assert not re.search(rb"GPU-[01]|/home/owner", content), path.name


def test_an_old_driver_mig_unified_memory_and_an_empty_process_list_pass(check, driver):
    driver.set_driver(driver="525.147.05", cuda=12000)
    driver.add_card(CARD, listed_pid=0)
    hidden = {"memory_total": "error 4", "listed_pid": 0, "utilization": None, "busy_utilization": None}
    driver.add_card(CARD, mig=1, cuda_bus=64, copy_rate=10**11, **hidden)
    driver.add_card(CARD, name="NVIDIA GB10", memory_total=None, copy_rate=220 * 10**9)
    status, text, failed = check()
    assert (status, failed) == (0, {}), text
    assert "gpu.vram_used grew by 1024 MiB" in text


def test_every_difference_is_reported_in_one_run(check, driver):
    driver.add_card(CARD, smi_power=40_000, smi_fan="error 3", smi_field_82=60, smi_traffic_1=700, smi_reasons=0)
    driver.set(0, graphics_processes=f"{os.getpid()} {GIB}", smi_graphics_processes=f"{os.getpid()} {2 * GIB}")
    driver.add_card(CARD, bus_width=512, listed_pid=os.getpid())  # the pid of another process
    driver.add_card(CARD, busy_temperature=90, busy_clock_0=1500, busy_reasons=0x20)
    driver.add_card(CARD, busy_utilization=5)
    status, text, failed = check()
    differing = {"gpu.power", "gpu.fan", "gpu.memory_temperature", "gpu.link_received", "gpu.throttled_by_power"}
    bandwidths = {"bandwidth by bus and clock", "bandwidth by the table", "bandwidth by a copy"}
    unjudged = {"gpu-thermal-throttle", "gpu-power-cap", "gpu-clock-stuck"}  # the server seems not to use that card
    assert status != 0
    assert failed == {
        "GPU 0": {*differing, f"VRAM of process {os.getpid()}"},
        "GPU 1": {*bandwidths, "gpu.memory_bus", "the load's process", *unjudged},
        "GPU 2": {"gpu-thermal-throttle"},
        "GPU 3": {"the load keeps it busy"},
        "All cards": {"a replay of the recording"},
    }, text
    assert "under load: ours 250, nvidia-smi 40" in text


def test_a_load_that_cannot_run_fails_and_the_idle_card_is_still_compared(check, driver):
    driver.add_card(CARD, no_memory=1, smi_temperature=50)
    status, text, failed = check()
    assert (status != 0, "cuMemAlloc_v2 gave CUDA_ERROR_OUT_OF_MEMORY" in text) == (True, True)
    assert failed == {"GPU 0": {"gpu.temperature", "gpu.temperature_margin"}, "All cards": {"the run"}}


def test_without_a_card_it_fails_and_says_why(check):
    status, text, _ = check(by_make=True)
    assert status != 0
    assert re.search("needs an NVIDIA card and its driver, but .*No devices were found", text)


def test_real_output_of_nvidia_smi_is_read_as_the_source_reads_the_same_card(driver, nvidia, sysfs):
    paths = sorted(needs.shared("data/hardware/nvidia").glob("*/*.xml"))
    for path in paths:
        driver.add_card(nvidia_capture(f"{path.parent.name}/{path.name}"))
    ours = nvidia.read(sysfs.demand()).gpus.values()
    not_passed_on = {"gpu.index", "gpu.driver", "gpu.cuda_version", "gpu.link_sent"}
    for path, values in zip(paths, ours, strict=True):
        (card,) = smi.parse(path.read_text()).values()
        assert None not in [card.values[name] for name in (*not_passed_on, "gpu.power", "gpu.throttled_by_heat")]
        compared = {name: each for name, each in signals.TOLERANCES.items() if name not in not_passed_on}
        differing = [
            name for name, each in compared.items() if not signals.agrees(values.get(name), [card.values[name]], each)
        ]
        assert differing == [], path.parent.name
