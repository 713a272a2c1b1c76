"""`watchdogctl status` against an interpreter that only imports two libraries."""

import contextlib
import statistics
import subprocess
import sys
import time

from tests.support.daemon import BIN, Daemon
from tests.support.llama import LlamaServer
from tests.support.model import write_model
from tests.support.processes import Launcher


def _wall_time(argv):
    began = time.perf_counter()
    assert subprocess.run(argv, stdout=subprocess.DEVNULL).returncode == 0
    return time.perf_counter() - began


def measure(folder, seconds):
    with contextlib.closing(Launcher()) as launcher:
        launcher.isolate()
        LlamaServer(launcher, model=write_model(folder / "tiny.gguf"))
        daemon = Daemon(launcher, folder / "daemon", interval="2s")
        commands = (
            [sys.executable, "-c", "import pydantic_settings, rich.table"],
            [BIN / "watchdogctl", "--state-dir", daemon.state_dir, "status"],
            [BIN / "watchdogctl", "--config", daemon.config, "status"],
        )
        rounds = [[_wall_time(argv) for argv in commands] for _ in range(30)]
    floor, *ours = map(statistics.median, zip(*rounds, strict=True))
    for median, how in zip(ours, ("without", "with"), strict=True):
        yield (
            f"status {how} a configuration file: {median:.3f} s, {median / floor:.2f} of the imports'",
            median <= 1.3 * floor,
        )
