"""A Loop or Scan node as one copy of its body per iteration."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Graph, Node, Tensor
from surgery.core.graph.ops import ELEMENTWISE
from surgery.core.graph.randomness import is_random
from surgery.core.program import Program
from surgery.rewrite import Builder
from surgery.transforms.recurrent.analysis.axes import shared_axes
from surgery.transforms.recurrent.analysis.lengths import known_length, unknown_length
from surgery.transforms.recurrent.analysis.recurrences import Axis
from surgery.transforms.recurrent.analysis.repeated import repeated_value
from surgery.transforms.recurrent.analysis.timeline import REPEATING_OPS
from surgery.transforms.recurrent.unrolling.stacking import pick, stack

# Adds one copy of the body that reads these tensors, and gives that copy's outputs.
RunBody: TypeAlias = Callable[[Sequence[Tensor]], list[Tensor]]


def unroll_loop(node: Node, run_body: RunBody, b: Builder) -> list[Tensor]:
    body: Graph = node.attrs["body"]
    limit, go, state = node.input(0), node.input(1), list(node.inputs[2:])
    if limit is not None and limit.value is None:
        raise unknown_length(node, b.program, limit)
    most = np.inf if limit is None or limit.value is None else limit.value.item()
    go = go or b.constant(True)
    rows: list[list[Tensor]] = []
    while len(rows) < most:
        if go.value is None:
            raise unknown_length(node, b.program, go)
        if not go.value.all():
            break
        counter = b.constant(np.full(body.inputs[0].static_shape or (), len(rows)), np.int64)
        go, *results = run_body([counter, go, *state])
        state = results[: len(state)]
        rows.append(results[len(state) :])
    scanned = body.outputs[1 + len(state) :]
    return state + [_collect(node, [r[i] for r in rows], t, 0, b) for i, t in enumerate(scanned)]


def set_trip_count(node: Node, count: int, program: Program) -> None:
    b = Builder(program, node.name)
    node.inputs[0], node.inputs[1] = b.constant(count, np.int64), b.constant(True)
    node.attrs["body"].outputs[0] = b.constant(True)


def unroll_scan(node: Node, run_body: RunBody, b: Builder) -> list[Tensor]:
    if b.program.opset >= 9:
        return _scan(node, node.inputs, known_length(node, b.program), run_body, b)
    # Opset 8's Scan has a lengths input, and a batch axis on everything else.
    batch, length, *_ = node.inputs[-1].shape or ("?", "?")
    if node.input(0) or isinstance(batch, str) or isinstance(length, str):
        raise unknown_length(node, b.program, node.input(0))
    inputs_by_row = ([pick(x, 0, row, b) for x in node.inputs[1:]] for row in range(batch))
    rows = [_scan(node, inputs, length, run_body, b) for inputs in inputs_by_row]
    return [stack(parts, 0, b) for parts in zip(*rows, strict=True)]


def _scan(
    node: Node, inputs: Sequence[Tensor], length: int, run_body: RunBody, b: Builder
) -> list[Tensor]:
    count = len(inputs) - node.attrs["num_scan_inputs"]
    state, sequences = list(inputs[:count]), inputs[count:]

    def setting(name: str, index: int) -> int:
        return node.attrs[name][index] if node.attrs.get(name) else 0

    def frame(index: int, time: int) -> Tensor:
        backwards = setting("scan_input_directions", index) or setting("directions", index)
        position = length - 1 - time if backwards else time
        return pick(sequences[index], setting("scan_input_axes", index), position, b)

    rows = []
    for time in range(length):
        results = run_body([*state, *(frame(index, time) for index in range(len(sequences)))])
        state = results[:count]
        rows.append(results[count:])
    for index, like in enumerate(node.attrs["body"].outputs[count:]):
        parts = [row[index] for row in rows]
        if setting("scan_output_directions", index):
            parts.reverse()
        state.append(_collect(node, parts, like, setting("scan_output_axes", index), b))
    return state


def _collect(node: Node, parts: Sequence[Tensor], like: Tensor, axis: int, b: Builder) -> Tensor:
    if parts:
        return stack(parts, axis, b)
    if like.static_shape is None:
        message = f"{node} never runs, and the shape of its empty result is not known"
        raise SurgeryError(message, "fix the inputs' shapes with fix_shapes")
    return b.constant(np.moveaxis(np.zeros((0, *like.static_shape), like.dtype), 0, axis))


def as_single_rows(body: Graph, arguments: Sequence[Tensor], b: Builder) -> Sequence[Tensor]:
    """The first iteration's arguments, each constant state as one row if the body broadcasts all.

    A free batch then need not be measured.
    """
    rows: dict[Tensor, Tensor] = {}
    batches: set[Axis] = set()
    for inner, outer in zip(body.inputs, arguments, strict=True):
        free = [axis for axis, dim in enumerate(outer.shape or ()) if isinstance(dim, str)]
        value = repeated_value(outer) if len(free) == 1 else None
        if value is not None:
            rows[outer] = b.constant(value, name="initial")
            batches.add(Axis(inner, free[0]))
    if not _is_broadcast(body, batches, b.program.opset):
        return arguments
    return [rows.get(tensor, tensor) for tensor in arguments]


def _is_broadcast(body: Graph, batches: set[Axis], opset: int) -> bool:
    """Whether each row meets a whole batch elementwise before its size can matter."""
    single = {axis.tensor: axis for axis in batches}
    for node in body.nodes:
        read = {single[tensor] for tensor in node.reads() if tensor in single}
        if not read:
            continue
        group = next((group for group in shared_axes(node, opset) if read.issubset(group)), None)
        if group is None or node.op in REPEATING_OPS or is_random(node):
            return False
        others = [axis for axis in group if axis.tensor in node.inputs and axis not in read]
        if all(axis.size == 1 for axis in others):
            single |= {axis.tensor: axis for axis in group if axis.tensor in node.outputs}
        elif node.op not in ELEMENTWISE:
            return False
    return single.keys().isdisjoint(body.outputs)
