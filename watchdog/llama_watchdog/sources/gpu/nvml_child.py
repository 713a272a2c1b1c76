"""The child process that holds NVML. For each line on its input it prints one reading of every card, as JSON.

A call into a wedged driver cannot be cancelled, and the library stays mapped after shutdown. A process can be dropped.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

import pynvml

_HEAT = 0x20 | 0x40
_POWER_CAP = 0x4
_POWER_BRAKE = 0x80
_GPU_MAX_THRESHOLD, _SLOWDOWN_THRESHOLD = 3, 1
_GRAPHICS_CLOCK, _MEMORY_CLOCK = 0, 2


def _ask(name: str, *arguments: Any, **options: Any) -> Any:
    """The one gateway to the driver. What a card or a library version lacks is None, never zero."""
    function = getattr(pynvml, f"nvmlDeviceGet{name}", None)
    try:
        return function(*arguments, **options) if function else None
    except (pynvml.NVMLError, UnicodeDecodeError):
        return None


def _first(*attempts: Callable[[], Any]) -> Any:
    return next((value for attempt in attempts if (value := attempt()) is not None), None)


def _scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else value * factor


def _watts(milliwatts: float | None) -> float | None:
    return None if milliwatts is None else milliwatts / 1000


def _thermal(card: Any) -> dict[str, Any]:
    return {
        "gpu.temperature": _first(lambda: _ask("TemperatureV", card, 0), lambda: _ask("Temperature", card, 0)),
        "gpu.temperature_limit": _ask("TemperatureThreshold", card, _GPU_MAX_THRESHOLD)
        or _ask("TemperatureThreshold", card, _SLOWDOWN_THRESHOLD)
        or None,
        "gpu.fan": _scaled(_ask("FanSpeed", card), 0.01),
    }


def _clocks(card: Any) -> dict[str, Any]:
    reasons = _first(
        lambda: _ask("CurrentClocksEventReasons", card), lambda: _ask("CurrentClocksThrottleReasons", card)
    )
    masks = {"gpu.throttled_by_heat": _HEAT, "gpu.throttled_by_power": _POWER_CAP, "gpu.power_brake": _POWER_BRAKE}
    utilization = _ask("UtilizationRates", card)
    return {
        "gpu.clock": _scaled(_ask("ClockInfo", card, _GRAPHICS_CLOCK), 1e6),
        "gpu.clock_max": _scaled(_ask("MaxClockInfo", card, _GRAPHICS_CLOCK), 1e6),
        "gpu.memory_clock": _scaled(_ask("ClockInfo", card, _MEMORY_CLOCK), 1e6),
        "gpu.utilization": None if utilization is None else utilization.gpu / 100,
        **{signal: bool(reasons & mask) for signal, mask in masks.items() if reasons is not None},
    }


def _power(card: Any) -> dict[str, Any]:
    return {
        "gpu.power": _watts(_ask("PowerUsage", card)),
        "gpu.power_limit": _watts(_ask("EnforcedPowerLimit", card)),
        "gpu.power_limit_default": _watts(_ask("PowerManagementDefaultLimit", card)),
    }


def _memory(card: Any) -> dict[str, Any]:
    # The first version counts the driver's reserve as used.
    memory = _first(lambda: _ask("MemoryInfo", card, version=pynvml.nvmlMemory_v2), lambda: _ask("MemoryInfo", card))
    if memory is None or not memory.total:
        return {}
    return {"gpu.vram_total": memory.total, "gpu.vram_used": memory.used, "gpu.vram_free": memory.free}


def _processes(card: Any) -> dict[int, int | None] | None:
    compute = _ask("ComputeRunningProcesses", card)
    if compute is None:
        return None
    return {
        process.pid: process.usedGpuMemory for process in [*(_ask("GraphicsRunningProcesses", card) or []), *compute]
    }


def _identity(card: Any, index: int) -> str:
    address = _ask("PciInfo", card)
    return str(_ask("UUID", card) or (address and address.busId) or f"nvidia{index}")


def _read_card(index: int) -> dict[str, Any] | None:
    card = _ask("HandleByIndex", index)
    if card is None:
        return None
    values = {"gpu.vendor": "nvidia", "gpu.index": index, "gpu.name": _ask("Name", card) or f"NVIDIA GPU {index}"}
    values |= _thermal(card) | _clocks(card) | _power(card) | _memory(card)
    return {"id": _identity(card, index), "values": values, "processes": _processes(card)}


def main() -> None:
    try:
        pynvml.nvmlInit()
        for _ in sys.stdin:
            cards = [_read_card(index) for index in range(pynvml.nvmlDeviceGetCount())]
            print(json.dumps({"cards": [card for card in cards if card]}), flush=True)
    except pynvml.NVMLError as error:
        print(json.dumps({"error": error.value}), flush=True)


if __name__ == "__main__":
    main()
