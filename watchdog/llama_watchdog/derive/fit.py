"""What a model needs of the VRAM that is free, and the least painful change that makes it fit."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from llama_watchdog.gguf.sizing import BYTES_PER_NUMBER, ModelShape, Settings
from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.subjects import Values, known
from llama_watchdog.model.units import GIB, MIB, Value
from llama_watchdog.runtimes.registry import runtime_named

_MARGIN = GIB  # what llama.cpp's own --fit leaves free
_BACK_END = 512 * MIB  # the part of the margin that the back end takes for itself
_HELD_STEP = 64 * MIB  # VRAM in use is rounded down to this, so that cached results outlast small changes
_STEP = 1024
_LEAST_CONTEXT = 4096
_MOST_CONTEXT = 1 << 26
_MOST_LAYERS = 1024
_HEADROOM = 1.25
_SMALL_CACHE = "q8_0"
_PLACED = ("fit.weights_gpu", "fit.kv_gpu", "fit.compute_gpu")
_INPUTS = (
    *(name for name in SIGNALS if name.startswith(("config.", "model.", "fit."))),
    *("server.flash_attention", "server.gpu_layers", "server.deepest_context", "server.launcher"),
)


class _Demand(NamedTuple):
    """What is known of one server's need for VRAM. The log's figures hold at the present settings."""

    shape: ModelShape | None
    present: Settings
    layers: int  # 0 if unknown
    weights: float  # on the GPU, with all layers offloaded and the present experts on the CPU
    cpu_experts: int
    kv_offload: bool
    logged_kv: float
    logged_compute: float
    extra: float = 0.0  # VRAM that the server holds for anything else


def fit_signals(shape: ModelShape | None, values: Values) -> Values:
    """The fit.* signals that can be told from a model's header, its server's log, or both."""
    held = _number(values, "server.vram") // _HELD_STEP * _HELD_STEP
    return _fit_signals(shape, tuple(map(values.get, _INPUTS)), held)


@lru_cache(maxsize=64)  # the inputs seldom change from one tick to the next
def _fit_signals(shape: ModelShape | None, inputs: tuple[Value | None, ...], held: float) -> Values:
    values = (shape.signals() if shape else {}) | known(dict(zip(_INPUTS, inputs, strict=True)))
    demand = _demand(shape, values)
    kv = demand and _kv(demand, demand.present)
    if demand is None or kv is None:
        return {}
    signals: Values = {"fit.kv": float(round(sum(kv)))}
    if not demand.weights:
        return signals
    if extra := _extra(demand, held, values):
        demand, signals["fit.extra"] = demand._replace(extra=extra), extra
    signals["fit.needed"] = float(round(_vram(demand, demand.present)))
    if "fit.vram_free" not in values:
        return signals
    room = _number(values, "fit.vram_free") - _MARGIN
    limit = int(_number(values, "model.trained_context")) * demand.present.slots
    context = _largest_context(demand, demand.present, room, min(limit or _MOST_CONTEXT, _MOST_CONTEXT))
    if context < _MOST_CONTEXT:
        signals["fit.context"] = float(context)
    return signals | _remedy(demand, room, values)


def _number(values: Values, name: str) -> float:
    value = values.get(name, 0.0)
    return value if not isinstance(value, str) and 0 < value < math.inf else 0.0


def _settings(values: Values) -> Settings | None:
    context, per_slot = int(_number(values, "config.context")), int(_number(values, "config.slot_context"))
    slots = int(_number(values, "config.slots")) or 1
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
        ubatch=int(_number(values, "config.ubatch")) or 512,
        swa_full=values.get("config.swa_full") is True,
        flash_attention=values.get("server.flash_attention", values.get("config.flash_attention") != "off") is True,
    )


def _demand(shape: ModelShape | None, values: Values) -> _Demand | None:
    settings = _settings(values)
    if settings is None:
        return None
    layers = len(shape.blocks) + 1 if shape else min(int(_number(values, "model.layers")), _MOST_LAYERS)
    weights, cpu_experts = _weights(shape, values, layers)
    kv, compute = _number(values, "fit.kv"), _number(values, "fit.compute_gpu")
    kv_offload = values.get("config.kv_offload") is not False
    return _Demand(shape, settings, layers, weights, cpu_experts, kv_offload, kv, compute)


def _weights(shape: ModelShape | None, values: Values, layers: int) -> tuple[float, int]:
    """The weights on the GPU with all layers offloaded, 0 if unknown, and the layers whose experts are not there."""
    logged, cpu_experts = _number(values, "fit.weights_gpu"), int(_number(values, "config.cpu_expert_layers"))
    has_moved = values.get("config.experts_on_cpu") is True and _number(values, "model.experts") > 0
    if shape and (cpu_experts or not has_moved):
        return max(logged, shape.gpu_weights - _experts(shape, 0, cpu_experts)), cpu_experts
    if not (has_moved or cpu_experts):
        return max(logged, _number(values, "model.size")), 0
    # Only the log tells how much of the experts has stayed, and only if every layer is offloaded.
    if not logged or _number(values, "server.gpu_layers") < layers:
        return 0.0, 0
    if shape:
        cpu_experts = _last(layers - 1, lambda count: shape.gpu_weights - _experts(shape, 0, count) >= 0.99 * logged)
    return logged, cpu_experts


def _extra(demand: _Demand, held: float, values: Values) -> float:
    """The VRAM held beyond what is explained. Without a log all layers count as on the GPU, so it errs low."""
    explained = _vram(demand, demand.present)
    if all(name in values for name in _PLACED):
        states = (demand.shape and demand.shape.state_sizes(demand.present)) or []
        explained = sum(states) + sum(_number(values, name) for name in _PLACED)
    return float(max(0, round(held - explained - _BACK_END)))


def _experts(shape: ModelShape, start: int, stop: int) -> int:
    return sum(block.experts for block in shape.blocks[start:stop])


def _kv(demand: _Demand, settings: Settings) -> list[float] | None:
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


def _compute(demand: _Demand, settings: Settings) -> float:
    if demand.shape:
        size, now = demand.shape.compute_size(settings), demand.shape.compute_size(demand.present)
        return size * demand.logged_compute / now if demand.logged_compute and now else size
    # Without flash attention, the compute buffer grows with the context too.
    return demand.logged_compute * (1 if settings.flash_attention else settings.context / demand.present.context)


@lru_cache(maxsize=2048)  # the free VRAM changes with each tick, but the searches try the same settings again
def _vram(demand: _Demand, settings: Settings, cpu_experts: int = 0, cpu_blocks: int = 0) -> float:
    """With the experts of the first `cpu_experts` blocks, and all of the first `cpu_blocks`, left on the CPU."""
    shape, weights = demand.shape, demand.weights
    if shape:
        weights -= sum(block.dense for block in shape.blocks[:cpu_blocks])
        weights -= _experts(shape, demand.cpu_experts, max(cpu_experts, cpu_blocks))
    elif cpu_blocks:
        weights *= 1 - cpu_blocks / demand.layers
    kv, states = _kv(demand, settings) or [], (shape and shape.state_sizes(settings)) or []
    cache = sum(kv[cpu_blocks:]) + sum(states[cpu_blocks:]) if demand.kv_offload else 0.0
    return weights + cache + _compute(demand, settings) + demand.extra


def _last(most: int, holds: Callable[[int], bool]) -> int:
    """The largest number from 1 to `most` for which `holds` is true, or 0. It must be true for all smaller too."""
    return bisect_left(range(1, most + 1), True, key=lambda number: not holds(number))


def _largest_context(demand: _Demand, settings: Settings, room: float, most: int) -> int:
    return _STEP * _last(most // _STEP, lambda steps: _vram(demand, settings._replace(context=steps * _STEP)) <= room)


def _context_in_use(present: Settings, values: Values) -> int:
    chat = math.ceil(_number(values, "server.deepest_context") * _HEADROOM / _STEP) * _STEP
    return min(present.context, max(chat, _LEAST_CONTEXT) * present.streams)


def _with_small_cache(settings: Settings) -> Settings:
    if not settings.flash_attention:
        return settings  # a quantized V cache needs flash attention

    def smaller(name: str) -> str:
        return _SMALL_CACHE if BYTES_PER_NUMBER.get(name, 0) > BYTES_PER_NUMBER[_SMALL_CACHE] else name

    return settings._replace(cache_type_k=smaller(settings.cache_type_k), cache_type_v=smaller(settings.cache_type_v))


def _remedy(demand: _Demand, room: float, values: Values) -> Values:
    present = demand.present
    least = present._replace(context=_context_in_use(present, values))
    signals: Values = {"fit.model_size": float(max(0, round(room - _vram(demand, least) + demand.weights)))}
    for remedy, settings in (("none", present), ("context", least), ("cache", _with_small_cache(least))):
        if _vram(demand, settings) <= room:
            fits_whole = _vram(demand, settings._replace(context=present.context)) <= room
            context = present.context if fits_whole else _largest_context(demand, settings, room, present.context)
            return signals | {"fit.remedy": remedy, "fit.remedy_context": float(max(context, least.context))}
    if demand.layers < 2 or (demand.shape is None and _number(values, "model.experts")):
        return signals  # only the header tells how much the experts take
    return signals | {"fit.remedy_context": float(least.context)} | _move_to_cpu(demand, least, room, values)


def _move_to_cpu(demand: _Demand, settings: Settings, room: float, values: Values) -> Values:
    blocks = demand.layers - 1
    if _vram(demand, settings, blocks) <= room:
        if "cpu_expert_layers" in runtime_named(values.get("server.launcher")).lacks:
            return {"fit.remedy": "layers"}  # with no number, since one would keep the launcher from moving experts
        too_few = _last(blocks, lambda count: _vram(demand, settings, count) > room)
        return {"fit.remedy": "experts", "fit.cpu_expert_layers": float(too_few + 1)}
    # -ngl takes the output layer first, and then blocks from the last one down.
    layers = _last(blocks, lambda count: _vram(demand, settings, 0, demand.layers - count) <= room)
    return {"fit.remedy": "layers" if layers >= demand.layers // 2 else "model", "fit.layers": float(layers)}
