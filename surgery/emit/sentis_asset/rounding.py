"""The weights as Sentis's ModelQuantizer leaves them."""

from typing import Literal, TypeAlias

import numpy as np

from surgery.core.analysis.assets import quantisable_tensors
from surgery.core.graph import Array, Constant, redirect
from surgery.core.program import Program
from surgery.rewrite.known import derived_value
from surgery.transforms.optimise.simplify import Simplify

Storage: TypeAlias = Literal["uint8", "float16"]
STEPS = 255


def as_quantised(program: Program, storage: Storage) -> Program:
    """A float model that gives the quantised asset's answers."""
    rounded = program.copy()
    if any(rounded.nodes("BatchNormalization")):  # the importer folds it into the weights first
        Simplify().apply(rounded)
    for tensor in quantisable_tensors(rounded):
        value = derived_value(tensor, rounded)
        with np.errstate(all="ignore"):
            stored = in_bytes(value.astype(np.float32)) if storage == "uint8" else in_halves(value)
        name = rounded.tensor_names.fresh(tensor.name)
        redirect(tensor, Constant(name, np.asarray(stored, value.dtype)))
    rounded.tidy()
    return rounded


def in_bytes(weights: Array) -> Array:
    """One step and one zero point serve the whole tensor, whose range is stretched to hold 0."""
    low, high = weights.min(initial=0), weights.max(initial=0)
    step = (high - low) / np.float32(STEPS)
    if not step:
        return weights
    zero = np.round(-low / step)
    return np.asarray((np.clip(np.round(weights / step) + zero, 0, STEPS) - zero) * step)


def in_halves(weights: Array) -> Array:
    largest = np.finfo(np.float16).max
    return np.clip(weights, -largest, largest).astype(np.float16)
