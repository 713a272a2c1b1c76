"""What a model takes of VRAM under given settings, from its header, its server's log, or both."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from llama_watchdog.derive.dealing import Load
from llama_watchdog.gguf.sizing import BYTES_PER_NUMBER, ModelShape, Settings
from llama_watchdog.model.subjects import Values
from llama_watchdog.model.units import MIB

BACK_END = 512 * MIB  # what a back end takes of each GPU for itself
_MOST_LAYERS = 1024
_PLACED = ("fit.weights_gpu", "fit.kv_gpu", "fit.compute_gpu")
_LOGITS = 0.6 * MIB  # for each token of a step, with a vocabulary of 150,000


class Demand(NamedTuple):
    """What is known of one server's need for VRAM. The log's figures hold at the present settings."""

    shape: ModelShape | None
    present: Settings
    layers: int  # 0 if unknown
    weights: float  # on the GPU, with all layers offloaded and the present experts on the CPU
    cpu_experts: int
    kv_offload: bool
    logged_kv: float
    logged_compute: float
    gpus: int = 1
    extra: float = 0.0  # VRAM that the server holds for anything else


def amount(values: Values, name: str) -> float:
    """0 if it is unknown or senseless."""
    value = values.get(name, 0.0)
    return value if not isinstance(value, str) and 0 < value < math.inf else 0.0


def settings_in(values: Values) -> Settings | None:
    context, per_slot = int(amount(values, "config.context")), int(amount(values, "config.slot_context"))
    slots = int(amount(values, "config.slots")) or 1
    is_unified = values.get("config.kv_unified", per_slot >= context if context else None)
    if not context and (is_unified is not None or slots == 1):
        context = per_slot if is_unified else per_slot * slots
    if not context:
        return None
    return Settings(
        context=context,
        slots=slots,
        is_unified=bool(is_unified),
        cache_type_k=str(values.get("config.cache_type_k", "f16")).lower(),
        cache_type_v=str(values.get("config.cache_type_v", "f16")).lower(),
        ubatch=int(amount(values, "config.ubatch")) or 512,
        swa_full=values.get("config.swa_full") is True,
        flash_attention=values.get("server.flash_attention", values.get("config.flash_attention") != "off") is True,
    )


def demand_of(shape: ModelShape | None, values: Values, gpus: int = 1) -> Demand | None:
    settings = settings_in(values)
    if settings is None:
        return None
    layers = len(shape.blocks) + 1 if shape else min(int(amount(values, "model.layers")), _MOST_LAYERS)
    weights, cpu_experts = _weights(shape, values, layers)
    kv, compute = amount(values, "fit.kv"), amount(values, "fit.compute_gpu")
    kv_offload = values.get("config.kv_offload") is not False
    return Demand(shape, settings, layers, weights, cpu_experts, kv_offload, kv, compute, gpus)


def _weights(shape: ModelShape | None, values: Values, layers: int) -> tuple[float, int]:
    """The weights on the GPU with all layers offloaded, 0 if unknown, and the layers whose experts are not there."""
    logged, cpu_experts = amount(values, "fit.weights_gpu"), int(amount(values, "config.cpu_expert_layers"))
    has_moved = values.get("config.experts_on_cpu") is True and amount(values, "model.experts") > 0
    if shape and (cpu_experts or not has_moved):
        return max(logged, shape.gpu_weights - _experts(shape, 0, cpu_experts)), cpu_experts
    if not (has_moved or cpu_experts):
        return max(logged, amount(values, "model.size")), 0
    # Only the log tells how much of the experts has stayed, and only if every layer is offloaded.
    if not logged or amount(values, "server.gpu_layers") < layers:
        return 0.0, 0
    if shape:
        cpu_experts = last_that(
            layers - 1, lambda count: shape.gpu_weights - _experts(shape, 0, count) >= 0.99 * logged
        )
    return logged, cpu_experts


def extra_of(demand: Demand, held: float, values: Values) -> float:
    """The VRAM held beyond what is explained. Without a log all layers count as on the GPU, so it errs low."""
    explained = vram_of(demand, demand.present)
    if all(name in values for name in _PLACED):
        states = (demand.shape and demand.shape.state_sizes(demand.present)) or []
        explained = sum(states) + sum(amount(values, name) for name in _PLACED)
    return float(max(0, round(held - explained - BACK_END * demand.gpus)))


def _experts(shape: ModelShape, start: int, stop: int) -> int:
    return sum(block.experts for block in shape.blocks[start:stop])


def kv_of(demand: Demand, settings: Settings) -> list[float] | None:
    """Each block's cache: by the header where that can tell, scaled to what the log says."""
    shape, present = demand.shape, demand.present
    if shape and (sizes := shape.kv_sizes(settings)) and (now := shape.kv_sizes(present)):
        scale = demand.logged_kv / sum(now) if demand.logged_kv and sum(now) else 1.0
        return [size * scale for size in sizes]
    if not demand.logged_kv:
        return None
    blocks = max(1, demand.layers - 1)
    scale = settings.context / present.context * _cache_width(settings) / _cache_width(present)
    return [demand.logged_kv * scale / blocks] * blocks


