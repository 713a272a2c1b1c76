"""Headers that are sound, damaged or hostile, and the files that hold them."""

import io
import os
import random
import struct
import tracemalloc

import gguf
import pytest

from llama_watchdog.collect.server.model_file import read_model
from llama_watchdog.derive.fit import fit_signals
from llama_watchdog.gguf.header import TENSOR_TYPES, DamagedModelError, read_header
from llama_watchdog.gguf.sizing import ModelShape, Settings
from tests.support.architectures import MODELS, write_architecture

UINT8, UINT32, STRING, ARRAY = 0, 4, 8, 9
F32, Q8_0, FUTURE_TYPE = 0, 8, 200
HUGE = 2**64 - 1


def text(value):
    return struct.pack("<Q", len(value.encode())) + value.encode()


def key(name, kind, payload):
    return text(name) + struct.pack("<I", kind) + payload


def number(name, value):
    return key(name, UINT32, struct.pack("<I", value))


def array(name, kind, count, items=b""):
    return key(name, ARRAY, struct.pack("<IQ", kind, count) + items)


def tensor(name, dimensions, kind=F32, offset=0):
    return text(name) + struct.pack(f"<I{len(dimensions)}QIQ", len(dimensions), *dimensions, kind, offset)


def build(keys=(), tensors=(), data=0, version=3, counts=None):
    header = b"GGUF" + struct.pack("<IQQ", version, *(counts or (len(tensors), len(keys))))
    header += b"".join([*keys, *tensors])
    return header + bytes(-len(header) % 32 + data)


def small(architecture="gemma3", more=()):
    numbers = {"block_count": 1, "embedding_length": 32, "attention.head_count": 1, "attention.sliding_window": 8}
    keys = [key("general.architecture", STRING, text(architecture)), *more]
    keys += [number(f"{architecture}.{name}", value) for name, value in numbers.items()]
    keys += [array("tokens", STRING, 3, text("a") + text("") + text("bc")), array("types", UINT8, 3, b"\1\2\3")]
    tensors = [tensor("token_embd.weight", (32, 2)), tensor("blk.0.attn_output.weight", (32, 16), Q8_0, 256)]
    return build(keys, tensors, 256 + 16 * 34)


def read(data):
    return read_header(io.BytesIO(data))


@pytest.fixture
def peak_memory():
    def measure(action):
        tracemalloc.start()
        try:
            action()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return measure


@pytest.fixture
def shards(tmp_path):
    write_architecture(tmp_path / "model.gguf", MODELS["llama"], tensors_per_shard=15)
    return sorted(tmp_path.glob("*.gguf"))


def test_agrees_with_the_reference_reader(tmp_path):
    path = write_architecture(tmp_path / "model.gguf", MODELS["granitehybrid"])
    header, reference = read(path.read_bytes()), gguf.GGUFReader(path)
    assert list(header.tensors) == [(one.name, tuple(one.shape), one.n_bytes) for one in reference.tensors]
    assert header.metadata["granitehybrid.attention.head_count_kv"] == (0, 2, 0)
    for name, value in header.metadata.items():
        assert (list(value) if isinstance(value, tuple) else value) == reference.fields[name].contents()


def test_tensor_types_agree_with_the_reference():
    for kind, (name, *block) in TENSOR_TYPES.items():
        assert (name.upper(), tuple(block)) == (gguf.GGMLQuantizationType(kind).name, gguf.GGML_QUANT_SIZES[kind])


def test_a_large_tokenizer_is_skipped_and_not_kept(peak_memory):
    rng = random.Random(1)
    tokens = [text("x" * rng.randrange(20)) for _ in range(150_000)]
    tokens[70_000] = text("y" * 200_000)
    keys = [array("tokens", STRING, len(tokens), b"".join(tokens)), array("types", UINT32, 150_000, bytes(600_000))]
    data = build([*keys, key("template", STRING, text("z" * 500_000)), number("after", 7)])
    assert read(data).metadata == {"after": 7}
    assert peak_memory(lambda: read(data)) < 400_000


def test_a_newer_tensor_type_is_sized_by_its_offsets():
    tensors = [tensor("b", (256,), FUTURE_TYPE, 96), tensor("a", (256,), FUTURE_TYPE)]
    assert {one.name: one.size for one in read(build([], tensors, 96 + 64)).tensors} == {"a": 96, "b": 64}


def test_a_cut_at_any_offset_is_named():
    data = small()
    assert len(read(data).tensors) == 2
    for length in range(1, len(data)):
        with pytest.raises(DamagedModelError, match="cut short"):
            read(data[:length])


