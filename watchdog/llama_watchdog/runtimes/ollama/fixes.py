"""Fixes in Ollama's terms. Its owner writes no flags, and several places can set one thing."""

import shlex
import sys
from collections.abc import Mapping

from llama_watchdog.model.observation import Launch
from llama_watchdog.runtimes.llama_server.command import flag_value
from llama_watchdog.runtimes.llama_server.flags import UNSET
from llama_watchdog.runtimes.terms import in_terms

# In a Launch's variables: the context in force is one that a request asked for.
CLIENTS_CONTEXT = "options.num_ctx"
# In its features.
ONE_SLOT, IN_THE_APP = "one-slot", "in-the-app"

# LLAMA_ARG_* could set these from 0.30, but for every model at once.
LACKING: tuple[str, ...] = (
    "kv_offload",
    "cpu_expert_layers",
    "tensor_split",
    "cache_ram",
    "metrics",
    "numa",
    "vision_offload",
)
LACKING += ("devices", "main_gpu", "split_mode", "draft_model", "draft_type", "draft_tokens", "threads_batch")

_VARIABLES = {
    "context": "OLLAMA_CONTEXT_LENGTH",
    "slots": "OLLAMA_NUM_PARALLEL",
    "flash_attention": "OLLAMA_FLASH_ATTENTION",
    "cache_type_k": "OLLAMA_KV_CACHE_TYPE",
    "cache_type_v": "OLLAMA_KV_CACHE_TYPE",
}
_PARAMETERS = {"batch": "num_batch", "ubatch": "num_batch", "gpu_layers": "num_gpu", "threads": "num_thread"}
_WORDS = {"on": "1", "off": "0"}

_TERMS = {
    "-c": "num_ctx",
    "-b": "num_batch",
    "-ub": "num_batch",
    "-t": "num_thread",
    "-ngl": "num_gpu",
    "-np": "OLLAMA_NUM_PARALLEL",
    "-ctk": "OLLAMA_KV_CACHE_TYPE",
    "-fa": "OLLAMA_FLASH_ATTENTION",
}


def reword(launch: Launch, step: str) -> str | None:
    text = in_terms(step, _TERMS, "Ollama")
    return None if text and ONE_SLOT in (launch.features or ()) and _VARIABLES["slots"] in text else text


def where_it_goes(launch: Launch, settings: Mapping[str, str]) -> str | None:
    """A request's num_ctx beats the Modelfile's, that beats the app's slider, and that the variable."""
    values, features = _in_ollamas_units(launch, settings), launch.features or frozenset()
    steps, parameters = [], {}
    if context := values.get("context", UNSET) != UNSET:
        if CLIENTS_CONTEXT in launch.variables:
            steps.append(f"set num_ctx to {values.pop('context')} in the client, whose value overrules all others")
        elif "PARAMETER num_ctx" in launch.variables:
            parameters["num_ctx"] = values.pop("context")
        elif IN_THE_APP in features:
            steps.append(f"set the context length to about {values.pop('context')} in the app's settings")
    # Left alone, Ollama offloads all that fits. A number would stay in force when less does.
    if values.get("gpu_layers") in ("all", "auto"):
        del values["gpu_layers"]
        steps += ["take PARAMETER num_gpu out of the Modelfile"] * ("PARAMETER num_gpu" in launch.variables)
    for key in [key for key, value in values.items() if value in (UNSET, "auto")]:
        del values[key]
        steps.append(
            f"unset {_VARIABLES[key]}"
            if key in _VARIABLES
            else f"take {_PARAMETERS[key]} out of the Modelfile or the client"
        )
    parameters |= {_PARAMETERS[key]: value for key, value in values.items() if key in _PARAMETERS}
    if variables := {_VARIABLES[key]: _WORDS.get(value, value) for key, value in values.items() if key in _VARIABLES}:
        steps.append(_set_variables(launch, variables))
    if parameters:
        lines = ", ".join(f"PARAMETER {name} {value}" for name, value in parameters.items())
        steps.append(f"put {lines} in the Modelfile, and run `ollama create` again")
    may_lose = [*parameters, *["num_ctx"] * context] if CLIENTS_CONTEXT not in launch.variables else [*parameters]
    caveat = f" A client that sends {' or '.join(dict.fromkeys(may_lose))} overrules that." if may_lose else ""
    return f"For Ollama, {', and '.join(dict.fromkeys(steps))}.{caveat}" if steps else None


def _in_ollamas_units(launch: Launch, settings: Mapping[str, str]) -> dict[str, str]:
    values = {key: flag_value(key, value) for key, value in settings.items() if key not in LACKING}
    if values.get("context", UNSET) != UNSET:  # Ollama's context length is that of one slot
        slots = values.get("slots", str(launch.slots))
        values["context"] = str(int(values["context"]) // max(1, int(slots) if slots.isdecimal() else 1))
    if "slots" in values:  # each new slot brings its own context
        values.pop("context", None)
    if ONE_SLOT in (launch.features or ()):
        values.pop("slots", None)
    return values


def _set_variables(launch: Launch, variables: Mapping[str, str]) -> str:
    words, home = " ".join(f"{name}={value}" for name, value in variables.items()), launch.home
    if home and home.kind == "container":
        return f"create container {home.name} anew with {words} in its environment"
    if home:
        systemctl, unit = "systemctl --user" if home.kind == "user unit" else "sudo systemctl", shlex.quote(home.name)
        return f"add Environment={words} under [Service] with `{systemctl} edit {unit}`, then restart that unit"
    if IN_THE_APP not in (launch.features or ()):
        return f"restart it with {words}"
    how = "among your account's environment variables" if sys.platform == "win32" else "with `launchctl setenv`"
    return f"set {words} {how}, then quit the app and open it again"
