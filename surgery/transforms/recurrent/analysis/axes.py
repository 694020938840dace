"""The axes along which an op treats each position on its own. Time has to stay on those."""

from collections.abc import Collection, Iterator, Sequence

from surgery.core.graph import Node, Tensor, ops
from surgery.transforms.recurrent.analysis.recurrences import Axis

ELEMENTWISE_IN_FIRST = frozenset({"CastLike", "DequantizeLinear", "Expand", "QuantizeLinear"})
WINDOWED = ops.CONVOLUTIONS | ops.INTEGER_CONVOLUTIONS | ops.POOLS
ROW_BY_ROW = frozenset(
    {"DepthToSpace", "GroupNormalization", "InstanceNormalization", "LRN", "Multinomial"}
    | {"SpaceToDepth"}
)
SECOND_FACTOR_INPUT = {"MatMul": 1, "MatMulInteger": 1, "QLinearMatMul": 3}


def shared_axes(node: Node, opset: int) -> list[list[Axis]]:
    """Groups of axes of the node's inputs and outputs that run together.

    An input that broadcasts is listed whatever its size. Reshape and Flatten are left out, as
    they can merge axes.
    """
    outputs = [tensor for tensor in node.outputs if tensor.name]
    if node.domain or not node.inputs or node.inputs[0].shape is None or outputs[0].shape is None:
        return []
    rank = len(outputs[0].shape)
    groups = [[Axis(t, axis) for t in outputs if t.rank == rank] for axis in range(rank)]
    for tensor, places in _places(node, rank, opset):
        for axis, place in enumerate(places):
            if place is not None:
                groups[place].append(Axis(tensor, axis))
    return [group for group in groups if group[-1].tensor not in outputs]


def _places(node: Node, rank: int, opset: int) -> Iterator[tuple[Tensor, Sequence[int | None]]]:
    """For each operand, the output axis that each of its axes becomes."""
    op, first = node.op, node.inputs[0]
    own = first.rank or 0
    if op in ops.ELEMENTWISE or op in ELEMENTWISE_IN_FIRST:
        for tensor in node.inputs if op in ops.ELEMENTWISE else [first]:
            yield tensor, range(rank - (tensor.rank or 0), rank)
    elif op == "Transpose":
        perm = list(node.attrs.get("perm") or range(rank)[::-1])
        yield first, [perm.index(axis) for axis in range(rank)]
    elif op in ("Unsqueeze", "OneHot"):
        added = node.operand(1, "axes") if op == "Unsqueeze" else [node.attrs.get("axis", -1)]
        yield first, [axis for axis in range(rank) if added and axis not in _positive(added, rank)]
    elif op == "Squeeze" or op.startswith(("Reduce", "ArgM")):
        gone = _positive(_reduced_axes(node), own)
        kept = [axis for axis in range(own) if axis not in gone]
        result_axes = list(range(own)) if own == rank else kept
        yield first, [result_axes.index(a) if a in kept else None for a in range(own)]
    elif op == "Gather":
        axis, added = node.attrs.get("axis", 0) % own, rank - own + 1
        yield first, [*range(axis), None, *range(axis + added, rank)]
        yield node.inputs[1], range(axis, axis + added)
    elif op == "Gemm":
        yield first, [None, 0] if node.attrs.get("transA") else [0, None]
        yield node.inputs[1], [1, None] if node.attrs.get("transB") else [None, 1]
        yield from ((bias, range(2 - (bias.rank or 0), 2)) for bias in node.inputs[2:])
    elif op in SECOND_FACTOR_INPUT:
        yield from _product_places(first, node.inputs[SECOND_FACTOR_INPUT[op]], rank)
    elif op == "Einsum" and "->" in node.attrs["equation"].replace(" ", ""):
        terms, result = node.attrs["equation"].replace(" ", "").split("->")
        letters = _spell_out(result, rank)
        for tensor, term in zip(node.inputs, terms.split(","), strict=True):
            own_letters = _spell_out(term, tensor.rank or 0)
            yield tensor, [letters.index(x) if x in letters else None for x in own_letters]
    elif own == rank:
        mixed = _positive(_mixed_axes(node, rank, opset), rank)
        for tensor in node.inputs if op == "Concat" else [first]:
            yield tensor, [None if axis in mixed else axis for axis in range(rank)]