DAMAGE = {
    "empty": b"",
    "not in the GGUF format": b"<!DOCTYPE html><title>Not found</title>",
    "version 1,": build(version=1),
    "version 4,": build(version=4),
    "big-endian": build(version=3 << 24),
    "claims .* tensors": build(counts=(HUGE, 0)),
    "claims .* metadata keys": build(counts=(0, HUGE)),
    "bytes in one text": build([key("a", STRING, struct.pack("<Q", HUGE))]),
    "ends inside its header": build([key("a", STRING, struct.pack("<Q", 200_000_000))]),
    "texts in one list": build([array("a", STRING, HUGE)]),
    "numbers in one list": build([array("a", UINT32, HUGE)]),
    "claims to be over": build([array("a", STRING, 2, struct.pack("<QQ", HUGE, HUGE))]),
    "unknown type 9": build([array("a", ARRAY, 1)]),
    "unknown type 77": build([key("a", 77, b"")]),
    "alignment": build([number("general.alignment", 0)]),
    "name is too long": build([], [tensor("a" * 1000, (1,))], 4),
    "claims 5 dimensions": build([], [tensor("a", (1,) * 5)], 4),
    "dimensions that no model has": build([], [tensor("a", (HUGE, HUGE, 0))]),
    "larger than the room": build([], [tensor("a", (64,)), tensor("b", (8,), offset=32)], 512),
    "unfinished download": build([], [tensor("a", (1 << 30,), FUTURE_TYPE)], 64),
    "its tensors need": build([], [tensor("a", (1,), offset=HUGE)], 64),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damage_is_named_in_little_memory(tmp_path, peak_memory, cause):
    (tmp_path / "model.gguf").write_bytes(DAMAGE[cause])

    def refuse():
        with pytest.raises(DamagedModelError, match=rf"^The model file .*{cause}.*\.$"):
            read_model(tmp_path / "model.gguf")

    assert peak_memory(refuse) < 300_000


def test_many_small_arrays_are_not_all_kept(peak_memory):
    data = build([array(f"k{index}", UINT32, 512, b"\xff" * 2048) for index in range(4000)])
    assert peak_memory(lambda: read(data)) < 5_000_000


def test_a_mutated_header_is_refused_or_sized_without_a_crash():
    rng, sound, refused = random.Random(2), small(), 0
    values = {"config.context": 8192.0, "fit.vram_free": 1.08e9, "fit.kv": 1e7, "fit.compute_gpu": 1e6}
    for _ in range(4000):
        data = bytearray(sound)
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(sound) - 800)
            patch = rng.choice([rng.randbytes(1), b"\0", b"\xff" * 4, bytes([rng.randrange(13)])])
            data[start : start + len(patch)] = patch
        try:
            shape = ModelShape.of([read(bytes(data))])
        except DamagedModelError:
            refused += 1
        else:
            assert all(isinstance(value, str) or value >= 0 for value in fit_signals(shape, values).values())
    assert 1000 < refused < 3900


@pytest.mark.parametrize(
    "data",
    [small("future"), small("gemma4"), small("llama", [number("llama.attention.indexer.key_length", 128)])],
    ids=["unknown architecture", "no window pattern", "sparse attention"],
)
def test_a_cache_that_cannot_be_sized_is_unknown(data):
    shape = ModelShape.of([read(data)])
    assert shape.kv_sizes(Settings(4096)) is None
    assert shape.state_sizes(Settings(4096)) is None
    assert shape.signals()["model.size"] == 800


def test_a_file_without_layers_is_no_model():
    with pytest.raises(DamagedModelError, match="no language model"):
        ModelShape.of([read(build([key("general.architecture", STRING, text("clip"))], [tensor("a", (8,))], 32))])


def test_shards_add_up_to_the_whole(tmp_path, shards):
    whole = read_model(write_architecture(tmp_path / "whole.gguf", MODELS["llama"]))
    assert len(shards) == 3
    assert vars(read_model(shards[0])) == vars(whole)


def test_shards_are_found_beside_their_links(tmp_path, shards):
    size = read_model(shards[0]).size
    for index, shard in enumerate(shards):
        shard.symlink_to(shard.rename(tmp_path / f"blob{index}"))
    assert read_model(shards[0]).size == size


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda shards: shards[1].unlink(), "Shard 2 of the model's 3 is missing: model-00002-of-00003.gguf"),
        (lambda shards: os.truncate(shards[2], 5000), r"cut short.*\(shard 3 of 3\)"),
        (lambda shards: shards[2].write_bytes(shards[1].read_bytes()), "is not shard 3"),
        (lambda shards: shards[2].write_bytes(build([number("split.no", 2)])), "do not belong together"),
    ],
)
def test_a_bad_shard_is_named(shards, harm, cause):
    harm(shards)
    with pytest.raises(DamagedModelError, match=cause):
        read_model(shards[0])


def test_a_renamed_shard(tmp_path, shards):
    with pytest.raises(DamagedModelError, match="one of 3 shards"):
        read_model(shards[0].rename(tmp_path / "renamed.gguf"))


def test_what_is_no_file_is_an_os_error(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "pipe", tmp_path):
        with pytest.raises(OSError, match="Not a regular file"):
            read_model(path)
    with pytest.raises(FileNotFoundError):
        read_model(tmp_path / "absent.gguf")
