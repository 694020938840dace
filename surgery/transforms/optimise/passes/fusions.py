"""The rewrites that most models need, done without starting onnxsim."""

from collections.abc import Hashable

from surgery.core.graph import Constant, Graph, Node, Tensor
from surgery.core.graph.conventions import is_policy_constant
from surgery.core.graph.nodes import redirect
from surgery.core.graph.randomness import is_random
from surgery.core.graph.weights import LARGE_BYTES, Array, is_float
from surgery.core.program import Program
from surgery.rewrite.builder import Builder, rewrite_nodes


def fuse_gemms(program: Program) -> int:
    """A rank-2 MatMul and the Add of its bias become a Gemm."""
    outputs = {tensor for graph in program.graph.graphs() for tensor in graph.outputs}

    def fuse(add: Node, builder: Builder) -> Tensor | None:
        for product, bias in (add.inputs, add.inputs[::-1]):
            matmul = product.producer
            if matmul is None or matmul.op != "MatMul" or matmul.domain or product in outputs:
                continue
            if product.outputs == [add] and _is_dense_layer(matmul, bias) and not add.attrs:
                return builder.op("Gemm", *matmul.inputs, bias)
        return None

    return rewrite_nodes(program, ["Add"], fuse) if program.opset >= 7 else 0


def _is_dense_layer(matmul: Node, bias: Tensor) -> bool:
    x, weights = matmul.inputs
    if not isinstance(weights, Constant) or not isinstance(bias, Constant):
        return False
    return x.rank == weights.rank == 2 and bias.shape == weights.shape[1:] and is_float(x.dtype)


def fuse_unsqueezes(program: Program) -> int:
    """Two Unsqueezes in a row, as `mask[:, None, None]` exports, become one."""

    def fuse(second: Node, builder: Builder) -> Tensor | None:
        first, rank = second.inputs[0].producer, second.outputs[0].rank
        if first is None or first.op != "Unsqueeze" or first.domain or rank is None:
            return None
        inner, outer = first.operand(1, "axes"), second.operand(1, "axes")
        if not isinstance(inner, list) or not isinstance(outer, list):
            return None
        added = {axis % rank for axis in outer}
        carried = [axis for axis in range(rank) if axis not in added]
        return builder.unsqueeze(first.inputs[0], sorted(added | {carried[a] for a in inner}))

    return rewrite_nodes(program, ["Unsqueeze"], fuse)


def merge_duplicates(graph: Graph) -> None:
    """Nodes that compute the same thing from the same tensors become one."""
    for scope in graph.graphs():
        outputs = set(scope.outputs)
        first: dict[Hashable, Node] = {}
        for node in scope.nodes:
            if node.domain or node.bodies or is_random(node):
                continue
            key = (
                node.op,
                node.attribute_key(),
                tuple(map(_identity, node.inputs)),
                tuple(bool(tensor.name) for tensor in node.outputs),
            )
            twin = first.setdefault(key, node)
            if twin is not node and outputs.isdisjoint(node.outputs):
                for old, new in zip(node.outputs, twin.outputs, strict=True):
                    redirect(old, new)


def _identity(tensor: Tensor) -> Hashable:
    """Small constants are alike by value."""
    if not isinstance(tensor, Constant) or tensor.nbytes >= LARGE_BYTES:
        return tensor if tensor.name else None
    if is_policy_constant(tensor.name) or tensor.dtype == object:
        return tensor
    value: Array = tensor.value
    return value.dtype, value.shape, value.tobytes()
