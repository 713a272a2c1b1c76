"""A llama-server whose command line its owner writes: in a shell, a unit or a container."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from llama_watchdog.model.observation import Launch
from llama_watchdog.runtimes.interface import Remedies, Runtime, program_name
from llama_watchdog.runtimes.llama_server.command import with_settings
from llama_watchdog.runtimes.shell import how_to_edit

if TYPE_CHECKING:
    from psutil import Process


class LlamaServer(Runtime):
    name = "direct"
    title = "llama-server"
    is_launcher = False
    remedies = Remedies(
        no_slots="Start llama-server with --slots.",
        no_metrics="Start llama-server with --metrics.",
        may_sleep="If it runs without --sleep-idle-seconds, set `poll_slots: true` in its entry under `servers`.",
        unreachable="Start it with --host 0.0.0.0 and publish its port. If it stays unseen, list it under `servers` "
        "with the published `url` and `log: docker:NAME`.",
        no_log="Start llama-server with --log-file FILE.",
        unread_log="Name its log with `log:` in its entry under `servers`, or start it with --log-file FILE.",
        quiet_log="Start llama-server with -lv 4, which in this build logs no prompt.",
        no_requests_in_saved_log="Send a prompt, and let the reply end.",
    )

    def is_server(self, process: Process) -> bool:
        name = program_name(process)
        if name == "llama":
            return process.cmdline()[1:2] in (["serve"], ["server"])
        # A script called llama-server.sh has that name too, but its first argument is the interpreter.
        return bool(re.search(r"llama[-_]server", name)) and "llama" in "".join(process.cmdline()[:1]).lower()

    def where_it_goes(self, launch: Launch, settings: Mapping[str, str]) -> str | None:
        # The command turns the offload back on by dropping a flag, which a variable would undo.
        unset = [name for name in launch.variables if "kv_offload" in settings and name.endswith("KV_OFFLOAD")]
        keep = [] if launch.home else [name for name in launch.variables if name not in unset]
        notes = [f"Unset {' and '.join(unset)}."] if unset else []
        notes += [f"Start it with the same {', '.join(keep)} as now."] if keep else []
        return " ".join([*notes, *([how_to_edit(launch.home)] if launch.home else [])]) or None

    def fixed_command(self, launch: Launch, settings: Mapping[str, str]) -> list[str]:
        return with_settings(launch, settings)
