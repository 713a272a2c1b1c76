"""What the rest of the program asks of a runtime. A runtime overrides only what applies to it.

Every command imports the runtimes, so they import psutil and the log parser for type checking only.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from llama_watchdog.model.observation import Launch
from llama_watchdog.model.subjects import Values
from llama_watchdog.runtimes.llama_server.command import for_its_build
from llama_watchdog.runtimes.llama_server.flags import DEFAULT_PORTS
from llama_watchdog.runtimes.terms import in_terms

if TYPE_CHECKING:
    from psutil import Process

    from llama_watchdog.runtimes.front import FrontApi
    from llama_watchdog.runtimes.log.matcher import Line
    from llama_watchdog.runtimes.log.run import Run

_TRACE_LEVEL = 4


class NoSuchModelError(Exception):
    """Its text is for the user."""


class StoredModel(NamedTuple):
    """A model that a launcher keeps by name."""

    file: Path
    command: list[str]
    launch: Launch


class Role(Enum):
    LLAMA_SERVER = "answers as llama-server does"
    FRONT = "takes the clients' requests, and passes them on to its children"
    RUNNER = "runs one model for a front, and has no endpoint that shows its work"


class Runtime(ABC):
    name: str  # the value of the signal server.launcher
    title: str  # its name within a sentence
    remedies: Remedies
    is_launcher = True  # it starts servers as its children, and chooses their command lines and ports
    programs: tuple[str, ...] = ()  # a launcher's process names, as `program_name` spells them
    log_rows: tuple[Row, ...] = ()  # its own log lines, which also show that a log is this runtime's
    log_tag: re.Pattern[str] | None = None  # its name before a line, as a journal or Compose writes it
    log_quoting: re.Pattern[str] | None = None  # the words with which it quotes a server's line
    whole_log = "keep it from the server's first line"  # what to do about a saved log that has nothing to judge
    logs_load_time = False  # one of its rows gives a load's duration, which is then not worked out from timestamps
    port_tag: re.Pattern[str] | None = None  # how a launcher marks a child's log lines; the group is the child's port
    api: FrontApi | None = None  # of its front, if it has one
    default_ports: tuple[int, ...] = DEFAULT_PORTS
    terms: Mapping[str, str] | None = None  # its name for each of llama-server's flags, if it does not take those
    version: re.Pattern[str] | None = None  # the form of its own version, if it gives that as its server.build
    keep_loaded = "leave out any time until sleep (--sleep-idle-seconds)"
    lacks: tuple[str, ...] = ()  # the settings that its owner cannot change for one model

    def is_server(self, process: Process) -> bool:
        """Whether this process serves a model. Asked of every new process, so check its name first."""
        return False

    def role_of(self, process: Process) -> Role:
        """What kind of server `is_server` has found."""
        return Role.LLAMA_SERVER

    def own_options(self, process: Process, environment: Mapping[str, str]) -> dict[str, str]:
        """The options of a front or a runner, by the keys of llama-server's table of flags."""
        return {}

    def usual_logs(self, launcher: Process) -> list[Path]:
        """The files that a launcher's output may go to, where the system does not show that."""
        return []

    def has_launched(self, ancestor: Process, is_parent: bool) -> bool:
        """Whether this ancestor of a server is the launcher's process."""
        return program_name(ancestor) in self.programs

    def model_name(self, options: Mapping[str, str]) -> str | None:
        """A better name for the model than the server's options give."""
        return None

    def stored_model(self, name: str) -> StoredModel | None:
        """None if it keeps no models by name. Raises NoSuchModelError."""
        return None

    def child_log(self, launcher: Process, port: int | None, has_log_file: bool) -> Output | LogStream:
        """Where the log of the launcher's child on `port` is."""
        return Output.OWN

    def ignores(self, line: Line) -> bool:
        """Whether a line of llama.cpp's means nothing under this runtime."""
        return False

    def log_gap(self, server: Values) -> tuple[str, str] | None:
        """Why a log that is being read lacks cache hits, and what would add them."""
        return None

    def reword(self, launch: Launch, step: str) -> str | None:
        """A step of a fix in this runtime's terms. None if its owner cannot take that step."""
        return for_its_build(launch, step) if self.terms is None else in_terms(step, self.terms, self.title)

    @abstractmethod
    def where_it_goes(self, launch: Launch, settings: Mapping[str, str]) -> str | None:
        """Tells the owner where and how to write a fix's settings."""

    def fixed_command(self, launch: Launch, settings: Mapping[str, str]) -> list[str] | None:
        """The server's command line with the settings applied. None where the owner does not write that line."""
        return None


@dataclass(frozen=True)
class Row:
    """One kind of log line. The parser's table of patterns explains the syntax."""

    kind: str  # the parser's handlers for this kind, if it has any, get the line
    pattern: str
    handler: Callable[[Run, Line], None] | None = None  # gets the line after them
    starts: bool = False  # printed as a server starts, so after a load it belongs to the next server
    lasts: bool = False  # printed once, and true of all later servers in the log
    generic: bool = False  # other programs print it too, so it does not show whose log this is


@dataclass(frozen=True)
class Remedies:
    """What the owner can do about each blind spot."""

    no_slots: str
    no_metrics: str
    may_sleep: str
    unreachable: str
    no_log: str
    unread_log: str
    quiet_log: str
    no_requests_in_saved_log: str

    def no_layers(self, server: Values) -> str:
        """A build that does not state its log level prints the layers anyway, and at a higher level prompts too."""
        is_quiet = float(server.get("config.log_level", _TRACE_LEVEL)) < _TRACE_LEVEL
        return self.quiet_log if is_quiet else "Keep its log from the first line, where it loads the model."


class Output(Enum):
    OWN = "the server's log file or standard error"
    LAUNCHERS = "the launcher's, which all its children share"


@dataclass(frozen=True)
class LogStream:
    """A log that the launcher serves over HTTP."""

    port: int
    # Takes a function that gets a path's body, and whether past lines are wanted. None if there is no such stream.
    find_path: Callable[[Callable[[str], bytes], bool], str | None]
    problem: str  # to show while it cannot be read


def program_name(process: Process) -> str:
    return process.name().lower().removesuffix(".exe")
