"""How Ollama's processes, models and logs are found, and how its settings are spelt."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from llama_watchdog.model.observation import Launch
from llama_watchdog.runtimes.interface import Output, Runtime
from llama_watchdog.runtimes.llama_server.command import flag_value
from llama_watchdog.runtimes.llama_server.direct import LlamaServer
from llama_watchdog.runtimes.llama_server.flags import ALL_LAYERS, FLAGS
from llama_watchdog.runtimes.ollama.log import ROWS

if TYPE_CHECKING:
    from psutil import Process

    from llama_watchdog.runtimes.log.matcher import Line

_VARIABLES = {
    "context": "OLLAMA_CONTEXT_LENGTH",
    "slots": "OLLAMA_NUM_PARALLEL",
    "flash_attention": "OLLAMA_FLASH_ATTENTION",
    "cache_type_k": "OLLAMA_KV_CACHE_TYPE",
    "cache_type_v": "OLLAMA_KV_CACHE_TYPE",
}
_PARAMETERS = {"batch": "num_batch", "ubatch": "num_batch", "gpu_layers": "num_gpu", "threads": "num_thread"}


class Ollama(Runtime):
    name = "ollama"
    title = "Ollama"
    programs = ("ollama",)
    remedies = replace(
        LlamaServer.remedies,
        no_requests_in_saved_log="Older Ollama versions log none; `ollama run --verbose` prints speeds.",
    )
    log_rows = ROWS
    log_tag = re.compile(r"\bollama(?:\[\d+\]:|[-\w]* +\|)")
    log_quoting = re.compile(r'msg="(?:Load|NewLlamaServer) failed" [^"]*error="$')
    logs_load_time = True  # after the server's own line, and with the time that the load waited

    def model_name(self, options: Mapping[str, str]) -> str | None:
        """A model's file is named by its digest, and the manifest that lists this digest is named by the tag."""
        blob = Path(options.get("model", ""))
        with contextlib.suppress(OSError):
            for manifest in sorted(blob.parent.parent.glob("manifests/*/*/*/*")):
                with contextlib.suppress(OSError):
                    if blob.name.replace("-", ":") in manifest.read_text(errors="replace"):
                        return f"{manifest.parent.name}:{manifest.name}"
        return None

    def child_log(self, launcher: Process, port: int | None, has_log_file: bool) -> Output:
        return Output.OWN if has_log_file else Output.LAUNCHERS

    def ignores(self, line: Line) -> bool:
        """Ollama tries every back end's library, also on a machine without a GPU."""
        return line.kind == "no_gpu" and bool(line.text("library"))

    def where_it_goes(self, launch: Launch, settings: Mapping[str, str]) -> str:
        """Ollama's users cannot pass flags, but its runners inherit its LLAMA_ARG_* variables."""
        values = {key: flag_value(key, value) for key, value in settings.items()}
        if "context" in values:  # Ollama's context length is that of one slot
            values["context"] = str(int(values["context"]) // max(1, int(values.get("slots", launch.slots))))
        words = {"on": "1", "true": "1", "off": "0", "false": "0", "all": str(ALL_LAYERS)}
        variables, parameters = {}, {}
        for key, value in values.items():
            if key in _PARAMETERS:
                parameters[_PARAMETERS[key]] = words.get(value, value)
            else:
                variables[_VARIABLES.get(key, FLAGS[key].variable)] = words.get(value, value)
        in_environment = " ".join(f"{name}={value}" for name, value in variables.items())
        in_modelfile = ", ".join(f"PARAMETER {name} {value}" for name, value in parameters.items())
        steps = [f"restart it with {in_environment}"] * bool(variables)
        steps += [f"put {in_modelfile} in the Modelfile"] * bool(parameters)
        return f"For Ollama, {', and '.join(steps)}."
