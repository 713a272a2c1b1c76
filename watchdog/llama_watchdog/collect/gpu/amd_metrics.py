"""amdgpu's binary `gpu_metrics` file: temperatures and the reasons for throttling."""

import struct
from dataclasses import dataclass

_UNSUPPORTED = 0xFFFF
_HOTSPOT_BIT = 1 << 36
_HEAT_BITS = 0xFFFF << 32
_POWER_BITS = 0xFF


@dataclass(frozen=True)
class _Layout:
    size: int
    temperatures: dict[str, int]  # the byte offset of each
    throttle_bits: int | None = None
    throttle_counters: int | None = None


_CARD = {"edge": 4, "junction": 6, "mem": 8}
_LAYOUTS = {
    (1, 0): _Layout(80, {"edge": 16, "junction": 18, "mem": 20}),
    (1, 1): _Layout(96, _CARD),
    (1, 2): _Layout(104, _CARD),
    (1, 3): _Layout(120, _CARD, throttle_bits=112),
    (1, 4): _Layout(288, {"junction": 4, "mem": 6}),
    (1, 5): _Layout(360, {"junction": 4, "mem": 6}),
    (2, 0): _Layout(120, {"edge": 16}),
    (2, 1): _Layout(120, {"edge": 4}),
    (2, 2): _Layout(128, {"edge": 4}, throttle_bits=120),
    (2, 3): _Layout(152, {"edge": 4}, throttle_bits=120),
    (2, 4): _Layout(168, {"edge": 4}, throttle_bits=120),
    (3, 0): _Layout(264, {"edge": 4}, throttle_counters=228),
}


@dataclass(frozen=True)
class Metrics:
    is_apu: bool
    temperatures: dict[str, float]  # by hwmon's labels
    heat: bool | None = None
    hotspot_flag: bool = False  # RDNA3 sets it nearly always, so it needs a hot hot spot to be believed
    power: bool | None = None
    heat_count: int | None = None  # newer APUs give a count of throttling in place of a flag
    power_count: int | None = None


def parse_metrics(data: bytes) -> Metrics | None:
    """None for a version whose layout is not known."""
    layout = _LAYOUTS.get((data[2], data[3])) if len(data) >= 4 else None
    if layout is None or len(data) < layout.size:
        return None
    is_apu = data[2] >= 2
    raw = {label: struct.unpack_from("<H", data, offset)[0] for label, offset in layout.temperatures.items()}
    temperatures = {label: value / (100 if is_apu else 1) for label, value in raw.items() if 0 < value < _UNSUPPORTED}
    if layout.throttle_counters is not None:
        prochot, *counters = struct.unpack_from("<7I", data, layout.throttle_counters)
        return Metrics(is_apu, temperatures, heat_count=prochot + sum(counters[3:]), power_count=sum(counters[:3]))
    bits = struct.unpack_from("<Q", data, layout.throttle_bits)[0] if layout.throttle_bits is not None else None
    if bits is None or bits == 2**64 - 1:
        return Metrics(is_apu, temperatures)
    heat = bool(bits & _HEAT_BITS & ~_HOTSPOT_BIT)
    return Metrics(is_apu, temperatures, heat, bool(bits & _HOTSPOT_BIT), bool(bits & _POWER_BITS))
