"""One Intel GPU, from the sysfs files of i915 or xe. Arc's link is left out, as it always reads x1."""

from pathlib import Path

from llama_watchdog.collect.files import Rates, read_number
from llama_watchdog.collect.gpu.hwmon import Hwmon
from llama_watchdog.model.subjects import Values, known

_HEAT = ("thermal", "prochot", "ratl", "vr_thermalert")
_POWER = ("pl1", "pl2", "pl4")

# The folder under the card, then the names of the clock, the top clock, a throttle reason, and the time at rest.
_FILES = {
    "i915": ("gt/gt0", "rps_act_freq_mhz", "rps_RP0_freq_mhz", "throttle_reason_{}", "rc6_residency_ms"),
    "xe": (
        "device/tile0/gt0",
        "freq0/act_freq",
        "freq0/rp0_freq",
        "freq0/throttle/reason_{}",
        "gtidle/idle_residency_ms",
    ),
}


class IntelCard:
    def __init__(self, card: Path, driver: str) -> None:
        folder, self._clock, self._top_clock, self._reason, self._rest = _FILES[driver]
        self._folder = card / folder
        self._hwmon = Hwmon(card / "device")
        self._rates = Rates()

    def read(self) -> Values:
        hwmon, temperatures = self._hwmon, self._hwmon.channels("temp")
        core, memory = temperatures.get("pkg") or temperatures.get(""), temperatures.get("vram")
        resting = self._rates.of("rest", read_number(self._folder / self._rest, 1000))
        return known(
            {
                "gpu.temperature": hwmon.number(f"{core}_input", 1000) if core else None,
                "gpu.memory_temperature": hwmon.number(f"{memory}_input", 1000) if memory else None,
                "gpu.clock": read_number(self._folder / self._clock, 1e-6),
                "gpu.clock_max": read_number(self._folder / self._top_clock, 1e-6),
                "gpu.throttled_by_heat": self._any_reason(_HEAT),
                "gpu.throttled_by_power": self._any_reason(_POWER),
                "gpu.utilization": None if resting is None else max(0.0, 1 - resting),
                "gpu.power": self._power(),
                "gpu.power_limit": hwmon.number("power1_max", 1e6) or None,
                "gpu.power_limit_default": hwmon.number("power1_rated_max", 1e6) or None,
            }
        )

    def _any_reason(self, reasons: tuple[str, ...]) -> bool | None:
        readings = (read_number(self._folder / self._reason.format(reason)) for reason in reasons)
        flags = [flag for flag in readings if flag is not None]
        return any(flags) if flags else None

    def _power(self) -> float | None:
        """There is no power reading, only energy counters, and on some cards the first is stuck at zero."""
        joules = (self._hwmon.number(f"energy{number}_input", 1e6) for number in (1, 2))
        return self._rates.of("energy", next(filter(None, joules), None))
