"""Ollama's HTTP API, cut down to an allow-list: /api/show also holds the system prompt."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from llama_watchdog.model.evidence import Framing
from llama_watchdog.model.subjects import Values, known
from llama_watchdog.model.wording import printable, shortened
from llama_watchdog.runtimes.front import Ask, FrontApi, LoadedModel, Timings
from llama_watchdog.runtimes.ollama import fixes

_MOST_MODELS = 64
_LOADING = (2, 3, "loading model")  # a runner's status: launched, loading, and the word that older ones use
_DEFAULT_CONTEXTS = (2048, 4096, 32768, 262144)  # by version and VRAM
# Ollama gives these one slot, whatever OLLAMA_NUM_PARALLEL says.
_ONE_SLOT_FAMILIES = ("mllama", "qwen3vl", "qwen35", "qwen3next", "lfm2", "nemotron_h")
# No option makes a reply run past its end token, but a model that has begun to count goes on.
_CUE = "\n1, 2, 3, 4, 5, 6, 7, 8,"
_KEEPS_COUNTING = {"temperature": 0.4, "repeat_penalty": 1}


class OllamaApi(FrontApi):
    completion_path = "/api/generate"
    how_to_load = "`ollama list` shows the names"
    # A request carries all the sampling options, and follows two health checks on the same connection.
    framing = Framing(largest_poll=450, preamble=2, lead=0, closing=1, always_streams=True)

    def version(self, ask: Ask) -> str:
        if not re.fullmatch(r"\d+\.\d+[\w.+-]{0,40}", version := ask("/api/version")["version"]):
            raise ValueError
        return str(version)

    def loaded(self, ask: Ask, options: Mapping[str, str] | None, before: Sequence[LoadedModel]) -> list[LoadedModel]:
        described, models = {(model.id, model.version): model for model in before}, []
        for entry in ask("/api/ps")["models"][:_MOST_MODELS]:
            version = f"{_text(entry['digest'])} {_count(entry.get('context_length'))}"
            model = described.get((_text(entry["name"]), version)) or _describe(ask, entry, version, options)
            size, on_gpu = _count(entry["size"]), _count(entry["size_vram"])
            offloaded = min(1.0, on_gpu / size) if size and on_gpu is not None else None
            models.append(replace(model, values=model.values | known({"server.offloaded": offloaded})))
        names = [model.name for model in models]
        return [replace(model, name=model.id) if names.count(model.name) > 1 else model for model in models]

    def is_loading(self, ask_runner: Ask) -> bool:
        """The MLX runner has no /health, and is listed only once it has loaded."""
        return (ask_runner("/health") or {}).get("status") in _LOADING

    def load_request(self, model: str) -> dict[str, object]:
        return {"model": model, "stream": False}

    def completion_request(self, model: LoadedModel, text: str, tokens: int) -> dict[str, object]:
        options: dict[str, object] = {"num_predict": tokens, "seed": 1, "stop": []} | _KEEPS_COUNTING
        if context := model.values.get("config.slot_context"):
            options["num_ctx"] = int(context)  # any other would load the model anew
        return {"model": model.id, "prompt": text + _CUE, "raw": True, "options": options}

    def timings(self, line: Mapping[str, Any]) -> Timings | None:
        if not line["done"]:
            return None
        cached = line.get("prompt_eval_cached_count")
        # Go leaves out a field that is zero.
        counts = int(line["prompt_eval_count"]), None if cached is None else int(cached), int(line.get("eval_count", 0))
        return Timings(*counts, line.get("prompt_eval_duration", 0) / 1e9, line.get("eval_duration", 0) / 1e9)


def short_name(name: str) -> str:
    """A tag without its registry and owner."""
    return name.rpartition("/")[2]


def _describe(ask: Ask, entry: dict[str, Any], version: str, options: Mapping[str, str] | None) -> LoadedModel:
    name, shown = _text(entry["name"]), ask("/api/show", {"model": entry["name"]}) or {}
    details, facts = entry.get("details") or {}, shown.get("model_info") or {}
    family = str(facts.get("general.architecture", details.get("family")))
    blocks = _count(facts.get(f"{family}.block_count"))
    values = known(
        {
            "model.name": short_name(name),
            "model.architecture": _text(facts.get("general.architecture") or details.get("family") or "") or None,
            "model.quantization": _text(details.get("quantization_level") or "") or None,
            "model.parameters": _count(facts.get("general.parameter_count")) or None,
            "model.layers": blocks + 1 if blocks else None,
            "model.trained_context": _count(facts.get(f"{family}.context_length")) or None,
            "config.slot_context": _count(entry.get("context_length")) or None,
        }
    )
    parameters = dict(re.findall(r"(?m)^(num_ctx|num_gpu) +(-?\d{1,9})$", shown.get("parameters", "")))
    variables = [f"PARAMETER {key}" for key in parameters]
    variables += [fixes.CLIENTS_CONTEXT] * _is_clients_context(values, parameters, options)
    is_embedder = "completion" not in shown.get("capabilities", ["completion"])
    values |= {"config.pooling": "embedding"} if is_embedder else {}
    features = [fixes.ONE_SLOT] * (is_embedder or family.startswith(_ONE_SLOT_FAMILIES))
    features += [fixes.IN_THE_APP] * ("app" in (options or {}))
    path = re.search(r"(?m)^FROM (.*sha256[-:][0-9a-f]+)$", shown.get("modelfile", ""))
    return LoadedModel(
        name, short_name(name), version, path[1] if path else name, values, tuple(variables), frozenset(features)
    )


def _is_clients_context(values: Values, parameters: Mapping[str, str], options: Mapping[str, str] | None) -> bool:
    """A context that neither the Modelfile, the environment nor a default explains is one that a client sent."""
    stated = int(parameters.get("num_ctx") or (options or {}).get("context") or 0)
    if "config.slot_context" not in values or (options is None and not stated):
        return False
    trained = float(values.get("model.trained_context", math.inf))
    explained = [min(size, trained) for size in ([stated] if stated > 0 else _DEFAULT_CONTEXTS)]
    return values["config.slot_context"] not in explained


def _count(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 1e18 else None


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return printable(shortened(value, 200))
