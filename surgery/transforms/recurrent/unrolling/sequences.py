"""ONNX sequences, which are how PyTorch exports a scripted loop's list, as plain tensors."""

from itertools import accumulate, pairwise

import numpy as np

from surgery.core.graph import Node, Tensor, Variable
from surgery.core.program import Program
from surgery.rewrite import Builder, rewrite_nodes
from surgery.transforms.recurrent.unrolling.stacking import pick, stack

READING_OPS = frozenset({"ConcatFromSequence", "SequenceAt", "SequenceLength"})
EDITING_OPS = frozenset({"Identity", "SequenceErase", "SequenceInsert"})


class Sequences:
    """Answers a node that reads a sequence by following how that sequence was made."""

    def __init__(self, b: Builder) -> None:
        self._b = b
        self._items: dict[Tensor, list[Tensor] | None] = {}

    def read(self, node: Node) -> Tensor | None:
        items = self._contents(node.inputs[0])
        if items is None:
            return None
        if node.op == "SequenceLength":
            return self._b.constant(len(items), np.int64)
        if node.op == "SequenceAt":
            index = node.operand(1, "position")
            in_range = isinstance(index, int) and -len(items) <= index < len(items)
            return items[index] if in_range else None
        if not items:
            return None
        if node.attrs.get("new_axis"):
            return stack(items, node.attrs["axis"], self._b)
        return self._b.concat(items, node.attrs["axis"])

    def _contents(self, sequence: Tensor) -> list[Tensor] | None:
        edits, start = [], sequence
        while start not in self._items and start.producer and start.producer.op in EDITING_OPS:
            edits.append(start.producer)
            start = start.producer.inputs[0]
        if start not in self._items:
            self._items[start] = self._created(start.producer) if start.producer else None
        items = self._items[start]
        if items is None or not edits:
            return items
        items = list(items)
        for edit in reversed(edits):
            inserts = edit.op == "SequenceInsert"
            index, at_the_end = (2, len(items)) if inserts else (1, -1)
            position = edit.operand(index, "position", at_the_end)
            if not isinstance(position, int):
                return None
            if inserts:
                items.insert(position, edit.inputs[1])
            elif edit.op == "SequenceErase":
                del items[position : position + 1 or None]
        self._items[sequence] = items
        return items

    def _created(self, node: Node) -> list[Tensor] | None:
        if node.op in ("SequenceConstruct", "SequenceEmpty"):
            return list(node.inputs)
        shape = node.inputs[0].shape if node.op == "SplitToSequence" else None
        if shape is None:
            return None
        x, axis, sizes = node.inputs[0], node.attrs.get("axis", 0), node.operand(1, "split", 1)
        length = shape[axis]
        if isinstance(length, str) or not sizes:
            return None
        if node.input(1) is None and not node.attrs.get("keepdims", 1):
            return [pick(x, axis, index, self._b) for index in range(length)]
        evenly = isinstance(sizes, int)
        edges = [*range(0, length, sizes), length] if evenly else [0, *accumulate(sizes)]
        return [self._b.slice(x, axis, start, end) for start, end in pairwise(edges)]


def lists_to_scan_outputs(program: Program) -> None:
    """A list that a Loop appends to, and that is then stacked, becomes an output of that Loop.

    That gives the result a shape, and a time axis that can be followed.
    """

    def rewrite(node: Node, b: Builder) -> Tensor | None:
        loop = node.inputs[0].producer
        if loop is None or loop.op != "Loop":
            return None
        body, index = loop.attrs["body"], loop.outputs.index(node.inputs[0])
        start, append = loop.inputs[2 + index].producer, body.outputs[1 + index].producer
        if not (start and start.op == "SequenceEmpty" and append and append.op == "SequenceInsert"):
            return None
        item = append.inputs[1]
        if append.inputs[0] is not body.inputs[2 + index] or append.input(2) or item.shape is None:
            return None
        new_axis = node.attrs.get("new_axis", 0)
        rank = len(item.shape) + 1 if new_axis else len(item.shape)
        axis = node.attrs["axis"] % rank
        if not new_axis and item.shape[axis] != 1:
            return None
        body.outputs.append(item)
        loop.outputs.append(Variable(program.tensor_names.fresh(loop.name)))
        program.inference.visit(loop)
        steps = loop.outputs[-1] if new_axis else b.squeeze(loop.outputs[-1], [axis + 1])
        rest = range(1, rank)
        return b.transpose(steps, [*rest[:axis], 0, *rest[axis:]])

    rewrite_nodes(program, {"ConcatFromSequence"}, rewrite)
    program.tidy()
