"""What a llama-server program says of itself, without loading a model."""

import re
from typing import NamedTuple

from llama_watchdog.model.units import MIB
from llama_watchdog.runtimes.llama_server import flags

_IN_HELP = {
    flags.FLASH_ATTENTION_TAKES_VALUE: r"--flash-attn \[on",
    flags.LAYERS_TAKE_WORDS: r"'auto',\s+or\s+'all'",
    flags.DRAFT_FLAGS_RENAMED: r"--spec-draft-n-max",
}
_DEVICE = re.compile(r"^\s+(\w+): (.+) \(([1-9]\d*) MiB, (\d+) MiB free\)", re.MULTILINE)


class Device(NamedTuple):
    id: str  # as -dev takes it
    name: str
    memory: float
    free: float


def features_in(help_text: str) -> frozenset[str]:
    return frozenset(feature for feature, pattern in _IN_HELP.items() if re.search(pattern, help_text))


def devices_in(listing: str) -> list[Device]:
    """From --list-devices, in llama.cpp's order."""
    return [Device(id_, name, int(size) * MIB, int(free) * MIB) for id_, name, size, free in _DEVICE.findall(listing)]
