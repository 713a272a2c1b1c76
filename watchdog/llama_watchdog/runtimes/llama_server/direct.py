"""A llama-server whose command line its owner writes: in a shell, a unit or a container."""

from __future__ import annotations

import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from llama_watchdog.model.observation import Launch
from llama_watchdog.runtimes.interface import Remedies, Runtime, program_name
from llama_watchdog.runtimes.llama_server.command import with_settings
from llama_watchdog.runtimes.llama_server.flags import FLAGS, RUN_VARIABLE, UNSET
from llama_watchdog.runtimes.shell import how_to_edit

if TYPE_CHECKING:
    from psutil import Process

_RUN = "`watchdogctl run -- llama-server ...`"
THROUGH_RUN = f"Start it with {_RUN}."
# In place of that: for a server that is started so already, and for a log that is saved, which `run` leaves as it is.
DESPITE_RUN = (
    "`watchdogctl run` adds nothing to a script, and your own settings win: put it right before llama-server, "
    "and leave out -lv and --log-disable."
)
FOR_A_SAVED_LOG = "Start llama-server with -lv 4, which in this build logs no prompt."


class LlamaServer(Runtime):
    name = "direct"
    title = "llama-server"
    is_launcher = False
    remedies = Remedies(
        no_slots=THROUGH_RUN,
        no_metrics=THROUGH_RUN,
        may_sleep="If it runs without --sleep-idle-seconds, set `poll_slots: true` in its entry under `servers`.",
        unreachable="Start it with --host 0.0.0.0 and publish its port. If it stays unseen, list it under `servers` "
        "with the published `url` and `log: docker:NAME`.",
        no_log=THROUGH_RUN,
        unread_log=f"Name its log with `log:` in its entry under `servers`, or start it with {_RUN}.",
        quiet_log=THROUGH_RUN,
        no_requests_in_saved_log="Send a prompt, and let the reply end.",
    )

    def is_server(self, process: Process) -> bool:
        name = program_name(process)
        if name == "llama":
            return process.cmdline()[1:2] in (["serve"], ["server"])
        # A script called llama-server.sh has that name too, but its first argument is the interpreter.
        return bool(re.search(r"llama[-_]server", name)) and "llama" in "".join(process.cmdline()[:1]).lower()

    def where_it_goes(self, launch: Launch, settings: Mapping[str, str]) -> str | None:
        # A variable would undo what the command does by dropping a flag.
        dropped = (FLAGS[key] for key, value in settings.items() if value == UNSET or FLAGS[key].negations)
        endings = tuple(flag.variable.removeprefix("LLAMA_ARG") for flag in dropped if flag.variable)
        unset = [name for name in launch.variables if name.endswith(endings)]
        keep = [] if launch.home else [name for name in launch.variables if name not in (*unset, RUN_VARIABLE)]
        notes = [f"Unset {' and '.join(unset)}."] if unset else []
        notes += [f"Start it with the same {', '.join(keep)} as now."] if keep else []
        return " ".join([*notes, *([how_to_edit(launch.home)] if launch.home else [])]) or None

    def fixed_command(self, launch: Launch, settings: Mapping[str, str]) -> list[str]:
        return [*_run_words(launch), *with_settings(launch, settings)]


def _run_words(launch: Launch) -> list[str]:
    if RUN_VARIABLE not in launch.variables:
        return []
    # A unit does not look along the owner's PATH.
    is_unit = launch.home is not None and launch.home.kind != "container"
    path = shutil.which("watchdogctl", path=Path(sys.argv[0]).resolve().parent) if is_unit else None
    return [path or "watchdogctl", "run", "--"]
