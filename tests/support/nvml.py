"""Builds and drives the stand-in NVIDIA driver. See fake_nvml.c for its files."""

import subprocess
import sys
from pathlib import Path

from tests.support import needs

GIB = 2**30

# Synthetic, with the limits of an RTX 4080 Super under load.
HEALTHY = {
    "name": "Stand-in RTX",
    "temperature": 65,
    "threshold_3": 90,
    "fan": 55,
    "clock_0": 2700,
    "max_clock_0": 3105,
    "clock_2": 11251,
    "reasons": 0,
    "utilization": 95,
    "power": 250_000,
    "power_limit": 320_000,
    "power_limit_default": 320_000,
    "memory_total": 16 * GIB,
    "memory_used": 10 * GIB,
    "processes": "",
}
HOT = {"temperature": 90, "clock_0": 1500, "reasons": 0x20}


def build_library(folder, source="fake_nvml.c", name="libnvidia-ml.so.1"):
    flags = ["-shared", "-fPIC", f"-Wl,-soname,{name}"]
    subprocess.run([needs.program("cc"), *flags, "-o", folder / name, Path(__file__).with_name(source)], check=True)
    return folder


def build_tools(folder):
    """libcuda and nvidia-smi, which go by the same files as the library."""
    script = Path(__file__).with_name("fake_smi.py")
    (folder / "nvidia-smi").write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{script}" "$@"\n')
    (folder / "nvidia-smi").chmod(0o755)
    return build_library(folder, "fake_cuda.c", "libcuda.so.1")


class Driver:
    def __init__(self, library_folder, folder):
        folder.mkdir()
        self.folder = folder
        self.env = {"LD_LIBRARY_PATH": str(library_folder), "FAKE_NVML": str(folder)}
        self._count = 0
        self.set_driver(count=0)

    def add_card(self, base=HEALTHY, **values):
        (self.folder / str(self._count)).mkdir()
        self.set(self._count, **{"uuid": f"GPU-{self._count}"} | base | values)
        self._count += 1
        self.set_driver(count=self._count)

    def set(self, card=0, **values):
        """None takes a sensor away."""
        _write(self.folder / str(card), values)

    def set_driver(self, **values):
        _write(self.folder, values)

    def calls(self):
        path = self.folder / "calls"
        return path.read_text().split() if path.exists() else []


def _write(folder, values):
    for key, value in values.items():
        if value is None:
            (folder / key).unlink(missing_ok=True)
        else:
            draft = folder / "draft"
            draft.write_bytes(value if isinstance(value, bytes) else str(value).encode())
            draft.replace(folder / key)
