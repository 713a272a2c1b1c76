"""What takes how much memory in a model, from its headers alone."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from llama_watchdog.gguf.architectures import Hyperparameters, Memory, layer_memories
from llama_watchdog.gguf.header import TENSOR_TYPES, DamagedModelError, Header, Tensor

BYTES_PER_NUMBER = {name: size / weights for name, weights, size in TENSOR_TYPES.values()}

_FILE_TYPES = {
    0: "all F32", 1: "F16", 32: "BF16",
    40: "Q1_0", 2: "Q4_0", 3: "Q4_1", 8: "Q5_0", 9: "Q5_1", 7: "Q8_0",
    21: "Q2_K - Small", 10: "Q2_K - Medium", 11: "Q3_K - Small", 12: "Q3_K - Medium", 13: "Q3_K - Large",
    14: "Q4_K - Small", 15: "Q4_K - Medium", 16: "Q5_K - Small", 17: "Q5_K - Medium", 18: "Q6_K",
    24: "IQ1_S - 1.5625 bpw", 31: "IQ1_M - 1.75 bpw",
    19: "IQ2_XXS - 2.0625 bpw", 20: "IQ2_XS - 2.3125 bpw", 28: "IQ2_S - 2.5 bpw", 29: "IQ2_M - 2.7 bpw",
    23: "IQ3_XXS - 3.0625 bpw", 22: "IQ3_XS - 3.3 bpw", 26: "IQ3_S - 3.4375 bpw", 27: "IQ3_S mix - 3.66 bpw",
    30: "IQ4_XS - 4.25 bpw", 25: "IQ4_NL - 4.5 bpw",
    36: "TQ1_0 - 1.69 bpw ternary", 37: "TQ2_0 - 2.06 bpw ternary", 38: "MXFP4 MoE", 39: "NVFP4",
}  # fmt: skip
_MOST_BLOCKS = 512
_CELL_PADDING = 256
_BLOCK_TENSOR = re.compile(r"blk\.([0-9]+)\.([^.]+)")
_EXPERTS = re.compile(r"ffn_(up|down|gate|gate_up)_(ch)?exps")  # what --n-cpu-moe moves
_HOST_TENSORS = ("token_embd.", "per_layer_token_embd.", "position_embd.", "token_types.")
_ENCODERS = ("v.", "a.", "mm.")  # Ollama keeps them in the model's own file
_LOADS_DRAFT_BLOCKS = ("qwen35", "qwen35moe")  # other architectures leave their draft blocks in the file


class Settings(NamedTuple):
    context: int  # over all slots
    slots: int = 1
    is_unified: bool = False
    cache_type_k: str = "f16"
    cache_type_v: str = "f16"
    ubatch: int = 512
    swa_full: bool = False
    flash_attention: bool = True

    @property
    def streams(self) -> int:
        """The parts that the cache is split into."""
        return 1 if self.is_unified else self.slots

    def cells(self, window: int = 0) -> int:
        """The tokens that one stream holds in a layer with this window."""
        whole = _padded(_padded(self.context) // self.streams)
        if not window or self.swa_full:
            return whole
        return _padded(min(whole, window * self.slots // self.streams + self.ubatch))

    @property
    def mask_size(self) -> int:
        """The attention mask of one step, in f32 and in f16."""
        return 6 * self.cells() * min(self.ubatch, self.context)


class Block(NamedTuple):
    """The bytes of one repeating layer's weights."""

    dense: int
    experts: int


