"""Nodes in another element type, between casts."""

from typing import Literal

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.core.graph.weights import DType, is_float
from surgery.rewrite.builder import Builder
from surgery.rewrite.known import dtype_of
from surgery.rewrite.node_rewrite import Declined, NodeRewrite

COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
# These compute on all their inputs. The others take settings or indices after the first.
COMBINING = (*COMPARISONS, "Add", "Concat", "Div", "MatMul", "Max", "Min", "Mul", "Sub", "Sum")
RESHAPING = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
SINGLE = (
    *RESHAPING,
    *("Abs", "ArgMax", "ArgMin", "Cast", "CumSum", "Expand", "Gather", "GatherND", "Neg", "Pad"),
    *("ReduceMax", "ReduceMin", "ReduceSum", "Relu", "Slice", "Split", "Tile", "Transpose"),
)
# Where an op takes further values of its data's type.
FILLERS = {"Clip": (1, 2), "Pad": (2,), "Where": (2,)}
LARGEST_EXACT = {"float32": 2**24, "int32": 2**31 - 1}


def data_inputs(node: Node) -> list[int]:
    """The positions of the values that a node works on."""
    if node.op in COMBINING:
        return list(range(len(node.inputs)))
    first = int(node.op == "Where")
    return [index for index in (first, *FILLERS.get(node.op, ())) if node.input(index)]


@transform("compute_as")
class ComputeAs(NodeRewrite):
    """Compute nodes that work on integers or booleans in another type, and cast the result back.

    Whole numbers are exact up to 16 million in float32, and up to 2 billion in int32.

    Options:
        nodes: The nodes to rewrite. By default, all that work on another type.
        dtype: The type to compute in.
    """

    dtype: Literal["float32", "int32"] = "int32"

    ops = (*COMBINING, *SINGLE, "Clip", "Where")

    def rewrite(self, node: Node, b: Builder) -> list[Tensor] | None:
        places, wide = data_inputs(node), np.dtype(self.dtype)
        old = dtype_of(node.inputs[places[0]])
        if old == wide or is_float(old):
            return None
        if node.op == "Div" and is_float(wide):
            raise Declined("it divides whole numbers", "compute it as int32")
        inputs = [self._as(wide, x, b) if i in places else x for i, x in enumerate(node.inputs)]
        twin = b.node(node.op, *inputs, outputs=len(node.outputs), **node.attrs)
        return [b.cast(new, dtype_of(t)) for new, t in zip(twin.outputs, node.outputs, strict=True)]

    def _as(self, dtype: DType, x: Tensor, b: Builder) -> Tensor:
        if x.value is not None:
            if np.abs(x.value.astype(np.float64)).max(initial=0) > LARGEST_EXACT[self.dtype]:
                raise Declined(f'"{x.name}" holds numbers that are too large for {self.dtype}')
            return b.constant(x.value, dtype)
        while x.producer and x.producer.op == "Cast" and _keeps_values(x.producer):
            x = x.producer.inputs[0]
        return b.cast(x, dtype)


def _keeps_values(cast: Node) -> bool:
    """A cast of an input to a narrower integer only restores the type that it was exported in."""
    (source,), (result,) = cast.inputs, cast.outputs
    old, new = dtype_of(source), dtype_of(result)
    restores = not source.producer and old.kind in "iu" and new.kind in "iu"
    return restores or np.can_cast(old, new, "safe")
