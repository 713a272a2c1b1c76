"""The remedy for each amount of VRAM, on models with round sizes."""

import dataclasses
import random

import pytest

from llama_watchdog.derive.fit import fit_signals
from llama_watchdog.gguf.architectures import Memory
from llama_watchdog.gguf.sizing import Block, ModelShape, Settings
from llama_watchdog.model.units import GIB, MIB

# 4.5 GiB of weights on the GPU, 1 GiB of cache for each 8192 tokens, and 0.5 GiB of compute buffer.
DENSE = ModelShape(
    architecture="llama",
    size=int(5 * GIB),
    parameters=8 * 10**9,
    experts=0,
    trained_context=65536,
    quantization=None,
    blocks=(Block(int(128 * MIB), 0),) * 32,
    host_weights=int(512 * MIB),
    output_weights=int(512 * MIB),
    memories=(Memory(1024, 1024),) * 32,
    vocabulary=262144 - 4096,
    width=4096,
    feed_forward=14336,
    heads=32,
)
MOE = dataclasses.replace(DENSE, experts=64, blocks=(Block(int(32 * MIB), int(480 * MIB)),) * 32)
UNKNOWN = dataclasses.replace(DENSE, memories=None)
LOG = {"model.size": 4.75 * GIB, "model.layers": 33.0, "fit.kv": 4.0 * GIB, "fit.compute_gpu": 0.25 * GIB}


def fit(shape, free, *more):
    values = {"config.context": 32768.0, "fit.vram_free": float(free * GIB), "server.vram": 0.0}
    for extra in more:
        values |= extra
    return {name.removeprefix("fit."): value for name, value in fit_signals(shape, values).items()}


def remedy(*arguments):
    signals = fit(*arguments)
    return signals["remedy"], signals["remedy_context"]


@pytest.mark.parametrize(("shape", "log"), [(DENSE, {}), (None, LOG)], ids=["header", "log"])
@pytest.mark.parametrize(
    ("free", "context", "expected"),
    [
        (11, 40960, ("none", 32768)),
        (10, 32768, ("none", 32768)),
        (9.99, 31744, ("context", 31744)),
        (6.5, 4096, ("context", 4096)),
        (6.4, 3072, ("cache", 6144)),
        (5, 0, ("layers", 4096)),
        (3, 0, ("model", 4096)),
    ],
)
def test_the_remedy_hurts_more_as_vram_shrinks(shape, log, free, context, expected):
    signals = fit(shape, free, log)
    assert (signals["kv"], signals["needed"], signals["context"]) == (4 * GIB, 9 * GIB, context)
    assert signals["model_size"] == pytest.approx((free - (2 if shape else 1.75)) * GIB)
    assert remedy(shape, free, log) == expected


@pytest.mark.parametrize(("free", "layers"), [(5, 22), (3, 8), (2, 1), (1.9, 0), (0, 0)])
def test_the_layers_that_fit(free, layers):
    assert fit(DENSE, free)["layers"] == layers  # 2 GiB with the output layer, then 144 MiB a block


def test_the_context_stays_above_what_is_used():
    used = {"server.deepest_context": 16000.0}
    assert remedy(DENSE, 8.5, used) == ("context", 20480)
    assert remedy(DENSE, 8.4, used) == ("cache", 32768)
    assert remedy(DENSE, 7, used) == ("layers", 20480)
    assert remedy(DENSE, 7, {"server.deepest_context": 32000.0}) == ("layers", 32768)
    assert remedy(DENSE, 5, {"config.context": 2000.0}) == ("layers", 2000)


def test_slots_that_split_the_context_each_need_their_own():
    used = {"server.deepest_context": 4000.0, "config.slots": 4.0}
    assert remedy(DENSE, 5.5, used, {"config.slot_context": 8192.0}) == ("layers", 4 * 5120)
    assert remedy(DENSE, 5.5, used, {"config.slot_context": 32768.0}) == ("layers", 5120)
    assert remedy(DENSE, 5.5, used, {"config.kv_unified": True}) == ("layers", 5120)


