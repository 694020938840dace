"""Scaling, picking and encoding features."""

import math

import numpy as np

from surgery.core.graph import Array, Node, Tensor, is_float
from surgery.core.values.conditions import NOT_NAN
from surgery.rewrite import Builder, Declined
from surgery.rewrite.blocks import indicator, take
from surgery.rewrite.known import dtype_of, rank_of, sizes_of
from surgery.transforms.lower.decompositions.classical.scores import (
    NUMBER_THE_TEXT,
    UNZIP_FIRST,
    float_type,
    numbers,
)
from surgery.transforms.lower.decompositions.table import decomposition

DEFAULTS = {"int64": -1, "float32": -0.0}  # of a LabelEncoder, for a key that it lacks


@decomposition("ai.onnx.ml.Scaler")
def scale_features(node: Node, b: Builder) -> Tensor:
    x = b.cast(_features(node), float_type(node.inputs[0]))
    for op, name, neutral in (("Sub", "offset", 0), ("Mul", "scale", 1)):
        if np.any((values := numbers(node, name)) != neutral):
            x = b.op(op, x, b.constant(values, x.dtype))
    return b.cast(x, np.float32)


@decomposition("ai.onnx.ml.Normalizer")
def normalise_rows(node: Node, b: Builder) -> Tensor:
    """A row whose norm is zero stays as it is."""
    x = b.cast(_features(node), np.float32)
    last = [rank_of(x) - 1]
    match node.attrs.get("norm", "MAX"):
        case "MAX":
            b.assume(x, NOT_NAN)
            norm = b.reduce("ReduceMax", x, last, keepdims=True)
        case "L1":
            norm = b.reduce("ReduceSum", b.op("Abs", x), last, keepdims=True)
        case _:
            norm = b.op("Sqrt", b.reduce("ReduceSum", b.op("Mul", x, x), last, keepdims=True))
    is_zero = b.op("Not", b.op("Greater", b.op("Abs", norm), 0))
    return b.op("Div", x, b.op("Add", norm, b.cast(is_zero, np.float32)))


@decomposition("ai.onnx.ml.Binarizer")
def binarise(node: Node, b: Builder) -> Tensor:
    (x,) = node.inputs
    threshold = node.attrs.get("threshold", 0.0)
    return indicator(b, "Greater", b.cast(x, float_type(x)), threshold, dtype_of(x))


@decomposition("ai.onnx.ml.Imputer")
def impute(node: Node, b: Builder) -> Tensor:
    x = _features(node)
    kind = "float" if is_float(dtype_of(x)) else "int64"
    missing = node.attrs.get(f"replaced_value_{kind}", 0)
    is_missing = b.op("IsNaN", x) if math.isnan(missing) else b.op("Equal", x, missing)
    return b.op(
        "Where", is_missing, b.constant(numbers(node, f"imputed_value_{kind}s"), x.dtype), x
    )


@decomposition("ai.onnx.ml.ArrayFeatureExtractor")
def pick_features(node: Node, b: Builder) -> Tensor:
    x, indices = node.inputs
    last = rank_of(x) - 1
    if indices.value is None:
        flat = indices if indices.rank == 1 else b.op("Reshape", indices, [-1])
        picked: Tensor = b.op("Gather", x, flat, axis=last)
    else:
        picked = take(b, x, last, indices.value.ravel())
    return picked if last else b.unsqueeze(picked, [0])


@decomposition("ai.onnx.ml.FeatureVectorizer")
def join_features(node: Node, b: Builder) -> Tensor:
    widths = [sizes_of(x, 1) for x in node.inputs]
    if widths != [[width] for width in node.attrs.get("inputdimensions", ())]:
        raise Declined("its inputs are not rows of the widths that it states")
    return b.concat([b.cast(x, np.float32) for x in node.inputs], 1)


@decomposition("ai.onnx.ml.OneHotEncoder")
def encode_one_hot(node: Node, b: Builder) -> Tensor:
    if not (categories := node.attrs.get("cats_int64s")):
        raise Declined("its categories are text", NUMBER_THE_TEXT)
    return _matches(b, b.cast(node.inputs[0], np.int64), np.array(categories))


@decomposition("ai.onnx.ml.LabelEncoder")
def look_up(node: Node, b: Builder) -> Tensor:
    (x,) = node.inputs
    keys, values = _table_side(node, "keys"), _table_side(node, "values")
    if len(np.unique(keys)) != len(keys):
        raise Declined("it holds a key twice")
    stated = (node.attrs.get(f"default_{kind}") for kind in ("tensor", values.dtype.name, "float"))
    default = next(
        (each for each in stated if each is not None), DEFAULTS.get(values.dtype.name, 0)
    )
    places = b.op("Mul", _matches(b, x, keys), np.arange(1, len(keys) + 1, dtype=np.float32))
    place = b.reduce("ReduceSum", places, [rank_of(x)], keepdims=False)
    table = b.constant(np.append(np.array(default, values.dtype), values))
    return b.op("Gather", table, b.cast(place, np.int64))


def _table_side(node: Node, side: str) -> Array:
    for kind, dtype in (("int64s", np.int64), ("floats", np.float32), ("tensor", None)):
        listed = np.asarray(node.attrs.get(f"{side}_{kind}", ()), dtype)
        if listed.size and listed.dtype.kind in "if":
            return listed
    raise Declined(f"its {side} are text", NUMBER_THE_TEXT if side == "keys" else UNZIP_FIRST)


def _matches(b: Builder, x: Tensor, keys: Array) -> Tensor:
    """Along a new last axis, 1 for the key that each value equals. NaN equals NaN."""
    column = b.unsqueeze(x, [rank_of(x)])
    is_equal = b.op("Equal", column, b.constant(keys, dtype_of(x)))
    if np.isnan(keys).any():
        is_equal = b.op("Or", is_equal, b.op("And", b.op("IsNaN", column), np.isnan(keys)))
    return b.cast(is_equal, np.float32)


def _features(node: Node) -> Tensor:
    if rank_of(node.inputs[0]) not in (1, 2):
        raise Declined("its features are neither a vector nor rows")
    return node.inputs[0]
