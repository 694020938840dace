"""Other element types, for nodes and for what crosses from a model to its tail."""

from functools import partial
from typing import Literal

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor, Variable, is_float
from surgery.core.graph.ops import ARITHMETIC, COMPARISONS, REARRANGEMENTS
from surgery.core.program import Program
from surgery.rewrite import Builder, Declined, NodeRewrite, adapt_input
from surgery.rewrite.known import dtype_of
from surgery.rewrite.retyping import compute_in, data_inputs

RETYPABLE_OPS = (ARITHMETIC | COMPARISONS | REARRANGEMENTS).union(
    ("Abs", "ArgMax", "ArgMin", "Cast", "Clip", "Concat", "CumSum", "GatherND", "MatMul", "Max"),
    ("Min", "Neg", "Pad", "ReduceMax", "ReduceMin", "ReduceSum", "Relu", "Sum", "Where"),
)


@transform("compute_as")
class ComputeAs(NodeRewrite):
    """Compute nodes that work on integers or booleans in another type, and cast the result back.

    Whole numbers are exact up to 16 million in float32, and up to 2 billion in int32.

    Options:
        nodes: The nodes to rewrite. By default, all that work on another type.
        dtype: The type to compute in.
    """

    dtype: Literal["float32", "int32"] = "int32"

    ops = RETYPABLE_OPS

    def rewrite(self, node: Node, b: Builder) -> list[Tensor] | None:
        places, wide = data_inputs(node), np.dtype(self.dtype)
        old = dtype_of(node.inputs[places[0]])
        if old == wide or is_float(old):
            return None
        if node.op == "Div" and is_float(wide):
            raise Declined("it divides whole numbers", "compute it as int32")
        return compute_in(b, node, wide, {i: _before_casts(node.inputs[i]) for i in places})


def _before_casts(x: Tensor) -> Tensor:
    while x.value is None and x.producer and x.producer.op == "Cast" and _keeps_values(x.producer):
        x = x.producer.inputs[0]
    return x


def _keeps_values(cast: Node) -> bool:
    """A cast of an input to a narrower integer only restores the type that it was exported in."""
    (source,), (result,) = cast.inputs, cast.outputs
    old, new = dtype_of(source), dtype_of(result)
    restores = not source.producer and old.kind in "iu" and new.kind in "iu"
    return restores or np.can_cast(old, new, "safe")


@transform("narrow_cut")
class NarrowCut:
    """Hand the tail its int64 tensors as int32. The tail widens them again."""

    def apply(self, program: Program) -> None:
        if not program.tail:
            raise SurgeryError("the model has no tail", "run split_tail first")
        outputs, takers = program.graph.outputs, {t.name: t for t in program.tail.graph.inputs}
        for index, wide in enumerate(outputs):
            if wide.name not in program.internal_outputs or wide.dtype != np.int64:
                continue
            name, narrow = wide.name, Variable(wide.name)
            wide.name, wide.declared = program.tensor_names.fresh(f"{name}/wide"), None
            builder = Builder(program, name)
            builder.define(narrow, builder.cast(wide, np.int32))
            outputs[index] = narrow
            widen = partial(Builder.cast, dtype=np.int64)
            adapt_input(program.tail, takers[name], narrow.dtype, wide.shape, widen)
