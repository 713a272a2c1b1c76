"""Every computed command fits every card, by a reckoning of llama.cpp's deal that shares no code with ours."""

import dataclasses
import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from llama_watchdog.derive.fit import fit_signals
from llama_watchdog.gguf.sizing import Block, Settings
from llama_watchdog.model.units import GIB, MIB
from tests.derive.test_fit import DENSE


@st.composite
def shapes(draw):
    count, dense, experts = draw(st.integers(4, 64)), draw(st.integers(20, 400)), draw(st.sampled_from([0, 300, 900]))
    blocks = tuple(Block(dense * MIB, experts * MIB * (index > 0)) for index in range(count))
    return dataclasses.replace(DENSE, blocks=blocks, memories=DENSE.memories[:1] * count, experts=64 * bool(experts))


def held_by_each(shape, signals, shares):
    cache = "q8_0" if signals["fit.remedy"] == "cache" else "f16"
    asked = Settings(int(signals["fit.remedy_context"]), cache_type_k=cache, cache_type_v=cache)
    moved = signals.get("fit.cpu_expert_layers", 0)
    sizes = [
        block.dense + block.experts * (index >= moved) + kv
        for index, (block, kv) in enumerate(zip(shape.blocks, shape.kv_sizes(asked), strict=True))
    ]
    count = int(signals.get("fit.layers", len(sizes) + 1))
    ends = np.cumsum(np.array(shares, np.float32)) / np.float32(sum(shares))
    held = [0.0] * len(shares)
    for place, size in enumerate([*sizes, shape.output_weights][len(sizes) + 1 - count :]):
        held[np.searchsorted(ends, np.float32(place) / np.float32(count), side="right")] += size
    return [size and size + shape.compute_size(asked, count > len(sizes) and not moved) for size in held]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    shape=shapes(),
    free=st.lists(st.integers(1500, 25000), min_size=2, max_size=4),
    context=st.integers(2048, 131072),
    own_split=st.none() | st.lists(st.integers(1, 9), min_size=4, max_size=4),
    is_ordered=st.booleans(),
)
def test_every_remedy_fits_every_card(shape, free, context, own_split, is_ordered):
    own_split = own_split and own_split[: len(free)]
    values = {"config.context": float(context), "server.vram": 0.0, "fit.gpu_order_known": is_ordered}
    values |= {"fit.vram_free": float(sum(free) * MIB), "fit.vram_split": ",".join(map(str, free))}
    values |= {"config.tensor_split": ",".join(map(str, own_split))} if own_split else {}
    signals = fit_signals(shape, values)
    split = list(map(int, signals["fit.tensor_split"].split(","))) if "fit.tensor_split" in signals else own_split
    for order in [free] if is_ordered else itertools.permutations(free):
        for held, room in zip(held_by_each(shape, signals, split or order), order, strict=True):
            assert held <= max(0, room * MIB - GIB)