def test_the_context_is_at_most_the_trained_one_for_each_slot():
    assert fit(DENSE, 80)["context"] == 65536
    assert fit(DENSE, 80, {"config.slots": 2.0})["context"] == 131072


def test_a_small_cache_is_offered_only_where_it_is_possible_and_smaller():
    assert remedy(None, 5.9, LOG, {"server.flash_attention": False})[0] == "layers"
    small = {"config.cache_type_k": "q4_0", "config.cache_type_v": "q4_0"}
    assert remedy(DENSE, 6.1, small)[0] == "layers"


def test_without_flash_attention_the_compute_buffer_grows_with_the_context():
    values = {"server.flash_attention": False, "fit.compute_gpu": 4.0 * GIB}
    assert fit(None, 9.75, LOG, values)["context"] == 16384
    assert fit(DENSE, 9.5, values)["context"] == 15360


def test_experts_move_before_layers():
    signals = fit(MOE, 12)  # 18.5 GiB with the margin, less 480 MiB a layer
    assert (signals["remedy"], signals["cpu_expert_layers"]) == ("experts", 14)
    assert fit(MOE, 3.5)["cpu_expert_layers"] == 32
    assert remedy(MOE, 3)[0] == "model"


def test_experts_that_are_on_the_cpu_already_are_counted():
    assert fit(MOE, 12, {"config.cpu_expert_layers": 999.0})["needed"] == 6 * GIB
    assert fit(MOE, 12, {"config.cpu_expert_layers": 5.0})["cpu_expert_layers"] == 14
    moved = {"config.experts_on_cpu": True}
    assert fit(MOE, 12, moved) == {"kv": 4 * GIB}
    logged = {"server.gpu_layers": 33.0, "fit.weights_gpu": 16.5 * GIB - 5 * 480 * MIB}
    assert fit(MOE, 12, moved, logged)["cpu_expert_layers"] == 14


def test_the_log_alone_does_not_tell_how_many_experts_to_move():
    assert fit(None, 4, LOG, {"model.experts": 64.0}).keys() == {"kv", "needed", "context", "model_size"}


def test_the_logs_figures_come_first():
    signals = fit(DENSE, 10.5, {"fit.kv": 8.0 * GIB, "fit.compute_gpu": 1.0 * GIB})
    assert (signals["kv"], signals["needed"], signals["context"]) == (8 * GIB, 13.5 * GIB, 16384)


def test_a_cache_on_the_host_takes_no_vram():
    assert fit(DENSE, 6, {"config.kv_offload": False})["needed"] == 5 * GIB


def test_what_cannot_be_told_is_left_out():
    assert fit(UNKNOWN, 8) == fit(None, 8) == fit(DENSE, 8, {"config.cache_type_k": "future"}) == {}
    assert fit(UNKNOWN, 8, LOG)["context"] == 18432
    assert fit_signals(DENSE, {"fit.vram_free": 8.0 * GIB}) == {}
    assert fit_signals(DENSE, {"config.slot_context": 8192.0, "config.slots": 4.0}) == {}
    assert fit_signals(DENSE, {"config.slot_context": 8192.0}) == {"fit.kv": GIB, "fit.needed": 6 * GIB}


def test_following_a_remedy_makes_it_fit():
    rng, seen = random.Random(3), set()
    mixed = (Memory(1024, 1024, window=1024), Memory(state=500_000), Memory(1024, 1024), Memory()) * 8
    for _ in range(300):
        shape = dataclasses.replace(rng.choice([DENSE, MOE]), memories=rng.choice([DENSE.memories, mixed]))
        free = rng.uniform(3, 14)
        values = {
            "config.context": float(rng.randrange(1000, 100_000)),
            "config.slots": float(rng.randint(1, 4)),
            "config.kv_unified": rng.random() < 0.5,
            "server.deepest_context": float(rng.randrange(30_000)),
        }
        signals = fit(shape, free, values)
        seen.add(signals["remedy"])
        assert signals["remedy_context"] <= values["config.context"]
        values["config.context"] = signals["remedy_context"]
        if signals["remedy"] == "cache":
            values |= {"config.cache_type_k": "q8_0", "config.cache_type_v": "q8_0"}
        values["config.cpu_expert_layers"] = signals.get("cpu_expert_layers", 0.0)
        assert (remedy(shape, free, values)[0] == "none") == (signals["remedy"] not in ("layers", "model"))
    assert seen == {"none", "context", "cache", "experts", "layers", "model"}


