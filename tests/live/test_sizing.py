"""Sizes worked out from a header, against those that a real llama-server allocates."""

import functools
import re

import pytest

from llama_watchdog.collect.server.model_file import read_model
from llama_watchdog.derive.fit import fit_signals
from llama_watchdog.gguf.sizing import Settings
from llama_watchdog.model.units import GIB, MIB
from tests.support import needs
from tests.support.architectures import MODELS, write_architecture
from tests.support.waiting import wait_for

SHARED = Settings(20000, slots=2, is_unified=True)
SPLIT = Settings(10000, slots=3, cache_type_k="q8_0", cache_type_v="q8_0", ubatch=128)
ROUNDING = 0.011 * MIB  # the log has two decimals, and a cache may take two lines


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    @functools.cache
    def write(name, tensors_per_shard=0):
        return write_architecture(tmp_path_factory.mktemp("model") / "model.gguf", MODELS[name], tensors_per_shard)

    return write


@pytest.fixture
def load(start_server):
    """The log of a server that has loaded the model."""

    def load(path, settings, *more, build=9222, env=None):
        flags = ["-c", settings.context, "-np", settings.slots, "-ub", settings.ubatch]
        flags += ["-ctk", settings.cache_type_k, "-ctv", settings.cache_type_v]
        flags += ["-fa", "on" if settings.flash_attention else "off", "--fit", "off", "--no-warmup", "--no-mmap"]
        flags += ["--no-repack", "-lv", 4, *["-kvu"] * settings.is_unified, *["--swa-full"] * settings.swa_full]
        server = start_server(*flags, *more, model=path, build=build, env=env)
        wait_for(lambda: "listening on" in server.printed, "the end of the log")
        return server.printed

    return load


def logged(log, buffer):
    return MIB * sum(map(float, re.findall(rf"{buffer} buffer size = +([\d.]+) MiB", log)))


def near(size):
    return pytest.approx(size, rel=0.005, abs=ROUNDING)


def check_caches(shape, settings, log):
    assert logged(log, "(?:KV|RS)") > 0
    assert sum(shape.kv_sizes(settings)) == near(logged(log, "KV"))
    assert sum(shape.state_sizes(settings)) == near(logged(log, "RS"))


@pytest.mark.parametrize("settings", [SHARED, SPLIT], ids=["shared", "split"])
@pytest.mark.parametrize("name", MODELS)
def test_cache_and_weights_of_each_architecture(load, model_file, name, settings):
    shape, log = read_model(model_file(name)), load(model_file(name), settings)
    check_caches(shape, settings, log)
    # On the CPU alone, a tied output shares the embedding's memory, except in Gemma 4.
    copy = 0 if "output" in MODELS[name].outer or name == "gemma4" else shape.host_weights
    assert shape.host_weights + shape.gpu_weights - copy == near(logged(log, "model"))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("llama", Settings(5000, cache_type_k="q4_0", cache_type_v="q5_1")),
        ("llama", Settings(4096, cache_type_k="f32", cache_type_v="bf16")),
        ("llama", Settings(4096, cache_type_k="iq4_nl", flash_attention=False)),
        ("gemma3", SHARED._replace(swa_full=True)),
        ("gemma3", Settings(768)),
        ("gemma4", SHARED._replace(flash_attention=False)),
    ],
)
def test_other_settings(load, model_file, name, settings):
    check_caches(read_model(model_file(name)), settings, load(model_file(name), settings))


@pytest.mark.parametrize("name", ["llama", "gemma3", "gpt-oss", "granitehybrid"])
def test_an_older_build(load, model_file, name):
    check_caches(read_model(model_file(name)), SHARED, load(model_file(name), SHARED, build=7700))


def test_the_log_corrects_an_older_builds_larger_latent_cache(load, model_file):
    path = model_file("deepseek2")
    shape, cache = read_model(path), logged(load(path, Settings(16384), build=7700), "KV")
    values = {"config.context": 16384.0, "fit.kv": cache, "fit.compute_gpu": 1.0}
    values["fit.vram_free"] = GIB + shape.gpu_weights + 0.51 * cache
    assert sum(shape.kv_sizes(Settings(16384))) < 0.7 * cache
    assert fit_signals(shape, values)["fit.context"] == 8192


def test_shards_are_described_as_the_log_describes_them(load, model_file):
    path = model_file("qwen3moe", 20)
    shape, log = read_model(path), load(path, SHARED)
    check_caches(shape, SHARED, log)
    signals = shape.signals()

    def printed(name):
        return re.search(rf"print_info: {name} += ([^\r\n\x1b]*)", log)[1].strip()

    assert path.name.endswith("-00001-of-00003.gguf")
    assert printed("file size") == f"{signals['model.size'] / MIB:.2f} MiB ({signals['model.bits_per_weight']:.2f} BPW)"
    assert printed("model params") == f"{signals['model.parameters'] / 1e6:.2f} M"
    assert printed("file type") == signals["model.quantization"]
    assert float(printed("n_layer")) + 1 == signals["model.layers"]
    assert float(printed("n_expert")) == signals["model.experts"]
    assert float(printed("n_ctx_train")) == signals["model.trained_context"]


@pytest.mark.parametrize(
    ("name", "layers", "cpu_experts"),
    [("gemma4", 10, 0), ("gemma3", 3, 0), ("gpt-oss", 6, 2), ("granitehybrid", 3, 0)],
)
def test_what_goes_to_a_gpu(load, model_file, name, layers, cpu_experts):
    flags = ["-ngl", layers, "--n-cpu-moe", cpu_experts]
    log = load(model_file(name), SHARED, *flags, env={"GGML_VK_VISIBLE_DEVICES": "0"})
    if "Vulkan0" not in log:
        needs.missing("there is no Vulkan device; install mesa-vulkan-drivers")
    shape = read_model(model_file(name))
    first = len(shape.blocks) + 1 - layers
    weights = sum(block.dense for block in shape.blocks[first:])
    weights += sum(block.experts for block in shape.blocks[max(first, cpu_experts) :])
    assert shape.output_weights + weights == near(logged(log, "Vulkan0 model"))
    assert sum(shape.kv_sizes(SHARED)[first:]) == near(logged(log, "Vulkan0 KV"))
    assert sum(shape.state_sizes(SHARED)[first:]) == near(logged(log, "Vulkan0 RS"))
