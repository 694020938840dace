"""What a rewrite needs to know of a node. Each function declines where the answer is unknown."""

from typing import Any

from surgery.core.graph import Array, Constant, DType, Node, Shape, Tensor, Variable, upstream
from surgery.core.graph.randomness import holds_random
from surgery.core.program import Program
from surgery.rewrite.evaluation import evaluate
from surgery.rewrite.node_rewrite import Declined

FIX_SHAPES = "run fix_shapes and fold_constants first"
LARGEST_DERIVED_BYTES = 64 * 1024 * 1024


def dtype_of(tensor: Tensor) -> DType:
    if tensor.dtype is None:
        raise Declined(f'the type of "{tensor.name}" is unknown')
    return tensor.dtype


def shape_of(tensor: Tensor) -> Shape:
    if tensor.shape is None:
        raise Declined(f'the rank of "{tensor.name}" is unknown', FIX_SHAPES)
    return tensor.shape


def rank_of(tensor: Tensor) -> int:
    return len(shape_of(tensor))


def size_of(tensor: Tensor, axis: int) -> int:
    size = shape_of(tensor)[axis]
    if isinstance(size, str):
        raise Declined(f'axis {axis} of "{tensor.name}" has no fixed size', FIX_SHAPES)
    return size


def sizes_of(tensor: Tensor, first: int = 0, end: int | None = None) -> list[int]:
    return [size_of(tensor, axis) for axis in range(rank_of(tensor))[first:end]]


def from_front(axis: int, tensor: Tensor) -> int:
    return axis if axis >= 0 else axis + rank_of(tensor)


def value_of(tensor: Tensor) -> Array:
    value = tensor.value
    if value is None:
        raise _computed(f'"{tensor.name}"')
    return value


def setting(node: Node, index: int, attribute: str, default: Any = None) -> Any:
    """`Node.operand`, declining one that is computed."""
    value = node.operand(index, attribute, default)
    if value is None and node.input(index):
        raise _computed(f'its input "{attribute}"')
    return value


def reduced_axes(node: Node) -> list[int]:
    x, axes = node.inputs[0], setting(node, 1, "axes")
    if not axes:
        return [] if node.attrs.get("noop_with_empty_axes") else list(range(rank_of(x)))
    return sorted(from_front(axis, x) for axis in axes)


def derived_value(tensor: Tensor, program: Program) -> Array:
    """The value of a tensor that constants and fixed shapes decide, even if too large to fold."""
    if tensor.value is not None:
        return tensor.value
    nodes = upstream([tensor])[0]
    settled = {t for node in nodes for t in node.outputs if t.value is not None}
    nodes, read = upstream([tensor], stop=settled)
    fed = any(isinstance(t, Variable) and not t.producer for t in read)
    if fed or any(node.bodies or holds_random(node) for node in nodes):
        raise _computed(f'"{tensor.name}"')
    return _derive(tensor, program, {})


def is_used(node: Node, index: int, program: Program) -> bool:
    """Whether anything reads an optional output."""
    if index >= len(node.outputs) or not node.outputs[index].name:
        return False
    output = node.outputs[index]
    return bool(output.consumers) or any(output in g.outputs for g in program.graph.graphs())


def _derive(tensor: Tensor, program: Program, found: dict[Tensor, Array | None]) -> Array:
    if tensor.producer and tensor.value is None and tensor not in found:
        node = tensor.producer
        inputs = [Constant(t.name, _derive(t, program, found)) for t in node.inputs if t.name]
        outputs = [Variable(t.name, t.dtype, t.shape) for t in node.outputs]
        twin = Node(node.op, node.name, node.attrs, inputs, outputs, node.domain)
        values = evaluate(twin, program, LARGEST_DERIVED_BYTES)
        found.update(zip(node.outputs, values or (), strict=False))
    value = found.get(tensor, tensor.value)
    if value is None:
        raise _computed(f'"{tensor.name}"')
    return value


def _computed(what: str) -> Declined:
    return Declined(
        f"{what} is computed while the model runs",
        "if it never changes, run pin_inputs, fix_shapes and fold_constants first",
    )
