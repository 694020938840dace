"""Generated code has one type of integer. This gives a result the value that its own type would."""

import numpy as np

from surgery.core.graph import DType, Node
from surgery.core.graph.ops import ARITHMETIC, CASTS, PRODUCTS
from surgery.emit.lowering.values import Value, binary, unary

# Their results can leave the range of the type.
OVERFLOWING = (ARITHMETIC | CASTS | PRODUCTS) | {
    *("Abs", "CumSum", "Neg", "Pow", "Sum", "Scatter", "ScatterElements", "ScatterND"),
    *("ReduceL1", "ReduceL2", "ReduceProd", "ReduceSum", "ReduceSumSquare"),
}
# onnxruntime does not wrap these, and ONNX leaves it open.
UNDEFINED_OVERFLOW = ("Pow", "Reduce")


def in_own_type(x: Value, node: Node, integer_bits: int) -> Value:
    """Types of 8 and 16 bits wrap. Wider ones wrap where the language can, or report an error."""
    dtype = node.outputs[0].dtype
    if node.op not in OVERFLOWING or dtype is None or dtype.kind not in "iu":
        return x
    source = node.inputs[0].dtype
    if node.op in CASTS and source is not None and np.can_cast(source, dtype):
        return x
    if dtype.itemsize < 4:
        return wrapped(x, dtype)
    if 8 * dtype.itemsize < integer_bits and not node.op.startswith(UNDEFINED_OVERFLOW):
        return unary(f"wrap_{dtype}", x, "int")
    if dtype.kind == "u":
        x = unary("as_unsigned", x, "int")
    return unary("as_32_bits", x, "int") if 8 * dtype.itemsize < integer_bits else x


def wrapped(x: Value, dtype: DType) -> Value:
    """For a type of 8 or 16 bits."""
    lowest, span = int(np.iinfo(dtype).min), 256**dtype.itemsize
    x = binary("remainder", x, span)
    return binary("remainder", x - lowest, span) + lowest if lowest else x
