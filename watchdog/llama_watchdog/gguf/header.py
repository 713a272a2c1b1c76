"""A GGUF file's header, read in bounded time and memory whatever the file claims."""

import math
import os
import struct
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

# ggml's tensor types: id to name, and the weights and bytes in a block. Forks give the later ids other meanings.
TENSOR_TYPES = {
    0: ("f32", 1, 4), 1: ("f16", 1, 2), 26: ("i32", 1, 4), 30: ("bf16", 1, 2),
    2: ("q4_0", 32, 18), 3: ("q4_1", 32, 20), 6: ("q5_0", 32, 22), 7: ("q5_1", 32, 24), 8: ("q8_0", 32, 34),
    10: ("q2_k", 256, 84), 11: ("q3_k", 256, 110),
    12: ("q4_k", 256, 144), 13: ("q5_k", 256, 176), 14: ("q6_k", 256, 210),
    19: ("iq1_s", 256, 50), 29: ("iq1_m", 256, 56),
    16: ("iq2_xxs", 256, 66), 17: ("iq2_xs", 256, 74), 22: ("iq2_s", 256, 82),
    18: ("iq3_xxs", 256, 98), 21: ("iq3_s", 256, 110), 20: ("iq4_nl", 32, 18), 23: ("iq4_xs", 256, 136),
    34: ("tq1_0", 256, 54), 35: ("tq2_0", 256, 66), 39: ("mxfp4", 32, 17),
}  # fmt: skip
MOST_TENSORS = 65536

# The types of metadata: the struct format of each number, then text and array.
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9

# Each limit is several times what the largest real model has.
_MOST_KEYS = 4096
_MOST_STRINGS = 4_000_000
_MOST_HEADER_BYTES = 256 << 20
_MOST_WEIGHTS_PER_BYTE = 16

_LONGEST_KEPT_TEXT = 256
_LONGEST_KEPT_ARRAY = 512  # llama.cpp's limit on layers
_MOST_KEPT_ITEMS = 65536
_CHUNK = 1 << 16

Field = int | float | str | tuple[int | float, ...]


class DamagedModelError(Exception):
    """The message is one sentence for the owner."""


class Tensor(NamedTuple):
    name: str
    dimensions: tuple[int, ...]
    size: int


@dataclass(frozen=True)
class Header:
    metadata: dict[str, Field]  # without long texts, long arrays and arrays of text
    tensors: tuple[Tensor, ...]


class _Entry(NamedTuple):
    offset: int
    name: str
    dimensions: tuple[int, ...]
    type: int


def read_header(file: BinaryIO) -> Header:
    reader = _Reader(file)
    _check_format(reader)
    tensor_count, key_count = reader.count("tensors", MOST_TENSORS), reader.count("metadata keys", _MOST_KEYS)
    pairs = ((reader.text(), reader.field()) for _ in range(key_count))
    metadata = {key: field for key, field in pairs if key and field is not None}
    entries = sorted(_entry(reader) for _ in range(tensor_count))
    alignment = metadata.get("general.alignment", 32)
    if not isinstance(alignment, int) or alignment <= 0 or alignment.bit_count() != 1:
        raise _corrupt("its alignment is not a power of two")
    data_start = file.tell() + -file.tell() % alignment
    return Header(metadata, _tensors(entries, data_start, reader.size))


