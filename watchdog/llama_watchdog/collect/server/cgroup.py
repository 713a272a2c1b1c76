"""The CPU quota and memory limit that a process runs under, in cgroup v1 or v2. A parent group's limit counts too."""

from functools import lru_cache
from pathlib import Path

from llama_watchdog.collect.files import Rates, read_fields, read_number, read_text, to_number
from llama_watchdog.model.subjects import Values, known

_NO_LIMIT = 2**60  # v1 spells it as a huge number


def read_limits(membership: str, sysfs_root: Path, rates: Rates) -> Values:
    """`membership` is the text of /proc/PID/cgroup."""
    quotas = [(cores, folder) for folder in _folders(membership, "cpu", sysfs_root) if (cores := _quota(folder))]
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    limits = (read_number(folder / name) for folder in _folders(membership, "memory", sysfs_root) for name in names)
    values = known({"server.memory_limit": min((size for size in limits if size and size < _NO_LIMIT), default=None)})
    if not quotas:
        return values | ({"server.cpu_throttled": 0.0} if membership else {})
    cores, folder = min(quotas)
    counts = read_fields(folder / "cpu.stat")
    throttled = rates.increase(f"{folder} throttled", counts.get("nr_throttled"))
    periods = rates.increase(f"{folder} periods", counts.get("nr_periods"))
    share = None if throttled is None or periods is None else min(1.0, throttled / periods) if periods else 0.0
    return values | known({"server.cpu_quota": cores, "server.cpu_throttled": share})


@lru_cache(maxsize=64)
def _folders(membership: str, controller: str, sysfs_root: Path) -> list[Path]:
    rows = [line.split(":", 2) for line in membership.splitlines() if line.count(":") >= 2]
    version_1 = [(controller, path) for _, controllers, path in rows if controller in controllers.split(",")]
    folders = []
    for mount, path in version_1 or [("", path) for _, controllers, path in rows if not controllers]:
        group = Path(path.lstrip("/"))
        if ".." not in group.parts:  # outside our cgroup namespace
            folders += [sysfs_root / "fs/cgroup" / mount / part for part in (group, *group.parents)]
    return folders


def _quota(folder: Path) -> float | None:
    quota, _, period = (read_text(folder / "cpu.max") or "").partition(" ")
    allowed = to_number(quota) or read_number(folder / "cpu.cfs_quota_us")
    if not allowed or allowed < 0:
        return None
    length = to_number(period) or read_number(folder / "cpu.cfs_period_us")
    return allowed / length if length else None
