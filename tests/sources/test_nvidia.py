"""The real pynvml, in the real child process, over the stand-in driver."""

import os

import pytest

from llama_watchdog.insight.attribution import attribute_gpus
from llama_watchdog.sources.gpu import nvidia
from tests.support.nvml import GIB
from tests.support.waiting import wait_for


@pytest.fixture
def source(driver, monkeypatch):
    for name, value in driver.env.items():
        monkeypatch.setenv(name, value)
    source = nvidia.NvidiaSource()
    yield source
    source.close()


def test_readings_are_in_base_units(source, driver):
    driver.add_card(reasons=0x44, memory_reserved=GIB // 2)
    values = source.read().values["gpu:GPU-0"]
    assert (
        values.items()
        >= {
            "gpu.name": "Stand-in RTX",
            "gpu.temperature": 65,
            "gpu.temperature_limit": 90,
            "gpu.clock": 2.7e9,
            "gpu.clock_max": 3.105e9,
            "gpu.throttled_by_heat": True,
            "gpu.throttled_by_power": True,
            "gpu.power_brake": False,
            "gpu.power": 250,
            "gpu.power_limit": 320,
            "gpu.utilization": 0.95,
            "gpu.vram_used": 10 * GIB,
            "gpu.vram_free": 5.5 * GIB,
        }.items()
    )


def test_what_a_card_lacks_is_unknown_not_zero(source, driver):
    driver.add_card({"name": b"\xf8\x95", "temperature": "error 4", "memory_total": 0, "memory_used": 0})
    assert source.read().values == {"gpu:GPU-0": {"gpu.name": "NVIDIA GPU 0", "gpu.vendor": "nvidia", "gpu.index": 0}}


@pytest.mark.parametrize(("code", "advice"), [(9, None), (18, "reboot"), (999, "/dev/nvidia")])
def test_a_driver_that_does_not_start(source, driver, code, advice):
    driver.set_driver(init=f"error {code}")
    observation = source.read()
    assert observation.values == {}
    assert [advice in spot.fix for spot in observation.blind_spots] == ([True] if advice else [])


def test_a_hung_child_is_dropped_and_replaced(source, driver, monkeypatch):
    driver.add_card()
    assert source.read().values
    driver.set_driver(hang=1)
    with monkeypatch.context() as patch:
        patch.setattr(nvidia, "ANSWER_TIMEOUT", 0.2)
        assert "no answer" in source.read().blind_spots[0].problem
    driver.set_driver(hang=None)
    assert wait_for(lambda: source.read().values)["gpu:GPU-0"]["gpu.temperature"] == 65


ME, PARENT, NOBODY = os.getpid(), os.getppid(), 2**22 + 1


@pytest.mark.parametrize(
    ("processes", "gpus", "vram", "others"),
    [
        (f"{ME} {8 * GIB} {PARENT} {GIB}", "GPU-0", 8 * GIB, 2 * GIB),
        (f"{ME} -1", "GPU-0", None, None),
        (f"{PARENT} {GIB}", "", 0, 10 * GIB),
        (f"{NOBODY} {GIB}", None, None, None),
        ("", None, None, None),
        (None, None, None, None),
    ],
    ids=["listed", "windows", "not on it", "another pid namespace", "wsl", "unsupported"],
)
def test_attribution(source, driver, processes, gpus, vram, others):
    driver.add_card(processes=processes)
    observation = source.read()
    server = observation.values["server:main"] = {"server.pid": ME}

    attribute_gpus(observation)

    assert (server.get("server.gpus"), server.get("server.vram")) == (gpus, vram)
    assert observation.values["gpu:GPU-0"].get("gpu.vram_others") == others
