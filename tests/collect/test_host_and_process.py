import os
import sys
import threading
import time
from pathlib import Path

import pytest

from llama_watchdog.collect.gpu.sleep import Demand
from llama_watchdog.collect.host import HostSource
from llama_watchdog.collect.server.activity import Activity, ActivityMeter
from llama_watchdog.collect.server.process import ProcessReader
from llama_watchdog.collect.worker import Worker
from llama_watchdog.model.catalogue import SIGNALS
from tests.support.waiting import wait_for


def test_the_host_agrees_with_the_kernel_and_has_no_rates_at_first():
    source = HostSource()
    first = source.read(Demand()).values["host"]
    later = wait_for(lambda: "host.cpu_usage" in (values := source.read(Demand()).values["host"]) and values)

    assert first["host.memory_total"] == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert ("host.memory_stall" in first) == Path("/proc/pressure/memory").exists()
    assert not {"host.cpu_usage", "host.swap_in"} & first.keys()
    assert 0 <= later["host.cpu_usage"] <= 1
    assert later.keys() <= SIGNALS.keys()


def test_a_process_is_read_until_it_is_gone(launcher):
    program = launcher.start([sys.executable, "-c", "held = b'x' * 2**26\nwhile True: pass"])
    reader = ProcessReader(program.process.pid, Path("/sys"))

    values = wait_for(lambda: (v := reader.read()).get("server.cpu_usage") and v["server.memory"] > 2**26 and v)
    assert (values["server.stopped"], values["server.swap"]) == (False, 0)
    assert values["server.major_faults"] >= 0
    program.kill()
    assert reader.read() == {}


@pytest.mark.parametrize("pins_all", [False, True])
def test_a_process_may_use_the_cpus_of_all_its_threads(launcher, pins_all):
    own = os.sched_getaffinity(0)
    threaded = "import threading, time\nthreading.Thread(target=time.sleep, args=[600]).start()"
    process = launcher.start([sys.executable, "-c", threaded]).process
    wait_for(lambda: process.num_threads() == 2)
    for thread in [each.id for each in process.threads()] if pins_all else [process.pid]:
        os.sched_setaffinity(thread, {min(own)})
    assert ProcessReader(process.pid, Path("/none")).read()["server.cpus"] == (1 if pins_all else len(own))


def test_rises_that_keep_being_no_request_stop_counting(launcher):
    restless = """import time
while True:
    end = time.process_time() + 0.001
    while time.process_time() < end: pass
    time.sleep(0.02)"""
    meter = ActivityMeter(launcher.start([sys.executable, "-c", restless]).process.pid, remember_noise_for=600)

    def look():
        meter.look()
        time.sleep(0.3)  # the span to measure over
        return meter.look()

    wait_for(lambda: (activity := look()).rose and activity.share < 0.1, "a small, steady rise")
    for _ in range(2):
        meter.note_false_alarm(Activity(True, 0.1, 1))
    assert not look().rose


def test_a_worker_that_hangs_or_fails_gives_no_result_and_recovers():
    release, outcomes = threading.Event(), iter([lambda: release.wait(), lambda: 1 / 0, lambda: "fresh"])
    worker = Worker("it", lambda: next(outcomes)())

    def read(patience):
        worker.start()
        worker.wait(time.monotonic() + patience)
        return worker.result(max_age=600)

    assert read(0.01) is None
    assert read(600) is None  # it is not waited for a second time
    release.set()
    wait_for(lambda: read(30) is None and worker.failure == "ZeroDivisionError")
    assert (read(30), worker.failure) == ("fresh", None)
    worker.close()
