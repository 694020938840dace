"""New nodes, spelt as the program's opset wants, with their shapes known at once."""

import hashlib
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from surgery.core.graph import (
    Array,
    Constant,
    DType,
    Graph,
    Node,
    Tensor,
    Variable,
    redirect,
    take_over,
)
from surgery.core.graph.protos import find_schema
from surgery.core.graph.weights import onnx_dtype
from surgery.core.program import Program
from surgery.core.values.conditions import Assumption

Operand: TypeAlias = Tensor | Array | float | Sequence[int] | None
Rewrite: TypeAlias = Callable[[Node, "Builder"], Tensor | Sequence[Tensor | None] | None]

FEWEST_SHARED = 256  # elements; a smaller constant keeps the name of the node that it serves


class Builder:
    """Appends nodes to a graph, the top one by default, naming them after `prefix`."""

    def __init__(self, program: Program, prefix: str, graph: Graph | None = None) -> None:
        self.program = program
        self.prefix = prefix
        self.graph = graph or program.graph
        self._made: set[Node] = set()
        self._weights: dict[Hashable, Constant] = {}

    def _for_another_node(self, prefix: str) -> "Builder":
        """A builder that stores no weights again which this one has, as unrolled steps would."""
        other = Builder(self.program, prefix, self.graph)
        other._weights = self._weights
        return other

    def constant(self, value: Any, dtype: DType | type | None = None, name: str = "") -> Constant:
        wish = f"{self.prefix}/{name or 'constant'}"
        return Constant(self.program.tensor_names.fresh(wish), np.asarray(value, dtype))

    def node(
        self, op: str, *operands: Operand, outputs: int = 1, domain: str = "", **attrs: Any
    ) -> Node:
        """Add a node. Attributes that are None are left out, and None omits an input.

        A bare number takes the dtype of the last tensor operand; a list of numbers is int64.
        """
        tensors = [x for x in operands if isinstance(x, Variable | Constant)]
        inputs = [self._tensor(x, tensors[-1].dtype if tensors else None) for x in operands]
        while inputs and not inputs[-1].name:
            inputs.pop()
        name = self.program.node_names.fresh(f"{self.prefix}/{op}")
        results = [Variable(self.program.tensor_names.fresh(name)) for _ in range(outputs)]
        stated = {key: value for key, value in attrs.items() if value is not None}
        node = Node(op, name, stated, inputs, results, domain)
        self.graph.nodes.append(node)
        self._made.add(node)
        self.program.inference.visit(node)
        return node

    def op(self, op: str, *operands: Operand, **attrs: Any) -> Variable:
        return self.node(op, *operands, **attrs).outputs[0]

    def cast(self, x: Tensor, dtype: DType | type) -> Tensor:
        # NumPy takes None for float64.
        already = x.dtype is not None and x.dtype == dtype
        return x if already else self.op("Cast", x, to=onnx_dtype(dtype))

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=axis)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x if x.shape == tuple(shape) else self.op("Reshape", x, shape)

    def transpose(self, x: Tensor, perm: Sequence[int]) -> Tensor:
        return x if list(perm) == sorted(perm) else self.op("Transpose", x, perm=list(perm))

    def squeeze(self, x: Tensor, axes: Sequence[int]) -> Variable:
        return self._with_axes("Squeeze", x, axes)

    def unsqueeze(self, x: Tensor, axes: Sequence[int]) -> Variable:
        return self._with_axes("Unsqueeze", x, axes)

    def reduce(self, op: str, x: Tensor, axes: Sequence[int], *, keepdims: bool) -> Variable:
        return self._with_axes(op, x, axes, keepdims=int(keepdims))

    def slice(self, x: Tensor, axis: int, start: int, end: int) -> Variable:
        if self.has_attribute("Slice", "starts"):
            return self.op("Slice", x, starts=[start], ends=[end], axes=[axis])
        return self.op("Slice", x, [start], [end], [axis])

    def assume(self, tensor: Tensor, assumption: Assumption) -> None:
        """Declare that these nodes are exact only while `assumption` holds of `tensor`."""
        self.program.assume(self.prefix, tensor, assumption)

    def has_attribute(self, op: str, attribute: str) -> bool:
        """Whether this opset spells the setting as an attribute, and not as an input."""
        schema = find_schema(op, "", self.program.opset)
        return schema is not None and attribute in schema.attributes

    def replace(self, node: Node, results: Sequence[Tensor | None]) -> None:
        """Compute the node's outputs from `results`. They keep their names and their readers."""
        outputs = list(node.outputs)
        node.disconnect()
        for index, (old, new) in enumerate(zip(outputs, results, strict=False)):
            if new is not None and new is not old and old.name:
                self.define(old, new, shared=new in results[index + 1 :])

    def define(self, old: Variable, new: Tensor, *, shared: bool = False) -> None:
        """Make `old`, which has no producer, hold the value of `new`."""
        if new.producer in self._made and not shared:
            take_over(old, new)
            for index, condition in enumerate(self.program.conditions):
                if condition.tensor == new.name:
                    self.program.conditions[index] = replace(condition, tensor=old.name)
            self.program.inference.assign(old, new, new.shape)
            self.program.inference.share_value(new, old)
        else:
            redirect(old, new)
            # Dead, and removed with the rest, unless `old` is an output of its graph.
            self.graph.nodes.append(Node("Identity", "", {}, [new], [old]))

    def _with_axes(self, op: str, x: Tensor, axes: Sequence[int], **attrs: Any) -> Variable:
        if self.has_attribute(op, "axes"):
            return self.op(op, x, axes=list(axes), **attrs)
        return self.op(op, x, axes, **attrs)

    def _tensor(self, operand: Operand, dtype: DType | None) -> Tensor:
        if operand is None:
            return Variable("")
        if isinstance(operand, Variable | Constant):
            return operand
        if isinstance(operand, np.ndarray):
            return (
                self._shared(operand)
                if np.size(operand) >= FEWEST_SHARED
                else self.constant(operand)
            )
        return self.constant(operand, np.int64 if isinstance(operand, Sequence) else dtype)

    def _shared(self, value: Array) -> Constant:
        key = value.dtype, value.shape, hashlib.blake2b(value.tobytes()).digest()
        if key not in self._weights:
            self._weights[key] = self.constant(value)
        return self._weights[key]


def rewrite_nodes(program: Program, ops: Collection[str], rewrite: Rewrite) -> int:
    """Offer each such node of the model, at any depth, to `rewrite`; count those it replaced.

    `rewrite` returns the tensors that stand for the node's outputs, or None to leave the node,
    which it may have edited in place.
    """
    count = 0
    for graph in reversed(list(program.graph.graphs())):
        nodes, graph.nodes = graph.nodes, []
        first = Builder(program, "", graph)
        for node in nodes:
            if count and any(tensor.name and tensor.shape is None for tensor in node.outputs):
                program.inference.visit(node)  # it may lie behind a foreign op that has now gone
            if node.full_op in ops and node.outputs:
                builder = first._for_another_node(node.name)
                results = rewrite(node, builder)
                if results is not None:
                    builder.replace(node, results if isinstance(results, Sequence) else [results])
                    count += 1
                    continue
            graph.nodes.append(node)
    return count