def _corrupt(cause: str) -> DamagedModelError:
    return DamagedModelError(f"The model file is corrupt: {cause}.")


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.size = file.seek(0, os.SEEK_END)
        self._strings_left = _MOST_STRINGS
        self._items_left = _MOST_KEPT_ITEMS
        file.seek(0)

    def whole(self, code: str) -> int:
        return int(self.numbers(code, 1)[0])

    def numbers(self, code: str, count: int) -> tuple[int | float, ...]:
        layout = f"<{count}{code}"
        return struct.unpack(layout, self._take(struct.calcsize(layout)))

    def count(self, what: str, most: int) -> int:
        count = self.whole("Q")
        if count > most:
            raise _corrupt(f"its header claims {count:,} {what}")
        return count

    def text(self) -> str | None:
        length = self.count("bytes in one text", _MOST_HEADER_BYTES)
        if length <= _LONGEST_KEPT_TEXT:
            return self._take(length).decode(errors="replace")
        self._skip(length)
        return None

    def field(self) -> Field | None:
        kind = self.whole("I")
        if kind == _STRING:
            return self.text()
        return self._array() if kind == _ARRAY else self.numbers(self._code(kind), 1)[0]

    def _array(self) -> Field | None:
        kind = self.whole("I")
        if kind == _STRING:
            self._skip_strings(self.count("texts in one list", self._strings_left))
            return None
        code, count = self._code(kind), self.count("numbers in one list", _MOST_HEADER_BYTES)
        if count <= min(_LONGEST_KEPT_ARRAY, self._items_left):
            self._items_left -= count
            return self.numbers(code, count)
        self._skip(count * struct.calcsize(f"<{code}"))
        return None

    def _skip_strings(self, count: int) -> None:
        """A tokenizer has some hundred thousand strings, so their lengths are read a chunk at a time."""
        self._strings_left -= count
        length_at = struct.Struct("<Q").unpack_from
        while count:
            chunk = self._take(8) + self.file.read(min(_CHUNK, 8 * (count - 1)))
            position, last = 0, len(chunk) - 8
            while count and position <= last:
                position += 8 + length_at(chunk, position)[0]
                count -= 1
            self._skip(position - len(chunk))

    def _take(self, length: int) -> bytes:
        data = self.file.read(length)
        if len(data) < length:
            raise self._cut_short()
        return data

    def _skip(self, length: int) -> None:
        position = self.file.tell() + length
        if position > _MOST_HEADER_BYTES:
            raise _corrupt(f"its header claims to be over {position:,} bytes long")
        if position > self.size:
            raise self._cut_short()
        self.file.seek(position)

    def _cut_short(self) -> DamagedModelError:
        return DamagedModelError(f"The model file is cut short: it ends inside its header, at {self.size:,} bytes.")

    @staticmethod
    def _code(kind: int) -> str:
        if kind not in _NUMBERS:
            raise _corrupt(f"its header has a value of the unknown type {kind}")
        return _NUMBERS[kind]


def _check_format(reader: _Reader) -> None:
    magic = reader.file.read(4)
    if not magic:
        raise DamagedModelError("The model file is empty.")
    if not b"GGUF".startswith(magic):
        raise DamagedModelError("The model file is not in the GGUF format: it does not begin with GGUF.")
    version = reader.whole("I")
    if version in (2 << 24, 3 << 24):
        raise DamagedModelError("The model file was made for a big-endian machine.")
    if version not in (2, 3):
        raise DamagedModelError(f"The model file has GGUF version {version}, and only versions 2 and 3 can be read.")


def _entry(reader: _Reader) -> _Entry:
    name, rank = reader.text(), reader.whole("I")
    if name is None:
        raise _corrupt("a tensor's name is too long")
    if rank > 4:
        raise _corrupt(f"a tensor claims {rank:,} dimensions")
    dimensions = tuple(map(int, reader.numbers("Q", rank)))
    if max((math.prod(dimensions), *dimensions)) >= 1 << 48:
        raise _corrupt("a tensor claims dimensions that no model has")
    kind = reader.whole("I")
    return _Entry(reader.whole("Q"), name, dimensions, kind)


def _tensors(entries: list[_Entry], data_start: int, file_size: int) -> tuple[Tensor, ...]:
    if not entries:
        return ()
    needed = data_start + entries[-1].offset + _least_size(entries[-1])
    if needed > file_size:
        raise DamagedModelError(
            f"The model file is cut short, as by an unfinished download: it has {file_size:,} bytes, "
            f"and its tensors need {needed:,}."
        )
    ends = [*(entry.offset for entry in entries[1:]), file_size - data_start]
    tensors = []
    for entry, end in zip(entries, ends, strict=True):
        size, room = _least_size(entry), end - entry.offset
        if size > room:
            raise _corrupt("a tensor is larger than the room that it has")
        tensors.append(Tensor(entry.name, entry.dimensions, size if entry.type in TENSOR_TYPES else room))
    return tuple(tensors)


def _least_size(entry: _Entry) -> int:
    """A tensor's bytes, which are exact if its type is known."""
    _, weights, size = TENSOR_TYPES.get(entry.type, ("", _MOST_WEIGHTS_PER_BYTE, 1))
    return math.prod(entry.dimensions) * size // weights
