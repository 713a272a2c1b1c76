"""Where a fix's settings go, in the terms of whatever starts the server."""

import shlex
from collections.abc import Mapping

from llama_watchdog.llama.flags import ALL_LAYERS, FLAGS
from llama_watchdog.runtimes.llama_server.command import flag_value, flag_words, shell_line
from llama_watchdog.signals.samples import Home, Launch

_OLLAMA_VARIABLES = {
    "context": "OLLAMA_CONTEXT_LENGTH",
    "slots": "OLLAMA_NUM_PARALLEL",
    "flash_attention": "OLLAMA_FLASH_ATTENTION",
    "cache_type_k": "OLLAMA_KV_CACHE_TYPE",
    "cache_type_v": "OLLAMA_KV_CACHE_TYPE",
}
_OLLAMA_PARAMETERS = {"batch": "num_batch", "ubatch": "num_batch", "gpu_layers": "num_gpu", "threads": "num_thread"}


def where_it_goes(launch: Launch, settings: Mapping[str, str]) -> str | None:
    match launch.launcher:
        case "router":
            entries = ", ".join(f"{_long_name(key)} = {flag_value(key, value)}" for key, value in settings.items())
            return f"Change the router's own flags if it has these, or else in this model's preset, set: {entries}"
        case "llama-swap":
            words = shell_line(flag_words(launch, settings))
            return f"In llama-swap's configuration, change this model's `cmd`{f' to have: {words}' if words else '.'}"
        case "ollama":
            return _for_ollama(settings, launch.slots)
        case "lm-studio":
            return "In LM Studio, these are the model's load settings."
    # The command turns the offload back on by dropping a flag, which a variable would undo.
    unset = [name for name in launch.variables if "kv_offload" in settings and name.endswith("KV_OFFLOAD")]
    keep = [] if launch.home else [name for name in launch.variables if name not in unset]
    notes = [f"Unset {' and '.join(unset)}."] if unset else []
    notes += [f"Start it with the same {', '.join(keep)} as now."] if keep else []
    return " ".join([*notes, *([_for_home(launch.home)] if launch.home else [])]) or None


def _long_name(key: str) -> str:
    return next(name for name in FLAGS[key].names if name.startswith("--")).removeprefix("--")


def _for_home(home: Home) -> str:
    if home.kind == "container":
        return (
            f"Create container {home.name} anew with that line, less its first word, "
            "after the image's name in `docker run`, or as `command:` in a Compose file."
        )
    systemctl, unit = "systemctl --user" if home.kind == "user unit" else "sudo systemctl", shlex.quote(home.name)
    return f"That line is its unit's ExecStart=: {systemctl} edit --full {unit} && {systemctl} restart {unit}"


def _for_ollama(settings: Mapping[str, str], slots: int) -> str:
    """Its users cannot pass flags, but the server that it starts inherits its LLAMA_ARG_* variables."""
    values = {key: flag_value(key, value) for key, value in settings.items()}
    if "context" in values:  # Ollama's is each slot's
        values["context"] = str(int(values["context"]) // max(1, int(values.get("slots", slots))))
    words = {"on": "1", "true": "1", "off": "0", "false": "0", "all": str(ALL_LAYERS)}
    variables, parameters = {}, {}
    for key, value in values.items():
        if key in _OLLAMA_PARAMETERS:
            parameters[_OLLAMA_PARAMETERS[key]] = words.get(value, value)
        else:
            variables[_OLLAMA_VARIABLES.get(key, FLAGS[key].variable)] = words.get(value, value)
    in_environment = " ".join(f"{name}={value}" for name, value in variables.items())
    in_modelfile = ", ".join(f"PARAMETER {name} {value}" for name, value in parameters.items())
    steps = [f"restart it with {in_environment}"] * bool(variables)
    steps += [f"put {in_modelfile} in the Modelfile"] * bool(parameters)
    return f"For Ollama, {', and '.join(steps)}."
