"""What a model holds and costs, as plain values."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from surgery.core.graph import Constant, Dim, Node, Tensor
from surgery.core.graph.protos import read_type
from surgery.core.program import Port, Program


@dataclass(frozen=True)
class Cost:
    nodes: int  # as in the file: Constant nodes and the nodes of subgraphs count
    weight_bytes: int
    multiply_adds: int  # of products, convolutions, recurrent layers and spectra; free sizes are 1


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
        sum(map(multiply_adds, every)),
    )


def _as_written(output: Tensor) -> Port:
    dtype, dims = read_type(output.declared.type) if output.declared else (None, None)
    if dims is None:
        return Port.of(output)
    return Port(output.name, dtype, tuple("?" if dim is None else dim for dim in dims))


def multiply_adds(node: Node) -> int:
    """The node's own, without those of its subgraphs."""

    def count(tensor: Tensor, axes: slice = slice(None)) -> int:
        return math.prod(dim for dim in (tensor.shape or ())[axes] if isinstance(dim, int))

    if node.domain or not node.inputs or (len(node.inputs) < 2 and node.op != "DFT"):
        return 0
    x, y = node.inputs[0], node.outputs[0]
    weights = node.input(3 if node.op.startswith("QLinear") else 1) or x
    match node.op:
        case "MatMul" | "MatMulInteger" | "QLinearMatMul":
            return count(y) * count(x, slice(-1, None))
        case "Gemm":
            return count(y, slice(1)) * count(weights)
        case "Conv" | "ConvInteger" | "QLinearConv":
            return count(y) * count(weights, slice(1, None))
        case "ConvTranspose":
            return count(x) * count(weights, slice(1, None))
        case "LSTM" | "GRU" | "RNN":
            return count(x, slice(2)) * sum(map(count, node.inputs[1:3]))
        case "Einsum":
            return count(y) * _summed_terms(node)
        case "DFT" | "STFT":
            return _fast_fourier_work(node)
    return 0


def _fast_fourier_work(node: Node) -> int:
    """A transform of n points takes about 2 n log2(n), of which a one-sided one needs half."""
    shape, is_short_time = node.outputs[0].shape or (), node.op == "STFT"
    axis = 2 if is_short_time else _axis_of_dft(node)
    if axis is None or len(shape) < 2 or not -len(shape) <= axis < len(shape):
        return 0
    bins = shape[axis]
    is_halved = node.attrs.get("onesided", is_short_time) and not node.attrs.get("inverse")
    points = bins if isinstance(bins, int) else 1
    points = max(2 * (points - 1) if is_halved else points, 1)
    results = math.prod(dim for dim in shape[:-1] if isinstance(dim, int))
    return round(2 * results * math.log2(points))


def _axis_of_dft(node: Node) -> int | None:
    """The default is 1 before opset 20 and -2 since, which is the same axis at rank 3."""
    axis = node.input(2)
    if not axis:
        return int(node.attrs.get("axis", 1))
    return None if axis.value is None or axis.size != 1 else int(axis.value.item())


def _summed_terms(einsum: Node) -> int:
    operands, arrow, result = einsum.attrs.get("equation", "").replace(" ", "").partition("->")
    sizes: dict[str, Dim] = {}
    for term, tensor in zip(operands.split(","), einsum.inputs, strict=False):
        front, _, back = term.partition("...")
        sizes.update(zip(front, tensor.shape or (), strict=False))
        sizes.update(zip(back[::-1], (tensor.shape or ())[::-1], strict=False))
    summed = [at for at in sizes if (at not in result if arrow else operands.count(at) > 1)]
    return math.prod(size for at in summed if isinstance(size := sizes[at], int))