@pytest.mark.parametrize(
    ("sizes", "settings", "printed"),
    [
        ((152064, 5120, 13824, 40), Settings(32768, 4, True), 307),
        ((32768, 6144, 16384, 48), Settings(4096), 136),
        ((151936, 4096, 12288, 32), Settings(131072, flash_attention=False), 9240),
    ],
    ids=["Qwen2.5 14B", "Mistral 22B", "Qwen3 8B"],
)
def test_the_compute_estimate_is_near_what_cuda_allocates(sizes, settings, printed):
    shape = dataclasses.replace(
        DENSE, **dict(zip(("vocabulary", "width", "feed_forward", "heads"), sizes, strict=True))
    )
    assert shape.compute_size(settings) == pytest.approx(printed * MIB, rel=0.1)


def test_a_projector_or_draft_model_keeps_its_vram_in_the_remedy():
    held = {"server.vram": 11.5 * GIB}  # 9 GiB for the model, 0.5 for the back end, and 2 more
    signals = fit(DENSE, 11.5, held)
    assert (signals["extra"], signals["needed"]) == (2 * GIB, 11 * GIB)
    assert remedy(DENSE, 11.5) == ("none", 32768)
    assert remedy(DENSE, 11.5, held) == remedy(DENSE, 9.5) == ("context", 28672)


def test_the_log_shows_the_extra_beside_a_partial_offload():
    held = {"server.vram": 7.0 * GIB}
    half = {"fit.weights_gpu": 2.5 * GIB, "fit.kv_gpu": 2.0 * GIB, "server.gpu_layers": 17.0}
    assert fit(DENSE, 8, held, LOG, half)["extra"] == 1.75 * GIB
    assert "extra" not in fit(DENSE, 8, held)


def test_what_the_back_end_takes_is_no_extra():
    assert fit(DENSE, 11, {"server.vram": 9.4 * GIB}) == fit(DENSE, 11)


def test_a_logged_compute_buffer_shrinks_with_the_context():
    huge = {"config.context": 262144.0, "fit.kv": 32.0 * GIB, "fit.compute_gpu": 1.0 * GIB}
    assert remedy(None, 6.7, LOG, huge) == ("context", 5120)


def test_a_logs_free_memory_leaves_out_the_back_ends_share_so_layers_need_not_move():
    values = LOG | {"config.context": 32768.0, "fit.vram_free": 6.1 * GIB}
    assert fit_signals(None, values)["fit.remedy"] == "context"
    assert fit_signals(None, values | {"server.vram": 0.0})["fit.remedy"] == "layers"


def on_cards(shape, *free, **more):
    split = ",".join(str(round(each * 1024)) for each in free)
    return fit(
        shape, sum(free), {"fit.vram_split": split}, {name.replace("_", ".", 1): each for name, each in more.items()}
    )


def test_experts_on_the_cpu_leave_the_first_card_its_light_layers_so_it_gets_more_of_them():
    signals = on_cards(MOE, 7, 7)
    first, second = map(int, signals["tensor_split"].split(","))
    assert (signals["remedy"], first + second) == ("experts", 33)
    assert first > 2 * second


def test_the_usual_deal_is_left_alone_where_it_fits():
    assert "tensor_split" not in on_cards(DENSE, 8, 8)
    assert on_cards(DENSE, 8, 8, config_tensor_split="9,1")["tensor_split"] == "17,16"
    assert "tensor_split" not in on_cards(MOE, 7, 7, server_launcher="ollama")


def test_each_card_keeps_its_own_margin_and_compute_buffer():
    assert (remedy(DENSE, 11)[0], on_cards(DENSE, 5.5, 5.5)["remedy"]) == ("none", "context")
