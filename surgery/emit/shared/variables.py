"""Names for the variables of generated code."""

import functools

import numpy as np

from surgery.emit.lowering.rules import TAIL_RULES
from surgery.emit.lowering.statements import VIEW_KERNELS, Lowered
from surgery.emit.lowering.values import COMPARING_FUNCTIONS, Function, Value
from surgery.emit.shared.naming import Scope, tensor_words, words_of

LONGEST_SPELLING = 24
# Exporters call most tensors after an op or one of these, which tells a reader nothing.
EMPTY_NAMES = ("", "gatherv2", "getitem", "if", "select", "stridedslice", "tensor", "tmp", "val")
# What a kernel or a function gives.
NOUNS = {
    "accumulate": "running total",
    "add": "total",
    "concat": "joined",
    "convolve_images": "convolved",
    "count_to": "counting",
    "divide": "quotient",
    "expand": "expanded",
    "matmul": "product",
    "multiply": "product",
    "non_max_suppression": "kept",
    "nonzero": "hits",
    "pad": "padded",
    "pool_images": "pooled",
    "shape_of": "shape",
    "sigmoid": "gate",
    "hyperbolic_tangent": "squashed",
    "slice_axis": "part",
    "subtract": "difference",
    "to_float": "as float",
    "to_int": "as int",
    "top_k": "best",
    "transpose": "transposed",
    "where": "chosen",
    "widen": "widened",
    **dict.fromkeys(("bit_and", "bit_or", "bit_xor", *COMPARING_FUNCTIONS), "mask"),
    **dict.fromkeys(("gather", "gather_elements", "gather_nd"), "picked"),
    **dict.fromkeys(("minimum", "maximum"), "limited"),
    **dict.fromkeys(VIEW_KERNELS, "reshaped"),
    **dict.fromkeys(("scatter_elements", "scatter_nd"), "updated"),
    "reduce": "reduced",
}


def name_values(lowered: Lowered, scope: Scope, known: dict[Value, str]) -> dict[Value, str]:
    """An identifier for every value of the lowered graph, beginning with those that are `known`."""
    names = dict(known)
    for suffix, ports in (("in", lowered.inputs), ("out", lowered.outputs)):
        for name, value in ports.items():
            names[value] = names.get(value) or scope.claim([*tensor_words(name), suffix])
    for value in (*lowered.temporaries, *lowered.constants):
        names[value] = scope.claim(words_for(value))
    return names


def words_for(value: Value) -> list[str]:
    own = tensor_words(value.name.rpartition("/")[2])
    own = [] if "".join(word for word in own if not word.isdigit()) in _empty_names() else own
    if value.data is not None:
        return _spelt(value, own)
    first = value.arguments[0] if value.kernel in ("unary", "binary") else None
    return own or noun_for(first.name if isinstance(first, Function) else value.kernel)


def noun_for(kernel_or_function: str) -> list[str]:
    return NOUNS.get(kernel_or_function, "result").split()


@functools.cache
def _empty_names() -> set[str]:
    return {*EMPTY_NAMES, *map(str.lower, TAIL_RULES.all())}


def _spelt(constant: Value, own: list[str]) -> list[str]:
    """A small constant is called after its numbers, so that a call shows them."""
    data = np.asarray(constant.data)
    numbers = (str(number).removesuffix(".0") for number in data.flat[:LONGEST_SPELLING])
    text = " ".join(numbers).replace("-", " minus ")
    if len(text) > LONGEST_SPELLING:
        return ["table", *own]
    return words_of(f"{constant.kind}s {text}" if data.ndim else f"{constant.kind} {text}")
