"""Apple's GPU, memory pressure and thermal level, from commands that need no root."""

import plistlib
import subprocess
from typing import Any
from xml.parsers.expat import ExpatError

from llama_watchdog.collect.files import to_number
from llama_watchdog.collect.gpu.sleep import Demand
from llama_watchdog.model.observation import Observation
from llama_watchdog.model.subjects import HOST, known
from llama_watchdog.model.units import MIB

_PRESSURES = {1.0: "normal", 2.0: "warning", 4.0: "critical"}
_HEAVY_THERMAL_LEVEL = 2  # from which macOS slows the chip


def _run(*command: str) -> bytes:
    try:
        return subprocess.run(command, capture_output=True, timeout=5, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return b""


def _last_number(*command: str) -> float | None:
    return to_number(_run(*command).decode(errors="replace").strip().rpartition(" ")[2])


def _accelerator() -> dict[str, Any] | None:
    try:
        entries = plistlib.loads(_run("ioreg", "-a", "-r", "-d", "1", "-c", "IOAccelerator"))
        return next(dict(entry) for entry in entries if isinstance(entry.get("PerformanceStatistics"), dict))
    except (ValueError, ExpatError, AttributeError, TypeError, StopIteration):
        return None


def read_apple(demand: Demand) -> Observation:
    level = _last_number("notifyutil", "-g", "com.apple.system.thermalpressurelevel")
    pressure = _PRESSURES.get(_last_number("sysctl", "-n", "kern.memorystatus_vm_pressure_level") or 0)
    observation = Observation({HOST: known({"host.thermal_level": level, "host.memory_pressure": pressure})})
    if accelerator := _accelerator():
        figures = {key: value for key, value in accelerator["PerformanceStatistics"].items() if type(value) is int}
        used, busy = figures.get("In use system memory"), figures.get("Device Utilization %")
        limit = (_last_number("sysctl", "-n", "iogpu.wired_limit_mb") or 0) * MIB or None  # 0 is automatic
        observation.values["gpu:apple"] = known(
            {
                "gpu.name": name if isinstance(name := accelerator.get("model"), str) else "Apple GPU",
                "gpu.vendor": "apple",
                "gpu.unified_memory": True,
                "gpu.utilization": None if busy is None else busy / 100,
                "gpu.vram_used": used,
                "gpu.vram_total": limit,
                "gpu.vram_free": max(0.0, limit - used) if limit and used is not None else None,
                "gpu.throttled_by_heat": None if level is None else level >= _HEAVY_THERMAL_LEVEL,
            }
        )
    return observation
