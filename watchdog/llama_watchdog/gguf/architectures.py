"""What each layer of an architecture remembers: keys and values for each token, or a state for each slot."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from llama_watchdog.gguf.header import Field


class Memory(NamedTuple):
    """What one layer remembers, counted in numbers and not bytes."""

    keys: int = 0  # for each token
    values: int = 0
    window: int = 0  # how many tokens the layer looks back; 0 for all
    state: int = 0  # for each slot


# Every Nth layer sees the whole context; 0 if the header must list those layers.
# llama.cpp has these patterns in its code, so most headers lack them.
_SLIDING_PERIODS = {"gemma2": 2, "gemma3": 6, "gemma3n": 5, "gemma4": 0, "gpt-oss": 2, "mimo2": 0, "step35": 0}
_SLIDING_PERIODS |= dict.fromkeys(("afmoe", "cohere2", "exaone4", "llama4", "olmo2"), 4)
_DEFAULT_WINDOWS = {"gemma2": 4096, "llama4": 8192}  # where the header gives none
# llama.cpp gives these architectures a whole cache even if the header names a window.
_WHOLE = """
    apertus arcee arctic baichuan bailingmoe bailingmoe2 bloom chatglm codeshell command-r dbrx deci deepseek deepseek2
    dots1 ernie4_5 ernie4_5-moe exaone falcon gemma glm4 glm4moe gpt2 gptneox granite granitemoe grok hunyuan-dense
    hunyuan-moe internlm2 llama minicpm minimax-m2 mistral3 mistral4 mpt nemotron olmo olmoe openelm orion phi2 phi3
    phimoe qwen qwen2 qwen2moe qwen2vl qwen3 qwen3moe qwen3vl qwen3vlmoe seed_oss smollm3 stablelm starcoder starcoder2
"""
_RECURRENT = """
    falcon-h1 granitehybrid jamba lfm2 lfm2moe mamba mamba2 nemotron_h nemotron_h_moe qwen35 qwen35moe qwen3next
"""
_KNOWN = {*_SLIDING_PERIODS, *_WHOLE.split(), *_RECURRENT.split()}
_GEMMA3N_CACHED_LAYERS = 20


class Hyperparameters:
    """A header's numbers, by their names after the architecture's. An absent or senseless number reads as 0."""

    def __init__(self, metadata: Mapping[str, Field]) -> None:
        self.architecture = str(metadata.get("general.architecture", ""))
        self._metadata = metadata

    def field(self, name: str) -> Field | None:
        return self._metadata.get(f"{self.architecture}.{name}")

    def number(self, name: str, layer: int = 0) -> int:
        field = self.field(name)
        if isinstance(field, tuple):
            field = field[layer] if layer < len(field) else None
        return int(field) if isinstance(field, int) and 0 < field < 1 << 32 else 0


def layer_memories(model: Hyperparameters, parts: Sequence[Set[str]]) -> tuple[Memory, ...] | None:
    """`parts` names each layer's tensors, which tell a hybrid's kinds of layer apart. None if it cannot be told."""
    if not _is_understood(model):
        return None
    cached = _cached_layers(model, len(parts))
    memories = []
    for layer, names in enumerate(parts[:cached]):
        memory = _attention(model, layer) if "attn_output" in names else Memory()
        memories.append(memory._replace(state=_state(model, names)))
    if not any(memory.keys or memory.state for memory in memories):
        return None
    return (*memories, *[Memory()] * (len(parts) - cached))


def _is_understood(model: Hyperparameters) -> bool:
    if model.architecture not in _KNOWN or model.number("attention.indexer.key_length"):
        return False  # sparse attention has a further cache
    if (period := _SLIDING_PERIODS.get(model.architecture)) is not None:
        return bool(period) or isinstance(model.field("attention.sliding_window_pattern"), tuple)
    return not (model.architecture in _RECURRENT.split() and model.number("attention.sliding_window"))


def _cached_layers(model: Hyperparameters, layers: int) -> int:
    """The last layers may read an earlier layer's cache, or serve only for drafting."""
    if model.architecture == "gemma3n":
        return min(layers, _GEMMA3N_CACHED_LAYERS)
    return max(0, layers - model.number("attention.shared_kv_layers") - model.number("nextn_predict_layers"))


def _attention(model: Hyperparameters, layer: int) -> Memory:
    heads, window = model.number("attention.head_count", layer), _window(model, layer)
    is_grouped = model.field("attention.head_count_kv") is not None
    kv_heads = model.number("attention.head_count_kv", layer) if is_grouped else heads

    def width(name: str) -> int:
        given = (window and model.number(f"attention.{name}_swa")) or model.number(f"attention.{name}")
        return kv_heads * (given or model.number("embedding_length") // max(heads, 1))

    # MLA's values are a part of its keys. Older builds store them again, which only their log can tell.
    is_latent = bool(model.number("attention.key_length_mla"))
    return Memory(width("key_length"), 0 if is_latent else width("value_length"), window)


def _window(model: Hyperparameters, layer: int) -> int:
    if (period := _SLIDING_PERIODS.get(model.architecture)) is None:
        return 0
    if isinstance(model.field("attention.sliding_window_pattern"), tuple):
        slides = bool(model.number("attention.sliding_window_pattern", layer))
    else:
        slides = (layer + 1) % (model.number("attention.sliding_window_pattern") or period) != 0
    is_given = model.field("attention.sliding_window") is not None
    window = model.number("attention.sliding_window") if is_given else _DEFAULT_WINDOWS.get(model.architecture, 0)
    return window if slides else 0


def _state(model: Hyperparameters, names: Set[str]) -> int:
    if "shortconv" in names:
        return model.number("embedding_length") * max(0, model.number("shortconv.l_cache") - 1)
    if "ssm_conv1d" not in names:
        return 0
    inner, state = model.number("ssm.inner_size"), model.number("ssm.state_size")
    convolved = inner + 2 * model.number("ssm.group_count") * state
    return max(0, model.number("ssm.conv_kernel") - 1) * convolved + inner * state
