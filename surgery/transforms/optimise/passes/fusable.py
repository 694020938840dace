"""The onnxsim passes that `simplify` runs, and where each may find work.

Starting onnxsim costs more than most whole runs, so it starts only if some node passes a test
here. Each test must hold wherever its pass acts: otherwise, what became of one part of a graph
would depend on whether another part started onnxsim.

Its other passes never run. Most do what our own stages have done, and the rest do harm:
- They add ops that importers lack (attention, Gelu, the norms, LogSoftmax), or add nodes.
- fuse_pad_into_pool: zero padding is not MaxPool's padding, for negative inputs.
- eliminate_nop_monotone_argmax: a saturated Sigmoid or Softmax has ties that its input lacks.
- eliminate_common_subexpression: it merges random draws.
"""

from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import TypeAlias

import numpy as np

from surgery.core.graph import Array, Constant, Node, Tensor
from surgery.core.graph.ops import CONVOLUTIONS, REDUCE_OPS, RESHAPES
from surgery.core.graph.randomness import is_random
from surgery.core.graph.weights import LARGE_BYTES
from surgery.core.program import Program
from surgery.transforms.recurrent.analysis.repeated import without_ones

Test: TypeAlias = Callable[[Node], object]

NEUTRAL_OPERAND = {"Add": 0, "And": 1, "Div": 1, "Mul": 1, "Or": 0, "Pow": 1, "Sub": 0}
IDEMPOTENT_OPS = {"Ceil", "Floor", "Relu", "Round", "Sign"}


def has_fusable_nodes(program: Program) -> bool:
    nodes = (node for node in program.nodes() if not node.domain)
    return any(test(node) for node in nodes for test in _tests_for(node.op))


@cache
def _tests_for(op: str) -> set[Test]:
    return {test for ops, test in PASSES.values() if op in ops}


def absorbable_neighbours(conv: Node) -> list[Node]:
    """The scalings and the bias around a convolution that its weights could take in."""
    readers = conv.outputs[0].consumers
    sole_reader = readers if len(readers) == 1 else []
    found = [node for node in sole_reader if node.op == "Add" and not conv.input(2)]
    if has_scalable_weights(conv):
        found += [node for node in sole_reader if node.op in ("BatchNormalization", "Mul")]
        found += [mul for mul in _sources(conv, "Mul") if len(mul.outputs[0].consumers) == 1]
    return [node for node in found if any(isinstance(t, Constant) for t in node.inputs)]


def has_scalable_weights(conv: Node) -> bool:
    """Scaled float16 weights overflow or round, and the errors add up from layer to layer."""
    return isinstance(conv.inputs[1], Constant) and conv.inputs[1].dtype != np.float16


def _sources(node: Node, *ops: str) -> list[Node]:
    return [t.producer for t in node.inputs if t.producer and t.producer.op in ops]


def _after(*ops: str) -> Test:
    return lambda node: _sources(node, *ops)


def _repeats(node: Node) -> list[Node]:
    return _sources(node, node.op)


def _repeats_unshared(node: Node) -> list[Node]:
    return [inner for inner in _repeats(node) if len(inner.outputs[0].consumers) == 1]


def _scales_twice(mul: Node) -> bool:
    earlier = _repeats_unshared(mul)
    return any(_small_values(mul.inputs) and _small_values(inner.inputs) for inner in earlier)


def _joins_twice(concat: Node) -> bool:
    return any(inner.attrs == concat.attrs for inner in _repeats_unshared(concat))


def _reduces_twice(node: Node) -> bool:
    return any(_sources(reader, node.op) for reader in (node, *_sources(node, *RESHAPES)))


def _reduces_nothing(node: Node) -> bool:
    before, after = node.inputs[0].shape, node.outputs[0].shape
    return before is not None and without_ones(before) == without_ones(after)


def _has_neutral_operand(node: Node) -> bool:
    if node.op == "Concat":
        return any(tensor.size == 0 for tensor in node.inputs)
    operands = node.inputs[1:] if node.op in ("Div", "Pow", "Sub") else node.inputs
    return any(np.all(value == NEUTRAL_OPERAND[node.op]) for value in _small_values(operands))


def _small_values(tensors: Iterable[Tensor]) -> list[Array]:
    return [t.value for t in tensors if isinstance(t, Constant) and t.nbytes < LARGE_BYTES]


# By pass: the ops that it looks at, and a test of such a node.
PASSES: dict[str, tuple[Collection[str], Test]] = {
    "eliminate_consecutive_idempotent_ops": (IDEMPOTENT_OPS, _repeats_unshared),
    "eliminate_nop_dropout": ({"Dropout"}, lambda node: not is_random(node)),
    "eliminate_nop_pad": ({"Pad"}, lambda node: node.inputs[0].shape == node.outputs[0].shape),
    "eliminate_nop_reduce": (REDUCE_OPS, _reduces_nothing),
    "eliminate_nop_with_unit": ({*NEUTRAL_OPERAND, "Concat"}, _has_neutral_operand),
    "eliminate_optional_get_element": ({"OptionalGetElement"}, _after("Optional")),
    "eliminate_optional_has_element": ({"OptionalHasElement"}, _after("Optional")),
    "eliminate_sequence_at_construct": ({"SequenceAt"}, _after("SequenceConstruct")),
    "eliminate_sequence_length_construct": ({"SequenceLength"}, _after("SequenceConstruct")),
    "fuse_add_bias_into_conv": (CONVOLUTIONS, absorbable_neighbours),
    "fuse_bn_into_conv": (CONVOLUTIONS, absorbable_neighbours),
    "fuse_mul_into_conv": (CONVOLUTIONS, absorbable_neighbours),
    "fuse_preceding_mul_into_conv": (CONVOLUTIONS, absorbable_neighbours),
    "fuse_consecutive_concats": ({"Concat"}, _joins_twice),
    "fuse_consecutive_mul": ({"Mul"}, _scales_twice),
    "fuse_consecutive_reduce": (REDUCE_OPS, _reduces_twice),
    "fuse_consecutive_reduce_unsqueeze": ({"Unsqueeze"}, _after(*REDUCE_OPS)),
    "fuse_consecutive_reshapes": ({"Reshape"}, _repeats),
    "fuse_consecutive_slices": ({"Slice"}, _repeats),
    "fuse_consecutive_squeeze_unsqueeze": (RESHAPES, _after(*RESHAPES)),
    "fuse_consecutive_squeezes": ({"Squeeze"}, _repeats),
    "fuse_consecutive_transposes": ({"Transpose"}, _repeats),
    "fuse_pad_into_conv": ({"Conv"}, _after("Pad")),
    "fuse_reshape_family": (RESHAPES, _after(*RESHAPES)),
    "fuse_transpose_into_gemm": ({"Gemm"}, _after("Transpose")),
    "rewrite_where": ({"Where"}, _after("Not")),
}
