"""How long a device takes over its part of one token. Generation is bound by memory: each token reads the weights."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from llama_watchdog.derive.cards import Kind

_CPU_EFFICIENCY = 0.58  # of RAM's peak bandwidth

# The time is a sum of these figures, each times an amount. `python -m benchmarks.expected` fits them to published runs.
# The first five multiply the time in which the peak bandwidth would move the bytes; the rest are seconds for a layer.
COSTS = {
    "weights": 1.136,
    "weights in HBM": 2.121,
    "K-quants": 0.095,
    "experts": 0.287,
    "cache": 1.441,
    "layer": 46e-6,
    "layer on Metal": 128e-6,
    "layer on ROCm": 87e-6,
}
# Too few runs, or too scattered ones, stand behind these to fit them with the rest.
_ROUGH_COSTS = {
    "weights on an old card": 2.1,
    "layer on Arc": 290e-6,
    "bytes on the CPU": 1 / _CPU_EFFICIENCY,
    "layer on the CPU": 80e-6,
}
_WEIGHTS = {Kind.HBM: "weights in HBM", Kind.OLD: "weights on an old card"}
_LAYERS = {"metal": "layer on Metal", "rocm": "layer on ROCm"}
_ROUTING = 1.5  # a layer of experts takes this many times the steps of a dense one
_K_QUANT = re.compile(r"Q[2-6]_K")

# What llama.cpp makes of the rates that `collect/memory_speed.py` measures. `benchmarks/cpu.py` checks the first.
_OF_A_CORE, _OF_ALL_CORES = 0.6, 0.75

USUAL_RAM = 70e9  # two channels of DDR4 or DDR5, for a machine whose own is unknown


class Share(NamedTuple):
    """What one device reads for a token."""

    kind: Kind
    bandwidth: float
    weights: float
    cache: float
    layers: float


class Traits(NamedTuple):
    backend: str | None
    has_experts: bool
    quantization: str


def amounts(share: Share, traits: Traits) -> dict[str, float]:
    """How much of each cost a device has."""
    weights, cache = share.weights / share.bandwidth, share.cache / share.bandwidth
    if share.kind == Kind.CPU:
        return {"bytes on the CPU": weights + cache, "layer on the CPU": share.layers}
    layer = "layer on Arc" if share.kind == Kind.ARC else _LAYERS.get(traits.backend or "", "layer")
    return {
        _WEIGHTS.get(share.kind, "weights"): weights,
        "K-quants": weights * bool(_K_QUANT.search(traits.quantization.upper())),
        "experts": weights * traits.has_experts,
        "cache": cache,
        layer: share.layers * (_ROUTING if traits.has_experts else 1),
    }


def decode_rate(shares: Iterable[Share], traits: Traits, costs: Mapping[str, float] = COSTS) -> float:
    """Devices take turns, so their times add up: a second card adds room, and no speed."""
    costs = {**_ROUGH_COSTS, **costs}
    return 1 / sum(costs[name] * amount for share in shares for name, amount in amounts(share, traits).items())


def ram_bandwidth(one_core: float, all_cores: float, threads: float) -> float:
    """The peak bandwidth that is as good as what was measured. Few threads cannot use all that the RAM gives."""
    return min(threads * one_core * _OF_A_CORE, all_cores * _OF_ALL_CORES) / _CPU_EFFICIENCY
