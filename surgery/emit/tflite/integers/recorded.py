"""Carries the ranges of an ONNX file that is int8 already over to its `.tflite`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surgery.core.graph import Array
from surgery.emit.tflite.integers.probing import activations, run_calls
from surgery.tflite.flatbuffer import Flatbuffer

SAME_VALUES = 1e-4


class Recorded(NamedTuple):
    """onnx2tf renames, transposes and pads tensors, so one is known again by its values."""

    low: float
    high: float
    fingerprint: Array


def fingerprint(value: Array) -> Array:
    sizes = np.abs(value.astype(float))
    return np.array([sizes.sum(), np.square(sizes).sum(), sizes.max(initial=0)])


def match_recorded(
    file: Flatbuffer, call: Sequence[Array], recorded: Sequence[Recorded]
) -> dict[int, tuple[float, float]]:
    ranges = {}
    known = np.array([each.fingerprint for each in recorded])
    for read in run_calls(file, [call]) if recorded else ():
        for index in activations(file):
            own = fingerprint(read(index))
            same = np.isclose(known, own, SAME_VALUES, 0).all(1)
            if own.any() and same.any():
                ranges[index] = recorded[same.argmax()][:2]
    return ranges
