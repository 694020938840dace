"""Turns random nodes into look-ups in a pool of numbers, so that two models can share draws."""

import zlib

import numpy as np
from onnx import TensorProto

from surgery.core.graph import Array, Node, Tensor, Variable
from surgery.core.graph.ops import DRAWS, NORMAL_DRAWS
from surgery.core.graph.randomness import draw_key, is_random
from surgery.core.graph.weights import numpy_dtype
from surgery.core.program import Program
from surgery.rewrite import Builder, rewrite_nodes

POOL_SIZE = 8191  # prime, so that a larger draw does not repeat row by row


def draw_keys(program: Program) -> dict[str, bool]:
    """Each draw's key, and whether its numbers are normal rather than uniform."""
    return {draw_key(n): n.op in NORMAL_DRAWS for n in program.nodes() if is_random(n)}


def make_pool(key: str, normal: bool, seed: int = 0) -> Array:
    rng = np.random.default_rng([zlib.crc32(key.encode()), seed])
    draw = rng.standard_normal if normal else rng.random
    return draw(POOL_SIZE, np.float32)


def share_draws(program: Program) -> None:
    """Give the program one more input per draw key, and no random node."""
    pools = {key: Variable(key, np.dtype(np.float32), (f"?{key}",)) for key in draw_keys(program)}
    program.graph.inputs += pools.values()
    if pools and program.opset < 11:
        program.opsets.setdefault("com.microsoft", 1)

    def rewrite(node: Node, b: Builder) -> list[Tensor] | None:
        return _look_up(node, pools[draw_key(node)], b) if is_random(node) else None

    rewrite_nodes(program, {*DRAWS, "Dropout"}, rewrite)


def _look_up(node: Node, pool: Tensor, b: Builder) -> list[Tensor]:
    attrs, dtype = node.attrs, node.outputs[0].dtype or np.dtype(np.float32)
    if node.op == "Multinomial":
        return [
            b.cast(_categorical(node, pool, b), numpy_dtype(attrs.get("dtype", TensorProto.INT32)))
        ]
    shape = b.op("Shape", node.inputs[0]) if node.inputs else b.constant(attrs["shape"], np.int64)
    draws = _take(pool, shape, b)
    if node.op == "Bernoulli":
        return [b.cast(b.op("Less", draws, b.cast(node.inputs[0], np.float32)), dtype)]
    if node.op == "Dropout":
        return _dropout(node, draws, b)
    if node.op in NORMAL_DRAWS:
        offset, scale = attrs.get("mean", 0.0), attrs.get("scale", 1.0)
    else:
        offset, scale = attrs.get("low", 0.0), attrs.get("high", 1.0) - attrs.get("low", 0.0)
    return [b.cast(b.op("Add", b.op("Mul", draws, scale), offset), dtype)]


def _categorical(node: Node, pool: Tensor, b: Builder) -> Tensor:
    """The number of classes whose cumulative probability a uniform draw has passed."""
    probabilities = b.op("Softmax", b.cast(node.inputs[0], np.float32), axis=1)
    dims = b.op("Shape", probabilities)
    classes = b.cast(_count_to(b.op("Gather", dims, 1), b), np.float32)
    triangle = b.op("Less", b.unsqueeze(classes, [1]), b.op("Add", classes, 1))
    cumulative = b.op("MatMul", probabilities, b.cast(triangle, np.float32))
    samples = b.constant([node.attrs.get("sample_size", 1), 1], np.int64)
    draws = _take(pool, b.concat([b.slice(dims, 0, 0, 1), samples], 0), b)
    passed = b.op("Less", b.unsqueeze(b.slice(cumulative, 1, 0, -1), [1]), draws)
    return b.reduce("ReduceSum", b.cast(passed, np.float32), [2], keepdims=False)


def _dropout(node: Node, draws: Tensor, b: Builder) -> list[Tensor]:
    data = node.inputs[0]
    ratio = b.cast(node.input(1) or b.constant(0.5), np.float32)
    ratio = b.op("Mul", ratio, b.cast(node.inputs[2], np.float32))
    mask = b.op("Not", b.op("Less", draws, ratio))
    gain = b.op("Div", b.cast(mask, np.float32), b.op("Sub", 1, ratio))
    return [b.op("Mul", data, b.cast(gain, data.dtype or np.float32)), mask]


def _take(pool: Tensor, shape: Tensor, b: Builder) -> Tensor:
    """The pool's first numbers in this shape, starting over where it runs out."""
    padded = b.concat([shape, b.constant([1], np.int64)], 0)
    places = _count_to(b.reduce("ReduceProd", padded, [0], keepdims=False), b)
    size = b.op("Size", pool)
    wrapped = b.op("Sub", places, b.op("Mul", b.op("Div", places, size), size))
    return b.op("Reshape", b.op("Gather", pool, wrapped), shape)


def _count_to(limit: Tensor, b: Builder) -> Tensor:
    # onnxruntime has a Range of its own for the opsets before ONNX's.
    domain = "com.microsoft" if b.program.opset < 11 else ""
    places = b.op("Range", np.array(0, np.int64), limit, np.array(1, np.int64), domain=domain)
    places.dtype = np.dtype(np.int64)
    return places
