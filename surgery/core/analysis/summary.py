"""What a model holds and costs, as plain values."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from surgery.core.graph import Constant, Node, Tensor
from surgery.core.graph.protos import read_type
from surgery.core.program import Port, Program


@dataclass(frozen=True)
class Cost:
    nodes: int  # as in the file: Constant nodes and the nodes of subgraphs count
    weight_bytes: int
    multiply_adds: int  # of matrix products, convolutions and recurrent layers; free sizes are 1


@dataclass(frozen=True)
class Summary:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    ops: dict[str, int]
    cost: Cost
    opset: int


def summarise(program: Program) -> Summary:
    """The model file alone: state is visible, and the tail is left out."""
    graph = program.graph
    tensors = graph.all_tensors()
    ops = Counter(node.full_op for node in graph.walk())
    ops.update("Constant" for t in tensors if isinstance(t, Constant) and t.saved_node)
    return Summary(
        tuple(map(Port.of, graph.inputs)),
        tuple(map(_as_written, graph.outputs)),
        dict(ops.most_common()),
        cost_of(graph.nodes, tensors),
        program.opset,
    )


def cost_of(nodes: Iterable[Node], tensors: Iterable[Tensor]) -> Cost:
    top = list(nodes)
    every = top + [inner for node in top for body in node.bodies for inner in body.walk()]
    constants = [tensor for tensor in tensors if isinstance(tensor, Constant)]
    return Cost(
        len(every) + sum(constant.saved_node is not None for constant in constants),
        sum(constant.nbytes for constant in constants),
        sum(map(_multiply_adds, every)),
    )


def _as_written(output: Tensor) -> Port:
    dtype, dims = read_type(output.declared.type) if output.declared else (None, None)
    if dims is None:
        return Port.of(output)
    return Port(output.name, dtype, tuple("?" if dim is None else dim for dim in dims))


def _multiply_adds(node: Node) -> int:
    def count(tensor: Tensor, axes: slice = slice(None)) -> int:
        return math.prod(dim for dim in (tensor.shape or ())[axes] if isinstance(dim, int))

    if node.domain or len(node.inputs) < 2:
        return 0
    x, weights, y = node.inputs[0], node.inputs[1], node.outputs[0]
    match node.op:
        case "MatMul" | "MatMulInteger":
            return count(y) * count(x, slice(-1, None))
        case "Gemm":
            return count(y, slice(1)) * count(weights)
        case "Conv" | "ConvInteger":
            return count(y) * count(weights, slice(1, None))
        case "ConvTranspose":
            return count(x) * count(weights, slice(1, None))
        case "LSTM" | "GRU" | "RNN":
            return count(x, slice(2)) * sum(map(count, node.inputs[1:3]))
    return 0
