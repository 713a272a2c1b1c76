"""Applies a fix's settings to a server's own command line, in the syntax that its build accepts."""

import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence

from llama_watchdog.llama import flags
from llama_watchdog.signals.samples import Launch
from llama_watchdog.signals.units import MIB, parse_truth
from llama_watchdog.signals.wording import printable


def fixed_command(launch: Launch | None, settings: Mapping[str, str]) -> list[str] | None:
    # A launcher writes its child's command line itself, with a port of its choosing.
    if launch is None or launch.launcher != "direct" or not settings:
        return None
    argv, placed = list(launch.argv), set()
    # From the end, so that earlier positions stay valid. The last mention is the one in force, and keeps its place.
    for argument in reversed(flags.find_arguments(launch.argv)):
        if argument.key in settings:
            words = _words(argument.key, settings[argument.key], launch, argv[argument.start])
            argv[argument.start : argument.end] = [] if argument.key in placed else words
            placed.add(argument.key)
    for key, value in settings.items():
        if key not in placed:
            argv += _words(key, value, launch, flags.FLAGS[key].names[0])
    return argv


def _words(key: str, value: str, launch: Launch, name: str) -> list[str]:
    flag, truth = flags.FLAGS[key], parse_truth(value)
    if flag.switch:
        # The state that needs no flag is reached by dropping it, since old builds know only the one form.
        if flag.negations:
            return [] if truth else [flag.negations[0]]
        return [flag.names[0]] if truth else []
    if key == "flash_attention":
        if flags.FLASH_ATTENTION_TAKES_VALUE not in launch.features:
            return [] if truth is False else [name]
        value = value if truth is None else ("on" if truth else "off")
    elif key == "gpu_layers" and value in ("all", "auto") and flags.LAYERS_TAKE_WORDS not in launch.features:
        value = str(flags.ALL_LAYERS)
    elif value.replace(".", "", 1).isdecimal():
        value = str(round(float(value) / (MIB if key == "cache_ram" else 1)))
    return [name, value]


def shell_line(argv: Sequence[str]) -> str:
    return printable(subprocess.list2cmdline(argv) if sys.platform == "win32" else shlex.join(argv))
