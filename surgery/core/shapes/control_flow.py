"""Shapes through If, Loop, Scan and calls of local functions."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from surgery.core.graph import Dim, Graph, Node, Tensor, Variable
from surgery.core.graph.functions import Functions, instantiate
from surgery.core.shapes.rules import Dims

INT64, BOOL = np.dtype(np.int64), np.dtype(bool)
# Each level that is settled can multiply the visits of the levels inside it.
MOST_SETTLED_LOOP_DEPTH = 3


class ShapePass(Protocol):
    """What these rules need of the pass that calls them."""

    functions: Functions

    def visit_all(self, graph: Graph) -> None: ...
    def assign(self, tensor: Variable, like: Tensor, dims: Dims | None) -> None: ...
    def entries(self, tensor: Tensor | None) -> list[Dim | None] | None: ...
    def share_value(self, source: Tensor, destination: Variable) -> None: ...


def chosen_branch(node: Node) -> Graph | None:
    """The branch that an If always takes, if its condition is known."""
    condition = node.inputs[0].value
    if condition is None:
        return None
    return node.attrs["then_branch" if condition.any() else "else_branch"]


def infer_if(node: Node, inference: ShapePass) -> None:
    for body in node.bodies:
        inference.visit_all(body)
    chosen = chosen_branch(node)
    first, second = (chosen, chosen) if chosen else node.bodies
    for output, a, b in zip(node.outputs, first.outputs, second.outputs, strict=True):
        inference.assign(output, a if a.dtype is not None else b, _common(a.shape, b.shape))
        if chosen:
            inference.share_value(a, output)


def infer_loop(node: Node, inference: ShapePass) -> None:
    body: Graph = node.attrs["body"]
    counter, condition, *carried = body.inputs
    counter.dtype, condition.dtype = INT64, BOOL
    counter.shape = counter.static_shape or ()
    condition.shape = condition.static_shape or ()
    _settle_carried(node, body, node.inputs[2:], carried, body.outputs[1:], inference)
    limit, go = node.input(0), node.input(1)
    never_breaks = go is None or (_is_true(go) and _stays_true(body))
    trips = inference.entries(limit) if never_breaks else None
    length = trips[0] if trips else None
    if isinstance(length, int) and length <= 0:
        length = None
    steps = zip(node.outputs[len(carried) :], body.outputs[1 + len(carried) :], strict=False)
    for output, step in steps:
        inference.assign(output, step, None if step.shape is None else (length, *step.shape))


def infer_scan(node: Node, inference: ShapePass) -> None:
    body: Graph = node.attrs["body"]
    count = len(body.inputs) - node.attrs["num_scan_inputs"]
    axes = node.attrs.get("scan_input_axes") or [0] * len(body.inputs)
    length: Dim | None = None
    for inner, outer, axis in zip(body.inputs[count:], node.inputs[count:], axes, strict=False):
        dims = None if outer.shape is None else list(outer.shape)
        if dims:
            size = dims.pop(axis)
            length = length if isinstance(length, int) else size
        inference.assign(inner, outer, dims)
    _settle_carried(node, body, node.inputs, body.inputs[:count], body.outputs, inference)
    axes = node.attrs.get("scan_output_axes") or [0] * len(body.outputs)
    for output, step, axis in zip(node.outputs[count:], body.outputs[count:], axes, strict=False):
        stacked: list[Dim | None] | None = None if step.shape is None else list(step.shape)
        if stacked is not None:
            stacked.insert(axis % (len(stacked) + 1), length)
        inference.assign(output, step, stacked)


def infer_call(node: Node, inference: ShapePass) -> None:
    stand_ins = [Variable(tensor.name) for tensor in node.inputs]
    for stand_in, tensor in zip(stand_ins, node.inputs, strict=True):
        inference.assign(stand_in, tensor, tensor.shape)
        inference.share_value(tensor, stand_in)
    body = instantiate(node, stand_ins, inference.functions)
    inference.visit_all(body)
    for output, result in zip(node.outputs, body.outputs, strict=False):
        inference.assign(output, result, result.shape)
        inference.share_value(result, output)


def _settle_carried(
    node: Node,
    body: Graph,
    initial: Sequence[Tensor],
    carried: Sequence[Variable],
    updated: Sequence[Tensor],
    inference: ShapePass,
) -> None:
    """Start from the initial shapes, and free each dimension that an iteration changes."""
    shapes: list[Dims | None] = [tensor.shape for tensor in initial[: len(carried)]]
    if _loop_depth(body) > MOST_SETTLED_LOOP_DEPTH:
        shapes = [None] * len(shapes)
    while True:
        for inner, outer, shape in zip(carried, initial, shapes, strict=False):
            inference.assign(inner, outer, shape)
        inference.visit_all(body)
        wider = [_common(shape, new.shape) for shape, new in zip(shapes, updated, strict=False)]
        if wider == shapes:
            break
        shapes = wider
    for output, outer, shape in zip(node.outputs, initial, shapes, strict=False):
        inference.assign(output, outer, shape)


def _loop_depth(graph: Graph) -> int:
    depths = (
        _loop_depth(body) + (0 if node.op == "If" else 1)
        for node in graph.nodes
        for body in node.bodies
    )
    return max(depths, default=0)


def _common(a: Dims | None, b: Dims | None) -> Dims | None:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True))


def _is_true(tensor: Tensor) -> bool:
    return tensor.value is not None and bool(tensor.value.all())


def _stays_true(body: Graph) -> bool:
    condition = body.outputs[0]
    while condition.producer and condition.producer.op == "Identity":
        condition = condition.producer.inputs[0]
    return condition is body.inputs[1] or _is_true(condition)