@dataclass(frozen=True, eq=False)  # hashed by identity, which keeps it cheap as a cache's key
class ModelShape:
    architecture: str
    size: int
    parameters: int
    experts: int
    trained_context: int
    quantization: str | None
    blocks: tuple[Block, ...]
    host_weights: int  # the embeddings, which never move to a GPU
    output_weights: int  # with a copy of the token embedding, if the output layer shares it
    memories: tuple[Memory, ...] | None  # None for an architecture whose cache cannot be sized
    vocabulary: int
    width: int
    feed_forward: int
    heads: int
    # Older recordings lack the rest.
    experts_used: int = 0
    idle_weights: int = 0  # loaded, and not read for a token: encoders of images and sound, and draft blocks

    @classmethod
    def of(cls, headers: Sequence[Header]) -> "ModelShape":
        """Builds the shape from the headers of all shards, in order."""
        metadata, tensors = headers[0].metadata, [tensor for header in headers for tensor in header.tensors]
        model = Hyperparameters(metadata)
        count, file_type = model.number("block_count"), metadata.get("general.file_type")
        if not (0 < count <= _MOST_BLOCKS and any(tensor.size for tensor in tensors)):
            raise DamagedModelError("The model file holds no language model: its header describes no usable layers.")
        by_block, others = _sort_by_block(tensors, count)
        embedding = others.get("token_embd.weight", Tensor("", (), 0))
        on_host = sum(tensor.size for name, tensor in others.items() if name.startswith(_HOST_TENSORS))
        tied = 0 if "output.weight" in others else embedding.size
        active_experts = model.number("expert_used_count") * model.number("expert_feed_forward_length")
        blocks = _blocks(model, by_block)
        return cls(
            architecture=model.architecture,
            size=sum(tensor.size for tensor in tensors),
            parameters=sum(math.prod(tensor.dimensions) for tensor in tensors),
            experts=model.number("expert_count"),
            trained_context=model.number("context_length"),
            quantization=_FILE_TYPES.get(file_type) if isinstance(file_type, int) else None,
            blocks=blocks,
            host_weights=on_host,
            output_weights=sum(tensor.size for tensor in others.values()) - on_host + tied,
            memories=layer_memories(model, [parts.keys() for parts in by_block]),
            vocabulary=math.prod(embedding.dimensions[1:]),
            width=model.number("embedding_length"),
            feed_forward=max(active_experts, *(model.number("feed_forward_length", layer) for layer in range(count))),
            heads=max(model.number("attention.head_count", layer) for layer in range(count)),
            experts_used=model.number("expert_used_count"),
            idle_weights=sum(tensor.size for name, tensor in others.items() if name.startswith(_ENCODERS))
            + sum(block.dense for block in blocks[count - model.number("nextn_predict_layers") :]),
        )

    def signals(self) -> dict[str, float | bool | str]:
        signals: dict[str, float | str | None] = {
            "model.layers": float(len(self.blocks) + 1),
            "model.size": float(self.size),
            "model.architecture": self.architecture or None,
            "model.parameters": float(self.parameters),
            "model.experts": float(self.experts),
            "model.experts_used": float(self.experts_used) or None,
            "model.expert_size": float(sum(block.experts for block in self.blocks)) or None,
            "model.trained_context": float(self.trained_context) or None,
            "model.quantization": self.quantization,
            "model.bits_per_weight": round(8 * self.size / self.parameters, 2) if self.parameters else None,
        }
        return {name: value for name, value in signals.items() if value is not None}

    @property
    def gpu_weights(self) -> int:
        """The GPU's share, with every layer offloaded."""
        return self.output_weights + sum(block.dense + block.experts for block in self.blocks)

    def kv_sizes(self, settings: Settings) -> list[float] | None:
        """Each block's KV cache. None if the architecture or a cache type is unknown."""
        key, value = BYTES_PER_NUMBER.get(settings.cache_type_k), BYTES_PER_NUMBER.get(settings.cache_type_v)
        if self.memories is None or key is None or value is None:
            return None
        # Without flash attention V is stored transposed, as wide in every layer as in the widest.
        least = 0 if settings.flash_attention else max(memory.values for memory in self.memories)

        def size(memory: Memory) -> float:
            values = max(memory.values, least) if memory.values else 0
            return settings.streams * settings.cells(memory.window) * (memory.keys * key + values * value)

        sizes = {memory: size(memory) for memory in set(self.memories)}
        return [sizes[memory] for memory in self.memories]

    def kv_read(self, settings: Settings, depth: float) -> float | None:
        """The bytes of cache that one token reads at this depth."""
        key, value = BYTES_PER_NUMBER.get(settings.cache_type_k), BYTES_PER_NUMBER.get(settings.cache_type_v)
        if self.memories is None or key is None or value is None:
            return None
        return sum(min(depth, each.window or depth) * (each.keys * key + each.values * value) for each in self.memories)

    def state_sizes(self, settings: Settings) -> list[float] | None:
        """Each block's recurrent state, which no context size or cache type changes."""
        return None if self.memories is None else [4.0 * memory.state * settings.slots for memory in self.memories]

    def compute_size(self, settings: Settings, is_pipelined: bool = False) -> float:
        """An estimate of the GPU's compute buffer: its peak is at the logits, or inside a layer."""
        cells = settings.cells()
        logits = 4 * (self.vocabulary + self.width)
        layer = 12 * (self.feed_forward + self.width)
        mask_and_scores = 6 * cells if settings.flash_attention else 4 * cells * (1 + self.heads)
        # Several GPUs that hold all of a model work as a pipeline, and each keeps the inputs of four steps.
        copies = 3 * (4 * cells + 4 * self.width) if is_pipelined else 0
        return float(min(settings.ubatch, settings.context) * (max(logits, layer + mask_and_scores) + copies))


def _padded(cells: int) -> int:
    return cells + -cells % _CELL_PADDING


def _sort_by_block(tensors: list[Tensor], count: int) -> tuple[list[dict[str, int]], dict[str, Tensor]]:
    """The size of each part of each block, and the tensors outside the blocks."""
    by_block: list[dict[str, int]] = [{} for _ in range(count)]
    others = {}
    for tensor in tensors:
        match = _BLOCK_TENSOR.match(tensor.name)
        if match and int(match[1]) < count:
            parts = by_block[int(match[1])]
            parts[match[2]] = parts.get(match[2], 0) + tensor.size
        else:
            others[tensor.name] = tensor
    return by_block, others


def _blocks(model: Hyperparameters, by_block: list[dict[str, int]]) -> tuple[Block, ...]:
    unloaded = 0 if model.architecture in _LOADS_DRAFT_BLOCKS else model.number("nextn_predict_layers")
    blocks = []
    for index, parts in enumerate(by_block):
        experts = sum(size for name, size in parts.items() if _EXPERTS.fullmatch(name))
        is_loaded = index < len(by_block) - unloaded
        blocks.append(Block(sum(parts.values()) - experts, experts) if is_loaded else Block(0, 0))
    return tuple(blocks)
