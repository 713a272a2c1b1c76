"""A control group of the drill's own, below the one that it runs in. Needs root."""

import os
from pathlib import Path

from tests.support.waiting import wait_for

ROOT = Path("/sys/fs/cgroup")


class Group:
    def __init__(self, controller):
        """Raises OSError if it cannot be made."""
        rows = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
        own = [path for _, controllers, path in rows if controller in controllers.split(",")]
        self._is_v1 = bool(own)
        # In v2, a group that has processes cannot hand a controller down.
        parent = ROOT / controller / own[0].lstrip("/") if own else ROOT
        self._folder = parent / f"llama-watchdog-drill-{os.getpid()}"
        self._folder.mkdir()
        self.prefix = ["sh", "-c", f'echo 0 > {self._folder}/cgroup.procs && exec "$@"', "sh"]

    def limit_cpu(self, cores):
        quota = round(cores * 100_000) if cores else None
        self._write(*(("cpu.cfs_quota_us", quota or -1) if self._is_v1 else ("cpu.max", quota or "max")))

    def limit_memory(self, size):
        self._write(*(("memory.limit_in_bytes", size or -1) if self._is_v1 else ("memory.max", size or "max")))

    def remove(self):
        wait_for(lambda: not (self._folder / "cgroup.procs").read_text(), "the group's processes to end")
        self._folder.rmdir()

    def _write(self, name, value):
        (self._folder / name).write_text(str(value))
