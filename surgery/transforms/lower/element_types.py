"""Element types that an importer lacks or misreads, worked around with casts.

Unity's importers treat a cast to bool as a cast to a number. Sentis holds every integer in 32 bits,
and some of its kernels take floats alone.
"""

from functools import partial
from typing import Literal

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import transform
from surgery.core.graph import Constant, DType, Node, Tensor, Variable, is_float, redirect
from surgery.core.graph.ops import ARITHMETIC, CASTS, COMPARISONS, REARRANGEMENTS
from surgery.core.program import Program
from surgery.core.values.conditions import Assumption, within
from surgery.rewrite import Builder, Declined, NodeRewrite, Results, adapt_input
from surgery.rewrite.blocks import shift
from surgery.rewrite.known import dtype_of
from surgery.rewrite.retyping import compute_in, data_inputs

FLOAT_ONLY_OPS = (
    *("DepthToSpace", "Einsum", "Erf", "Gemm", "GridSample", "MatMul", "MaxPool", "PRelu", "Pow"),
    *("ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean", "Relu", "Resize", "Shrink"),
    *("SpaceToDepth", "TopK", "Upsample"),
)
NARROW_TYPES = ("int8", "int16", "uint8", "uint16")
RARE_INTEGERS = ("int16", "uint16", "uint32", "uint64")
ZERO_IN_FLOAT16 = 2.0**-25  # anything smaller rounds to 0
STORED_AS = {"bfloat16": np.float32} | dict.fromkeys(RARE_INTEGERS, np.int32)
RETYPABLE_OPS = (ARITHMETIC | COMPARISONS | REARRANGEMENTS).union(
    ("Abs", "ArgMax", "ArgMin", "Cast", "Clip", "Concat", "CumSum", "GatherND", "MatMul", "Max"),
    ("Min", "Neg", "Pad", "ReduceMax", "ReduceMin", "ReduceSum", "Relu", "Sum", "Where"),
)


@transform("cast_to_comparison")
class CastToComparison(NodeRewrite):
    """Replace a cast to bool by a comparison with zero."""

    ops = CASTS

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        if dtype_of(node.outputs[0]).kind != "b":
            return None
        x = node.inputs[0]
        if dtype_of(x).kind == "b":
            return x
        # Runtimes keep more digits between nodes, as importers do, but an output is rounded.
        if x.dtype == np.float16 and x.producer and x in b.program.outputs:
            magnitude = b.op("Abs", b.cast(x, np.float32))
            return b.op("Not", b.op("Less", magnitude, ZERO_IN_FLOAT16))
        if dtype_of(x) not in (np.float32, np.float64, np.int32, np.int64):
            x = b.cast(x, np.float32)
        if is_float(x.dtype) and b.program.opset < 11:  # Equal takes no floats yet
            if b.program.bounds_of(x).may_be_nan:  # which is true
                nonzero = b.op("Greater", b.op("Abs", x), 0)
                return b.op("Or", nonzero, b.op("Not", b.op("Less", x, 1)))
            return b.op("Greater", b.op("Abs", x), 0)
        return b.op("Not", b.op("Equal", x, 0))


@transform("compute_in_float")
class ComputeInFloat(NodeRewrite):
    """Run ops such as MatMul on floats, and cast their results back to integers.

    That is exact within 16,777,216 of zero. Where the graph does not show that the values stay
    there, the verdict is `conditional`. A constant that float32 would round is refused.

    Options:
        nodes: The nodes to rewrite. By default, all that have integer data.
    """

    ops = FLOAT_ONLY_OPS

    def rewrite(self, node: Node, b: Builder) -> Results | None:
        if is_float(dtype_of(node.inputs[0])):
            return None
        return compute_in(b, node, np.dtype(np.float32))


@transform("wrap_casts")
class WrapCasts(NodeRewrite):
    """Make a cast to an 8-bit or 16-bit integer wrap around by arithmetic.

    Options:
        nodes: The nodes to rewrite. By default, every such cast.
    """

    ops = CASTS

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        dtype = dtype_of(node.outputs[0])
        if dtype.name not in NARROW_TYPES:
            return None
        if b.program.opset < 10:
            raise Declined("Mod needs opset 10", "raise the opset with set_opset")
        x, lowest = b.cast(node.inputs[0], np.int32), np.iinfo(dtype).min
        wrapped = b.op("Mod", b.op("Sub", x, lowest) if lowest else x, 256**dtype.itemsize)
        return b.cast(shift(b, wrapped, lowest), dtype)


@transform("widen_constants")
class WidenConstants:
    """Store constants of rare types, such as int16 and uint32, in 32 bits, with a Cast behind.

    A tail, which no importer reads, stays as it is.
    """

    def apply(self, program: Program) -> None:
        graph = program.graph
        for old in graph.all_tensors():
            if not isinstance(old, Constant) or old.dtype.name not in STORED_AS:
                continue
            values = old.value.astype(STORED_AS[old.dtype.name])
            if values.dtype.kind == "i" and not np.array_equal(values, old.value):
                message = f'"{old.name}" holds values beyond int32'
                raise SurgeryError(message, "export the model with smaller ones")
            b = Builder(program, old.name)
            new: Tensor = b.cast(b.constant(values), old.dtype)
            redirect(old, new)
            if old in graph.outputs:
                output = graph.outputs[graph.outputs.index(old)] = Variable(old.name)
                graph.nodes.append(Node("Identity", "", {}, [new], [output]))


@transform("compute_as")
class ComputeAs(NodeRewrite):
    """Compute nodes that work on integers or booleans in another type, and cast the result back.

    Whole numbers are exact up to 16 million in float32, and up to 2 billion in int32. Where the
    graph does not show that they stay so small, the verdict is `conditional`.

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
        return compute_in(b, node, wide, {i: _before_casts(b, node.inputs[i]) for i in places})


def _before_casts(b: Builder, x: Tensor) -> Tensor:
    while x.value is None and x.producer and x.producer.op == "Cast":
        source = x.producer.inputs[0]
        old, new = dtype_of(source), dtype_of(x)
        if not _keeps_values(b, source, new):
            if source.producer or old.kind not in "iu" or new.kind not in "iu":
                break
            # Most often this only restores the type that an input was exported in.
            b.assume(source, _fitting(new))
        x = source
    return x


def _keeps_values(b: Builder, source: Tensor, dtype: DType) -> bool:
    if np.can_cast(dtype_of(source), dtype, "safe"):
        return True
    bounds = b.program.bounds_of(source)
    is_exact_cast = dtype.name in NARROW_TYPES or dtype_of(source).kind in "iu"
    return (
        is_exact_cast
        and dtype.kind in "iu"
        and bounds.whole
        and _fitting(dtype).is_certain(source, bounds)
    )


def _fitting(dtype: DType) -> Assumption:
    return within(np.iinfo(dtype).min, np.iinfo(dtype).max)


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
            builder.assume(wide, _fitting(np.dtype(np.int32)))
            builder.define(narrow, builder.cast(wide, np.int32))
            outputs[index] = narrow
            widen = partial(Builder.cast, dtype=np.int64)
            adapt_input(program.tail, takers[name], narrow.dtype, wide.shape, widen)
