"""What may slow a server for which nothing else can be blamed, and the one change that would test it."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from llama_watchdog.model.subjects import Values
from llama_watchdog.runtimes.llama_server.flags import UNSET

# Architectures that were new shortly before Ollama 0.30. Only the first is reported to be slow there.
_RECENT = ("qwen35", "qwen3next", "gemma4", "nemotron_h", "glm4moelite", "lfm2moe", "mistral4", "step35", "mimo2")
_OLLAMA_WITH_LLAMA_SERVER = (0, 30)


class _Suspect(NamedTuple):
    what: str
    trial: str
    settings: dict[str, str] | None = None


def suspect_signals(server: Values) -> Values:
    setbacks = json.loads(str(server.get("server.slower_with", "[]")))
    if not (suspects := [each for each in _suspects(server) if each.settings not in setbacks]):
        return {}
    signals: Values = {"server.suspects": "; ".join(each.what for each in suspects), "server.trial": suspects[0].trial}
    return signals | ({"server.trial_settings": json.dumps(suspects[0].settings)} if suspects[0].settings else {})


def _suspects(server: Values) -> Iterator[_Suspect]:
    """The likeliest first."""
    architecture, build = str(server.get("model.architecture", "")), str(server.get("server.build", ""))
    is_recent, is_ollama = architecture.startswith(_RECENT), server.get("server.launcher") == "ollama"
    version = tuple(int(part) for part in build.split(".")[:2] if part.isdecimal())
    is_old = is_ollama and (0, 0) < version < _OLLAMA_WITH_LLAMA_SERVER
    if is_recent and is_old:
        yield _Suspect(
            f"Ollama {build} is from the early days of this model's architecture ({architecture})", "update Ollama"
        )
    yield from _unusual_flags(server, is_ollama)
    if is_recent and not is_old:
        runtime = "Ollama" if is_ollama else "llama-server"
        yield _Suspect(f"its architecture ({architecture}) is recent, and its code still improves", f"update {runtime}")


def _unusual_flags(server: Values, is_ollama: bool) -> Iterator[_Suspect]:
    if (mode := server.get("config.split_mode")) in ("row", "tensor"):
        yield _Suspect(f"it is split by {mode}", "split it by layers", {"split_mode": "layer"})
    if server.get("config.tensor_overrides"):
        yield _Suspect("its weights are placed by name", "start it without -ot")
    if server.get("config.speculative") and not is_ollama:
        off = {"draft_model": UNSET, "draft_type": UNSET}
        yield _Suspect("it uses speculative decoding", "turn speculative decoding off", off)
    if odd := {str(server.get(f"config.cache_type_{half}", "f16")) for half in "kv"} - {"f16"}:
        usual = {"cache_type_k": "f16", "cache_type_v": "f16"}
        yield _Suspect(f"its KV cache is {' and '.join(sorted(odd))}", "use an f16 cache, if it fits", usual)
    if server.get("config.flash_attention") == "off":
        yield _Suspect("flash attention is off", "turn flash attention on", {"flash_attention": "on"})
    elif server.get("config.flash_attention") == "on" and is_ollama and not odd:
        yield _Suspect(
            "flash attention, which slows some models, is on", "turn flash attention off", {"flash_attention": "off"}
        )
    if server.get("config.unified_memory"):
        yield _Suspect("CUDA may keep it in system RAM", "unset GGML_CUDA_ENABLE_UNIFIED_MEMORY")
