"""What holds the machine back as a whole: CPU heat, its clock, the battery and the power profile."""

import contextlib
from pathlib import Path

import psutil

from llama_watchdog.collect.files import Rates, read_number, read_text
from llama_watchdog.model.subjects import Values, known

_MOST_CPUS = 16  # a sample is enough, and big machines have hundreds


class PowerReader:
    def __init__(self, sysfs_root: Path) -> None:
        self.root = sysfs_root
        cpus = sorted(sysfs_root.glob("devices/system/cpu/cpu[0-9]*"))
        cpus = cpus[:: len(cpus) // _MOST_CPUS + 1]
        self._throttles = [cpu / "thermal_throttle" for cpu in cpus if (cpu / "thermal_throttle").is_dir()]
        self._frequencies = [cpu / "cpufreq" for cpu in cpus if (cpu / "cpufreq").is_dir()]
        self._top_clock = self._highest("cpuinfo_max_freq")
        self._rates = Rates()

    def read(self) -> Values:
        return known(
            {
                "host.cpu_throttled": self._throttled_share(),
                "host.cpu_clock": self._highest("scaling_cur_freq"),
                "host.cpu_clock_max": self._top_clock,
                "host.power_profile": read_text(self.root / "firmware/acpi/platform_profile") or None,
            }
        ) | (self._battery() if psutil.LINUX else battery_from_psutil())

    def _highest(self, name: str) -> float | None:
        return max(filter(None, (read_number(folder / name, 1e-3) for folder in self._frequencies)), default=None)

    def _throttled_share(self) -> float | None:
        """The share of time throttled. Older kernels only count episodes, so there any new episode counts as 100%."""
        # The package's figures repeat on each of its CPUs.
        files = [folder / "core_throttle" for folder in self._throttles]
        files += [folder / "package_throttle" for folder in self._throttles[:1]]
        shares = []
        for stem in files:
            if (seconds := read_number(f"{stem}_total_time_ms", 1000)) is not None:
                shares.append(self._rates.of(f"{stem} time", seconds))
            elif (episodes := self._rates.of(f"{stem} count", read_number(f"{stem}_count"))) is not None:
                shares.append(float(episodes > 0))
        return max((min(1.0, share) for share in shares if share is not None), default=None)

    def _battery(self) -> Values:
        supplies = [path for path in self.root.glob("class/power_supply/*") if read_text(path / "scope") != "Device"]
        batteries = [path for path in supplies if read_text(path / "type") == "Battery"]
        if not batteries:
            return {"host.on_battery": False} if (self.root / "class/power_supply").is_dir() else {}
        is_plugged_in = any(read_text(path / "online") == "1" for path in supplies if path not in batteries)
        statuses = list(filter(None, (read_text(battery / "status") for battery in batteries)))
        on_battery = ("Discharging" in statuses and not is_plugged_in) if statuses else None
        return known({"host.on_battery": on_battery, "host.battery": read_number(batteries[0] / "capacity", 100)})


def battery_from_psutil() -> Values:
    with contextlib.suppress(OSError, AttributeError):
        if (battery := psutil.sensors_battery()) is None:
            return {"host.on_battery": False}
        on_battery = None if battery.power_plugged is None else not battery.power_plugged
        return known({"host.on_battery": on_battery, "host.battery": battery.percent / 100})
    return {}
