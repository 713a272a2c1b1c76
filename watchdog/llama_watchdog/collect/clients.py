"""Who is at the other end of a connection: a program on this machine, by the name that its owner knows."""

import contextlib
import ipaddress
import os
import re
import time
from collections import deque
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

import psutil

from llama_watchdog.collect.sockets import client_socket
from llama_watchdog.model.clients import TOKEN_COUNTER
from llama_watchdog.model.wording import encodable, printable, shortened

# Programs that run another, which is the one that the owner knows.
_INSTALLERS = re.compile(r"npx|bunx|uvx?|pipx|env")
_RUNNERS = re.compile(
    r"(?i)(?:python|pypy)w?[\d.]*|node(?:js)?|bun|deno|ruby|perl|php|java|(?:ba|z|da)?sh|electron|dotnet|"
    + _INSTALLERS.pattern
)
_BARE = re.compile(r"--yes|--quiet|--|--.*=.*")
_SKIPPED = re.compile(r"-.*|run|tool|exec|\w+=.*")
_A_PROGRAM = re.compile(r"(?:.*[/\\])?[\w@.+-]+")
_TAKE_A_VALUE: tuple[str, ...] = (
    "-X",
    "-W",
    "-r",
    "--require",
    "--import",
    "--loader",
    "-cp",
    "-classpath",
    "--from",
    "--with",
)
_TAKE_A_VALUE += ("--python", "--project", "--directory")
_INLINE_CODE = ("-c", "-e", "-p", "--eval", "--print", "eval", "-s", "-")
_EXTENSION = re.compile(r"(?i)\.(?:exe|cmd|bat|pyz?|[cm]?[jt]s|rb|pl|php|jar|sh|dll)$|(?<=.)@[\w.]+$")
_SAYS_NOTHING = {"__main__", "main", "index", "cli", "app", "run", "bin", ".bin", "dist", "src", "lib", "build", "out"}
_HOME = re.compile(r"^(?:/root|/home/[^/]+|.*Users[/\\][^/\\]+)[/\\]")
_LONGEST_NAME = 40
_NEWEST, _SEARCH_ALL_EVERY = 32, 10.0  # after a search in vain, only so many processes are looked at for so long


def name_of_command(argv: Sequence[str]) -> str:
    """`aider` for `python /usr/bin/aider`. It never takes an argument of the program's own, which may be a prompt."""
    if len(argv[0].split()) > 1 and not os.path.exists(argv[0]):  # noqa: PTH110 - Path raises for a long name
        argv = argv[0].split()  # some programs rewrite their arguments as one
    name = _name_in(argv[0])
    if name == "watchdogctl" and "trace" in argv and "--" in argv[:-1]:
        return name_of_command(argv[argv.index("--") + 1 :])
    words = iter(argv[1:] if _RUNNERS.fullmatch(name) else ())
    for word in words:
        if word in _INLINE_CODE or re.fullmatch(r"-[a-zA-Z]{1,2}c|-[cep].*\W.*", word, re.DOTALL):
            break
        if word == "-m":
            return _name_in(next(words, name).partition(".")[0])
        if word in _TAKE_A_VALUE or (name, word) == ("env", "-u"):
            next(words, None)
        elif word.startswith("--") and _INSTALLERS.fullmatch(name) and not _BARE.fullmatch(word):
            break  # its value could be taken for the program
        elif not _SKIPPED.fullmatch(word):
            return name_of_command([word, *words]) if _A_PROGRAM.fullmatch(word) else name
    return name


def _name_in(path: str) -> str:
    """A file such as cli.js goes by its package."""
    *folders, file = re.split(r"[/\\]", _HOME.sub("", path))
    names = [_EXTENSION.sub("", file), *reversed(folders)]
    name = next(dropwhile(lambda each: each in _SAYS_NOTHING, names), "").strip(".") or names[0]
    return shortened(printable(encodable(name)), _LONGEST_NAME)


class Clients:
    """Those of one port. Only Linux tells their programs."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._recent: deque[int] = deque(maxlen=8)
        self._searched_at = -_SEARCH_ALL_EVERY

    def name(self, address: bytes | str, port: int) -> str:
        """The program's, or else its address: it may be on another machine, another user's, or gone."""
        known = ipaddress.ip_address(address)
        text = str(getattr(known, "ipv4_mapped", None) or known)
        if text == TOKEN_COUNTER:
            return text
        with contextlib.suppress(OSError, psutil.Error):
            if (socket := client_socket(port, self._port)) and (pid := self._holder(*socket)):
                process = psutil.Process(pid)
                if name := name_of_command(process.cmdline() or [process.name()]):
                    return name
        return text

    def _holder(self, user: int, inode: int) -> int | None:
        if os.geteuid() not in (0, user):
            return None
        pid = next((pid for pid in self._recent if _holds(pid, inode)), None) or self._search(inode)
        if pid and pid not in self._recent:
            self._recent.appendleft(pid)
        return pid

    def _search(self, inode: int) -> int | None:
        is_due = time.monotonic() - self._searched_at > _SEARCH_ALL_EVERY
        pids = psutil.pids()[::-1][: None if is_due else _NEWEST]
        if (pid := next((pid for pid in pids if _holds(pid, inode)), None)) is None and is_due:
            self._searched_at = time.monotonic()
        return pid


def _holds(pid: int, inode: int) -> bool:
    """Reads the links alone: to follow them would touch each open file, on a dead network drive too."""
    wanted = Path(f"socket:[{inode}]")
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                if link.readlink() == wanted:
                    return True
    return False