def _mixed_axes(node: Node, rank: int, opset: int) -> Collection[int]:
    """For an op that keeps the rank, the axes that it works along; all, if that is not known."""
    attrs, everything = node.attrs, range(rank)
    match node.op:
        case "Concat" | "Split":
            return [attrs.get("axis", 0)]
        case op if op in ops.SOFTMAXES and opset < 13:
            return everything[attrs.get("axis", 1) :]
        case op if op in ops.SOFTMAXES | {"LpNormalization", "TopK"}:
            return [attrs.get("axis", -1)]
        case "LayerNormalization" | "RMSNormalization":
            return everything[attrs.get("axis", -1) :]
        case "BatchNormalization" if len(node.outputs) == 1:
            return [1]
        case "CumSum" if node.inputs[1].value is not None:
            return [node.inputs[1].value.item()]
        case "Pad" if node.input(3) is None and node.operand(1, "pads"):
            pads = node.operand(1, "pads")
            return [axis for axis in everything if pads[axis] or pads[axis + rank]]
        case op if op in ops.RESIZES | {"Slice", "Tile"}:
            old, new = node.inputs[0].shape or (), node.outputs[0].shape or ()
            return {axis for axis in everything if old[axis] != new[axis]} | _reversed_axes(node)
        case op if op.startswith("Global"):
            return everything[2:]
        case op if op in WINDOWED:
            weights = node.input(3 if op == "QLinearConv" else 1)
            kernel = attrs.get("kernel_shape") or ((weights and weights.shape) or ())[2:]
            strides, pads = attrs.get("strides") or [1] * rank, attrs.get("pads") or [0] * 2 * rank
            windows = zip(kernel, strides, pads, pads[rank - 2 :], strict=False)
            pointwise = [2 + i for i, window in enumerate(windows) if window == (1, 1, 0, 0)]
            return [axis for axis in everything[1:] if axis not in pointwise]
    return everything[1:] if node.op in ROW_BY_ROW else everything


def _reversed_axes(node: Node) -> set[int]:
    steps = node.operand(4, "steps") if node.op == "Slice" else None
    if not steps:
        return set()
    axes = node.operand(3, "axes") or range(len(steps))
    return {axis for axis, step in zip(axes, steps, strict=True) if step < 0}


def _reduced_axes(node: Node) -> Collection[int]:
    if node.op.startswith("Arg"):
        return [node.attrs.get("axis", 0)]
    shape = node.inputs[0].shape or ()
    if axes := node.operand(1, "axes"):
        return axes
    if node.attrs.get("noop_with_empty_axes") and node.operand(1, "axes", []) is not None:
        return []
    return [axis for axis, dim in enumerate(shape) if dim == 1 or node.op != "Squeeze"]


def _product_places(a: Tensor, b: Tensor, rank: int) -> Iterator[tuple[Tensor, list[int | None]]]:
    if a.rank is None or b.rank is None:
        return
    matrices = [factor for factor in (a, b) if factor.rank not in (0, 1)]  # a vector adds no axis
    batch = rank - len(matrices)
    if a.rank > 1:
        yield a, [*range(batch - (a.rank - 2), batch), batch, None]
    if b.rank > 1:
        yield b, [*range(batch - (b.rank - 2), batch), None, rank - 1]


def _spell_out(term: str, rank: int) -> list[str]:
    """One label per axis. Those of an ellipsis are numbered from its end."""
    before, dots, after = term.partition("...")
    count = rank - len(before) - len(after) if dots else 0
    return [*before, *map(str, range(-count, 0)), *after]


def _positive(axes: Collection[int], rank: int) -> set[int]:
    return {axis % max(rank, 1) for axis in axes}
