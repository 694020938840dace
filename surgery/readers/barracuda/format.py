"""The bytes of a `.nn` file, as plain values.

All numbers are little-endian, and a list or a string starts with its length as an int32:

    int64 version, inputs, outputs, memories, layers, then every layer's weights in one block
"""

import math
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Array

T = TypeVar("T")

VERSION = 16  # of ML-Agents' converter. Later ones are Barracuda's own, saved from ONNX files
LONGEST_LIST = 10_000  # a policy has a few hundred layers at most
WEIGHT = np.dtype("<f4")


@dataclass(frozen=True)
class Layer:
    """Its one result has its name. What the numbers mean depends on the kind."""

    name: str
    kind: int
    activation: int
    pad: tuple[int, ...]
    stride: tuple[int, ...]
    pool: tuple[int, ...]
    axis: int
    alpha: float
    beta: float
    inputs: tuple[str, ...]
    weights: list[tuple[str, Array]] = field(default_factory=list)


@dataclass(frozen=True)
class Memory:
    shape: tuple[int, ...]
    input: str
    output: str


@dataclass(frozen=True)
class Network:
    """A shape is batch, height, width and channels. That of a scalar input is empty."""

    inputs: dict[str, tuple[int, ...]]
    outputs: tuple[str, ...]
    memories: tuple[Memory, ...]
    layers: tuple[Layer, ...]

    @property
    def holds_nan(self) -> bool:
        return any(np.isnan(values).any() for layer in self.layers for _, values in layer.weights)


def damaged(cause: str) -> SurgeryError:
    return SurgeryError(
        f"this Barracuda (.nn) file is damaged: {cause}",
        "download or copy it again, and compare its size with the source's",
    )


def read_network(data: bytes) -> Network:
    cursor = _Cursor(data)
    if (version := cursor.number("q")) != VERSION:
        raise _other_version(version)
    inputs = dict(cursor.many(lambda: (cursor.text(), cursor.numbers())))
    outputs = cursor.many(cursor.text)
    memories = cursor.many(lambda: Memory(cursor.shape(), cursor.text(), cursor.text()))
    described = cursor.many(lambda: (_layer(cursor), cursor.many(lambda: _place(cursor))))
    count = sum(place.length for _, places in described for place in places)
    block = np.frombuffer(cursor.take(count * WEIGHT.itemsize), WEIGHT)
    layers = tuple(
        replace(layer, weights=[(place.name, place.within(block)) for place in places])
        for layer, places in described
    )
    return Network(inputs, outputs, memories, layers)


def _other_version(version: int) -> SurgeryError:
    message = f"this Barracuda (.nn) file has format {version}, and only {VERSION} is read"
    if version > VERSION:
        return SurgeryError(message, "Unity saved it from an .onnx file: use that one")
    return SurgeryError(message, "use the .pb or .bytes file of the same training run")


@dataclass(frozen=True)
class _Place:
    """Where a tensor lies in the block of weights, counted in floats."""

    name: str
    shape: tuple[int, ...]
    offset: int
    length: int

    def within(self, block: Array) -> Array:
        if not 0 <= self.offset <= len(block) - self.length:
            raise damaged(f'the weights "{self.name}" lie outside it')
        return block[self.offset : self.offset + self.length].reshape(self.shape)


class _Cursor:
    def __init__(self, data: bytes) -> None:
        self._data, self._position = memoryview(data), 0

    def take(self, count: int) -> memoryview:
        start, self._position = self._position, self._position + count
        if self._position > len(self._data):
            raise damaged(f"it ends after {len(self._data):,} bytes, which is too early")
        return self._data[start : self._position]

    def number(self, code: str = "i") -> int:
        return int(struct.unpack(f"<{code}", self.take(struct.calcsize(f"<{code}")))[0])

    def real(self) -> float:
        return float(struct.unpack("<f", self.take(4))[0])

    def many(self, read_one: Callable[[], T]) -> tuple[T, ...]:
        return tuple(read_one() for _ in range(self._length()))

    def numbers(self) -> tuple[int, ...]:
        return self.many(self.number)

    def shape(self) -> tuple[int, ...]:
        if len(sizes := self.numbers()) != 4:
            raise damaged(f"the shape before byte {self._position:,} has {len(sizes)} sizes, not 4")
        return sizes

    def text(self) -> str:
        letters = bytes(self.take(self._length()))
        if not re.fullmatch(rb"[ -~]+", letters):
            raise damaged(f"what ends at byte {self._position:,} is not a name")
        return letters.decode()

    def _length(self) -> int:
        if not 0 <= (length := self.number()) <= LONGEST_LIST:
            raise damaged(f"the list at byte {self._position:,} claims {length:,} entries")
        return length


def _layer(cursor: _Cursor) -> Layer:
    name, kind, activation = cursor.text(), cursor.number(), cursor.number()
    _unused, _unused, pad, stride, pool = (cursor.numbers() for _ in range(5))
    axis, alpha, beta, _unused = cursor.number(), cursor.real(), cursor.real(), cursor.numbers()
    inputs = cursor.many(cursor.text)
    return Layer(name, kind, activation, pad, stride, pool, axis, alpha, beta, inputs)


def _place(cursor: _Cursor) -> _Place:
    name, shape, offset = cursor.text(), cursor.shape(), cursor.number("q")
    item_bytes, length = cursor.number(), cursor.number()
    if item_bytes == 2:
        message = f'the weights "{name}" are float16, which Barracuda itself misreads'
        raise SurgeryError(message, "use the .pb file that it was made from")
    if min(shape) < 1 or math.prod(shape) != length:
        raise damaged(f'the weights "{name}" have {length:,} values for the shape {list(shape)}')
    return _Place(name, shape, offset, length)
