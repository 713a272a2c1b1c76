"""How Ollama's processes, models and logs are found."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from llama_watchdog.model.observation import Launch
from llama_watchdog.model.subjects import Values
from llama_watchdog.runtimes.interface import Output, Role, Runtime, StoredModel, program_name
from llama_watchdog.runtimes.llama_server.direct import LlamaServer
from llama_watchdog.runtimes.llama_server.flags import read_options
from llama_watchdog.runtimes.ollama import fixes
from llama_watchdog.runtimes.ollama.api import OllamaApi, short_name
from llama_watchdog.runtimes.ollama.log import ROWS
from llama_watchdog.runtimes.ollama.models import read_manifest

if TYPE_CHECKING:
    from psutil import Process

    from llama_watchdog.runtimes.log.matcher import Line

_APP_PROGRAMS = ("ollama", "ollama app")  # on macOS and on Windows
_HOMEBREW_LOGS = ("/opt/homebrew/var/log/ollama.log", "/usr/local/var/log/ollama.log")
# The oldest version whose debug level has been seen to log no prompt. Some older ones do log them.
_SAFE_TO_DEBUG = (0, 24)
_NO_SETTING = "Ollama has no setting that shows this."


class Ollama(Runtime):
    name = "ollama"
    title = "Ollama"
    programs = ("ollama",)
    api = OllamaApi()
    default_ports = (11434,)
    lacks = fixes.LACKING
    version = re.compile(r"\d+\.\d+\.\d+")
    keep_loaded = "raise OLLAMA_KEEP_ALIVE"
    remedies = replace(
        LlamaServer.remedies,
        no_slots=_NO_SETTING,
        no_metrics="Ollama holds waiting requests itself, and does not show them.",
        may_sleep=_NO_SETTING,
        unreachable="Publish Ollama's port, and list it under `servers` with that `url` and `log: docker:NAME`.",
        no_log="Run it as a service, or start it with `ollama serve > FILE 2>&1`. "
        "Off Linux, name that file with `log:` in its entry under `servers`.",
        unread_log="If Ollama is a system service, run `sudo usermod -aG systemd-journal $USER` and log in again. "
        "Else name its log with `log:` in its entry under `servers`.",
        quiet_log="`ollama ps` shows how much of the model is on the GPU.",
        no_requests_in_saved_log="Older Ollama versions log none; `ollama run --verbose` prints speeds.",
    )
    log_rows = ROWS
    log_tag = re.compile(r"\bollama(?:\[\d+\]:|[-\w]* +\|)")
    log_quoting = re.compile(r'msg="(?:Load|NewLlamaServer) failed" [^"]*error="$')
    logs_load_time = True  # after the server's own line, and with the time that the load waited

    def is_server(self, process: Process) -> bool:
        if program_name(process) != "ollama":
            return False
        words = process.cmdline()[1:]
        # A runner with no model only lists the GPUs.
        return words[:1] in (["serve"], ["start"]) or (words[:1] == ["runner"] and "--model" in words)

    def role_of(self, process: Process) -> Role:
        return Role.RUNNER if process.cmdline()[1:2] == ["runner"] else Role.FRONT

    def own_options(self, process: Process, environment: Mapping[str, str]) -> dict[str, str]:
        """A runner reads no LLAMA_ARG_*, but the flags that older ones take are llama-server's."""
        if self.role_of(process) is Role.RUNNER:
            has_one_slot = bool(environment) and environment.get("OLLAMA_NUM_PARALLEL", "1") == "1"
            return ({"slots": "1"} if has_one_slot else {}) | read_options(process.cmdline(), {})
        found = {
            "port": re.search(r":(\d{1,5})(?:/.*)?$", environment.get("OLLAMA_HOST", "").strip("\"' ")),
            "context": re.fullmatch(r"([1-9]\d{0,8})", environment.get("OLLAMA_CONTEXT_LENGTH", "").strip("\"' ")),
        }
        options = {key: match[1] for key, match in found.items() if match}
        return options | ({"app": "true"} if _is_in_the_app(process) else {})

    def usual_logs(self, launcher: Process) -> list[Path]:
        if _is_in_the_app(launcher):
            folder = Path(os.environ.get("LOCALAPPDATA", "")) / "Ollama"
            return [(folder if sys.platform == "win32" else Path.home() / ".ollama" / "logs") / "server.log"]
        return [Path(path) for path in _HOMEBREW_LOGS if sys.platform == "darwin" and launcher.ppid() == 1]

    def model_name(self, options: Mapping[str, str]) -> str | None:
        """A model's file is named by its digest, and the manifest that lists this digest is named by the tag."""
        blob = Path(options.get("model", ""))
        if blob.parent.name != "blobs":
            return short_name(options["model"]) if ":" in blob.name else None  # the MLX runner is given the tag
        with contextlib.suppress(OSError):
            for manifest in sorted(blob.parent.parent.glob("manifests/*/*/*/*")):
                with contextlib.suppress(OSError):
                    if blob.name.replace("-", ":") in manifest.read_text(errors="replace"):
                        return f"{manifest.parent.name}:{manifest.name}"
        return None

    def stored_model(self, name: str) -> StoredModel:
        file, parameters = read_manifest(name)
        variables = tuple(f"PARAMETER {key}" for key in parameters)
        return StoredModel(file, ["ollama", "run", name], Launch((), frozenset(), self.name, variables=variables))

    def child_log(self, launcher: Process, port: int | None, has_log_file: bool) -> Output:
        return Output.OWN if has_log_file else Output.LAUNCHERS

    def ignores(self, line: Line) -> bool:
        """Ollama tries every back end's library, also on a machine without a GPU."""
        return line.kind == "no_gpu" and bool(line.text("library") or "no ROCm-capable device" in line.words("problem"))

    def log_gap(self, server: Values) -> tuple[str, str] | None:
        if server.get("server.logs_cache_hits") is not False:
            return None
        version = tuple(map(int, re.findall(r"\d+", str(server.get("server.build", "")))[:2]))
        fix = "Start Ollama with OLLAMA_DEBUG=1, which in this version logs no prompt."
        problem = "Its log shows no cache hits, nor when old messages are dropped from a chat."
        return problem, fix if version >= _SAFE_TO_DEBUG else "Update Ollama."

    def reword(self, launch: Launch, step: str) -> str | None:
        return fixes.reword(launch, step)

    def where_it_goes(self, launch: Launch, settings: Mapping[str, str]) -> str | None:
        return fixes.where_it_goes(launch, settings)


def _is_in_the_app(front: Process) -> bool:
    parent = front.parent()
    return parent is not None and program_name(parent) in _APP_PROGRAMS
