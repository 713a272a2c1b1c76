"""The settings that newer builds take from llama.cpp's config.ini files. Variables and arguments override them."""

import contextlib
import mmap
from collections.abc import Mapping
from pathlib import Path

import psutil

from llama_watchdog.runtimes.llama_server.flag_classes import CLASSES
from llama_watchdog.runtimes.llama_server.flags import read_ini, read_ini_options

_MOST_BYTES = 2**20
# Only builds that read the files hold this text. Older builds ignore such a file, which may be a router's presets.
_FEATURE = b"using config file"


def ini_options(process: psutil.Process, environment: Mapping[str, str]) -> tuple[dict[str, str], bool]:
    """The options, and whether they are sure: a file may be unreadable, or have changed since the server read it."""
    root = f"/proc/{process.pid}/root" if psutil.LINUX and environment else ""  # the server may be in a container
    options: dict[str, str] = {}
    is_sure = True
    for path in _paths(environment, root):
        try:
            if path.is_file() and _reads_the_files(process, root):
                options |= read_ini_options(_read(path))
                is_sure = is_sure and path.stat().st_mtime <= process.create_time() + 1  # which is rounded down
        except (OSError, ValueError, psutil.Error):
            is_sure = False
    return options, is_sure


def ini_flags(environment: Mapping[str, str]) -> dict[Path, list[str]]:
    """What each file would set for a server that is yet to start, by the name of its flag or its variable."""
    found = {}
    for path in _paths(environment):
        with contextlib.suppress(OSError):
            keys = read_ini(_read(path)) if path.is_file() else {}
            found[path] = [next((name for name in (key, f"-{key}") if name in CLASSES), f"--{key}") for key in keys]
    return found


def _read(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(_MOST_BYTES).decode("utf-8-sig", errors="replace")


def _paths(environment: Mapping[str, str], root: str = "") -> list[Path]:
    return [Path(f"{root}{folder}/llama.cpp/config.ini") for folder in _folders(environment)]


def _folders(environment: Mapping[str, str]) -> list[str]:
    """The system's configuration folder, then the user's."""
    if psutil.WINDOWS:
        return [environment[name] for name in ("PROGRAMDATA", "APPDATA") if name in environment]
    home = environment.get("HOME")
    own = environment.get("XDG_CONFIG_HOME") or (home and f"{home}/.config")
    return ["/etc", own] if own else ["/etc"]


def _reads_the_files(process: psutil.Process, root: str) -> bool:
    libraries: set[str] = set()
    with contextlib.suppress(AttributeError):  # macOS lists no mappings
        libraries = {area.path for area in process.memory_maps() if "llama-common" in area.path}
    for path in libraries or {process.exe()}:
        with Path(root + path).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as code:
            if code.find(_FEATURE) >= 0:
                return True
    return False
