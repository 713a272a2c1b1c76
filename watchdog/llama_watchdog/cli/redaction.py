"""Takes what would identify its owner out of a report."""

import contextlib
import getpass
import ipaddress
import re
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from llama_watchdog.runtimes.registry import RUNTIMES

_HOME = re.compile(r"(?:/home|/Users|/media|[A-Za-z]:\\Users)[/\\]([^/\\]+)")
_FOLDERS = re.compile(r"(?<![\w:/.*])(?:~|[A-Za-z]:)?[/\\](?:[^/\\\s]+[/\\])+")
_ADDRESS = re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?![\w.])|(?<=\[)[0-9a-fA-F:]+(?=\]:)")

# Words that say nothing of anybody, and that a report needs.
_COMMON = {"root", "user", "llama", "server", "main", "model", "models", "gpu", "cpu", "linux", "localhost"}
_COMMON |= {program for runtime in RUNTIMES.values() for program in runtime.programs}


def _is_path(word: str) -> bool:
    return bool(re.match(r"~|\.{0,2}[/\\]|[A-Za-z]:[/\\]", word)) or word.endswith(".gguf")


def _address(match: re.Match[str]) -> str:
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(match[0])
        return match[0] if address.is_loopback or address.is_unspecified else "ADDRESS"
    return match[0]


def _strings(data: Any) -> Iterable[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _strings(item)


def redacted(data: Any, hosts: Iterable[str]) -> Any:
    """JSON without folders, addresses, or the names of users and of `hosts`."""
    users = {Path.home().name, *(match[1] for text in _strings(data) for match in _HOME.finditer(text))}
    with contextlib.suppress(KeyError, OSError):
        users.add(getpass.getuser())
    own = socket.gethostname()
    machines = {
        own,
        own.partition(".")[0],
        *(host for host in hosts if not _ADDRESS.fullmatch(host) and ":" not in host),
    }
    names = dict.fromkeys(machines, "HOST") | dict.fromkeys(users, "USER")
    longest_first = sorted((name for name in names if name and name.lower() not in _COMMON), key=len, reverse=True)

    def clean(text: str) -> str:
        for name in longest_first:
            text = re.sub(rf"(?i)(?<![^\W_]){re.escape(name)}(?![^\W_])", names[name], text)
        return _ADDRESS.sub(_address, _FOLDERS.sub("", text))

    def walk(item: Any, is_word: bool = False) -> Any:
        if isinstance(item, dict):
            return {key: walk(value, key == "command") for key, value in item.items()}
        if isinstance(item, list):
            return [walk(each, is_word) for each in item]
        if not isinstance(item, str):
            return item
        # A word of a command may be a path with spaces in it.
        return clean(re.split(r"[/\\]", item.rstrip("/\\"))[-1] if is_word and _is_path(item) else item)

    return walk(data)
