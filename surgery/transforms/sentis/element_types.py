"""Types for runtimes that hold every integer in 32 bits, and whose kernels often want floats."""

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import transform
from surgery.core.graph import Constant, Node, Tensor, Variable, is_float, redirect
from surgery.core.graph.ops import CASTS
from surgery.core.program import Program
from surgery.rewrite import Builder, Declined, NodeRewrite, Results
from surgery.rewrite.blocks import shift
from surgery.rewrite.known import dtype_of
from surgery.rewrite.retyping import compute_in

FLOAT_ONLY_OPS = (
    *("DepthToSpace", "Einsum", "Erf", "Gemm", "GridSample", "MatMul", "MaxPool", "PRelu", "Pow"),
    *("ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean", "Relu", "Resize", "Shrink"),
    *("SpaceToDepth", "TopK"),
)
NARROW_TYPES = ("int8", "int16", "uint8", "uint16")
RARE_INTEGERS = ("int16", "uint16", "uint32", "uint64")
STORED_AS = {"bfloat16": np.float32} | dict.fromkeys(RARE_INTEGERS, np.int32)


@transform("compute_in_float")
class ComputeInFloat(NodeRewrite):
    """Run ops such as MatMul on floats, and cast their results back to integers.

    That is exact while every value stays within 16,777,216 of zero. A larger constant is refused.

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