def _cache_width(settings: Settings) -> float:
    # A type that is not in the table is never changed, so its width cancels out.
    return BYTES_PER_NUMBER.get(settings.cache_type_k, 1.0) + BYTES_PER_NUMBER.get(settings.cache_type_v, 1.0)


def _compute(demand: Demand, settings: Settings, is_whole: bool) -> float:
    """The compute buffer of each GPU."""
    shape, present, logged = demand.shape, demand.present, demand.logged_compute / demand.gpus
    if shape:
        size, now = shape.compute_size(settings, is_whole and demand.gpus > 1), shape.compute_size(present)
        return size * logged / now if logged and now else size
    # Its peak is at the logits, or in attention, which grows with the context.
    logits, growth = _LOGITS * present.ubatch, settings.context / present.context
    if not settings.flash_attention:
        return max(min(logged, logits), logged * growth)
    if logged <= logits:
        return logged and max(logged, settings.mask_size)
    return max(logits, logged + settings.mask_size - present.mask_size)


@lru_cache(maxsize=512)  # the free VRAM changes with each tick, but the searches try the same settings again
def load_of(demand: Demand, settings: Settings, cpu_experts: int = 0, cpu_blocks: int = 0) -> Load:
    """With the experts of the first `cpu_experts` blocks, and all of the first `cpu_blocks`, left on the CPU."""
    shape, count = demand.shape, max(1, demand.layers - 1)
    if shape:
        first = max(cpu_experts, demand.cpu_experts)
        blocks = [float(block.dense + block.experts * (index >= first)) for index, block in enumerate(shape.blocks)]
        output = demand.weights - shape.gpu_weights + _experts(shape, 0, demand.cpu_experts) + shape.output_weights
    else:
        output = demand.weights / (count + 1)
        blocks = [output] * count
    for sizes in (kv_of(demand, settings), shape and shape.state_sizes(settings)) if demand.kv_offload else ():
        blocks = [block + size for block, size in zip(blocks, sizes, strict=True)] if sizes else blocks
    is_whole = not (cpu_blocks or cpu_experts or demand.cpu_experts)
    return Load((*blocks[cpu_blocks:], output), _compute(demand, settings, is_whole), demand.extra)


def vram_of(demand: Demand, settings: Settings) -> float:
    """Over all GPUs, with every layer on one."""
    load = load_of(demand, settings)
    return sum(load.layers) + load.buffers * demand.gpus + load.extra


def last_that(most: int, holds: Callable[[int], bool]) -> int:
    """The largest number from 1 to `most` for which `holds` is true, or 0. It must be true for all smaller too."""
    return bisect_left(range(1, most + 1), True, key=lambda number: not holds(number))
