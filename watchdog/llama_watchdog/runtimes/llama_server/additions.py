"""What is added so that a build is seen whole, and shows no prompt. As variables, so the command stays as typed."""

import os
import re
import subprocess
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from llama_watchdog.runtimes.llama_server import flags
from llama_watchdog.runtimes.llama_server.config_ini import ini_flags
from llama_watchdog.runtimes.llama_server.flag_classes import split_options
from llama_watchdog.runtimes.llama_server.invocation import Invocation

KEPT_LOG = f"{flags.RUN_VARIABLE}_LOG"  # in the server's environment, the path of the log that is kept

_METRICS = "LLAMA_ARG_ENDPOINT_METRICS"
_LEVEL = ("LLAMA_LOG_VERBOSITY", "LLAMA_ARG_LOG_VERBOSITY")  # its old name, and its new
_LEVEL_CHOICES = {"-v", "--verbose", "--log-verbose", "-lv", "--verbosity", "--log-verbosity", "--log-disable", *_LEVEL}
# In these forms the lines that level 4 adds could not be told from the others.
_FORM_CHOICES = {"--no-log-prefix", "--no-log-timestamps", "--log-jsonl", "LLAMA_ARG_LOG_JSONL"}
_FORM_VARIABLE = re.compile(r"LLAMA_(ARG_)?LOG_(PREFIX|TIMESTAMPS)")
_SETTING = re.compile("LLAMA_|AIP_")  # AIP_MODE gives newer builds an address that they can listen on
_LONGEST_START, _MOST_STARTS = 30, 8


class LogStyle(Enum):
    """What a build prints at its default level, and what level 4 adds."""

    FULL = auto()  # all that is needed. Level 4 adds every prompt
    REDUCED = auto()  # nothing of the load. Level 4 adds that, and no prompt
    TERSE = auto()  # as the last, but also nothing of the devices or the prompt cache
    UNKNOWN = auto()


class Additions(NamedTuple):
    variables: dict[str, str]
    style: LogStyle | None = None  # None if the owner has chosen how it logs

    @property
    def raises_level(self) -> bool:
        return _LEVEL[0] in self.variables


def additions(invocation: Invocation) -> Additions:
    """Nothing that the owner has set. Never /slots: the builds that have it off show prompts there."""
    environment = invocation.environment
    chosen = {*environment, *(option.name for option in split_options(invocation.arguments))}
    chosen.update(*ini_flags(environment).values())
    added = {} if chosen & {"--metrics", _METRICS} else {_METRICS: "1"}
    is_bare = any(_FORM_VARIABLE.fullmatch(name) and not flags.is_on(value) for name, value in environment.items())
    if is_bare or chosen & (_LEVEL_CHOICES | _FORM_CHOICES):
        return Additions(added)
    style = _log_style(invocation)
    return Additions(added | dict.fromkeys(_LEVEL if style in (LogStyle.REDUCED, LogStyle.TERSE) else (), "4"), style)


def _log_style(invocation: Invocation) -> LogStyle:
    """Neither a build's number nor its --help tells, so it is started with nothing to load or listen on."""
    nowhere = Path(os.devnull)
    command = [*invocation.server, "-m", str(nowhere / "none.gguf"), "--host", str(nowhere / "none.sock")]
    bare = {name: value for name, value in invocation.environment.items() if _SETTING.match(name) is None}
    bare["XDG_CONFIG_HOME"] = os.devnull  # where a config.ini may name a log file
    # A thread writes the log, and so quick an exit now and then comes before it has written a line.
    for _ in range(_MOST_STARTS):
        try:
            done = subprocess.run(
                command, env=bare, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LONGEST_START
            )
        except (OSError, subprocess.TimeoutExpired):
            break
        if (style := style_of(done.stdout + done.stderr)) is not LogStyle.UNKNOWN:
            return style
    return LogStyle.UNKNOWN


def style_of(start: bytes) -> LogStyle:
    """From the start of a log at the default level, which may break off anywhere."""
    has_devices = b"system_info" in start
    if not (has_devices or re.search(rb"couldn't bind|loading model|exiting due to", start)):
        return LogStyle.UNKNOWN
    if b"(adjust with the `-lv" not in start:
        return LogStyle.FULL
    return LogStyle.REDUCED if has_devices else LogStyle.TERSE
