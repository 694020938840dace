"""onnxruntime's own quantised ops, as the float op between ONNX's DequantizeLinear and its inverse.

Each quantised operand is three inputs in a row: the levels, their step and their zero point.
"""

from typing import Any

import numpy as np

from surgery.core.graph import Array, Node, Tensor
from surgery.rewrite import Builder, Declined
from surgery.rewrite.blocks import reshape_like
from surgery.rewrite.known import dtype_of, from_front, rank_of, shape_of, value_of
from surgery.transforms.lower.decompositions.table import decomposition

SOFTMAX_BY_AXIS_SINCE = 13
ROUNDS_ITS_INPUT = 4  # the accuracy_level at which MatMulNBits computes in int8


def _vendor(*ops: str) -> list[str]:
    return [f"com.microsoft.{op}" for op in ops]


@decomposition(*_vendor("DequantizeLinear", "QuantizeLinear"))
def standard_twin(node: Node, b: Builder) -> Tensor:
    """onnxruntime had these for 16 and 4 bits before ONNX did."""
    return b.op(node.op, *node.inputs, **node.attrs)


@decomposition(*_vendor("QLinearAdd", "QLinearMul"))
def fused_arithmetic(node: Node, b: Builder) -> Tensor:
    result = b.op(_float_op(node), floats_at(node, b, 0), floats_at(node, b, 3))
    return levels_at(node, b, 6, result)


@decomposition(*_vendor("QLinearLeakyRelu", "QLinearSigmoid"))
def fused_activation(node: Node, b: Builder) -> Tensor:
    return levels_at(node, b, 3, b.op(_float_op(node), floats_at(node, b, 0), **node.attrs))


@decomposition(*_vendor("QLinearAveragePool", "QLinearGlobalAveragePool"))
def fused_pool(node: Node, b: Builder) -> Tensor:
    if node.attrs.get("channels_last"):
        raise Declined("its channels come last", "quantise the model as it was exported")
    unstated = ("channels_last", *(name for name, value in node.attrs.items() if value == 0))
    attrs = {name: value for name, value in node.attrs.items() if name not in unstated}
    if attrs.get("ceil_mode") and attrs.get("count_include_pad"):
        attrs = _with_overhang_as_padding(attrs, node.inputs[0])
    return levels_at(node, b, 3, b.op(_float_op(node), floats_at(node, b, 0), **attrs))


def _with_overhang_as_padding(attrs: dict[str, Any], x: Tensor) -> dict[str, Any]:
    """The quantised pool counts what a window holds beyond the padding. AveragePool does not."""
    if attrs.get("auto_pad") in ("SAME_UPPER", "SAME_LOWER"):
        return attrs
    kernel, rank = attrs["kernel_shape"], len(attrs["kernel_shape"])
    pads, strides = list(attrs.get("pads", [0, 0] * rank)), attrs.get("strides", [1] * rank)
    for axis, size in enumerate(x.shape[2:] if x.shape else [None] * rank):
        room = kernel[axis] - pads[axis] - pads[rank + axis]
        pads[rank + axis] += (room - size if isinstance(size, int) else -1) % strides[axis]
        if pads[rank + axis] >= kernel[axis]:
            raise Declined("its last window may hold only padding", "start from the float model")
    kept = {name: value for name, value in attrs.items() if name not in ("auto_pad", "ceil_mode")}
    return kept | {"pads": pads}


@decomposition(*_vendor("QLinearSoftmax"))
def fused_softmax(node: Node, b: Builder) -> Tensor:
    """Its attribute `opset` says whether the axes after `axis` count too."""
    x = floats_at(node, b, 0)
    is_by_axis = node.attrs.get("opset", 1) >= SOFTMAX_BY_AXIS_SINCE
    axis = from_front(node.attrs.get("axis", -1), x)
    if axis == rank_of(x) - 1 or is_by_axis == (b.program.opset >= SOFTMAX_BY_AXIS_SINCE):
        return levels_at(node, b, 3, b.op("Softmax", x, axis=axis))
    if is_by_axis:
        raise Declined("it is of a later opset than its model", "run set_opset first")
    rows = b.op("Softmax", b.op("Flatten", x, axis=axis), axis=1)
    return levels_at(node, b, 3, reshape_like(b, rows, x))


@decomposition(*_vendor("QLinearConcat"))
def fused_concat(node: Node, b: Builder) -> Tensor:
    parts = [floats_at(node, b, index) for index in range(2, len(node.inputs), 3)]
    return levels_at(node, b, 0, b.concat(parts, node.attrs["axis"]))


@decomposition(*_vendor("QLinearWhere"))
def fused_choice(node: Node, b: Builder) -> Tensor:
    chosen = b.op("Where", node.inputs[0], floats_at(node, b, 1), floats_at(node, b, 4))
    return levels_at(node, b, 7, chosen)


@decomposition(*_vendor("QGemm"))
def fused_dense(node: Node, b: Builder) -> Tensor:
    """The bias is added before `alpha` scales the sum.

    With no zero point the result stays float, but is still counted in its step, if it has one.
    """
    step, zero = node.input(7), node.input(8)
    if zero and not step:
        raise Declined("its result has a zero point and no step", "start from the float model")
    alpha = node.attrs.get("alpha", 1.0)
    weights = floats_at(node, b, 3, axis=0 if node.attrs.get("transB") else 1)
    bias = node.input(6) and bias_at(node, b, 6)
    attrs: dict[str, Any] = node.attrs | {"beta": alpha}
    result = b.op("Gemm", floats_at(node, b, 0), weights, bias, **attrs)
    if zero:
        return levels_at(node, b, 7, result)
    return b.op("Div", result, step) if step else result


@decomposition(*_vendor("DynamicQuantizeMatMul"))
def fused_dynamic_product(node: Node, b: Builder) -> Tensor:
    levels, step, zero = b.node("DynamicQuantizeLinear", node.inputs[0], outputs=3).outputs
    sums = b.node("MatMulInteger", levels, node.inputs[1], zero, node.input(3))
    return _rescaled(b, sums, step, node.inputs[2], node.input(4))


@decomposition(*_vendor("MatMulIntegerToFloat"))
def fused_integer_product(node: Node, b: Builder) -> Tensor:
    sums = b.node("MatMulInteger", *node.inputs[:2], node.input(4), node.input(5))
    return _rescaled(b, sums, node.inputs[2], node.inputs[3], node.input(6))


def _rescaled(b: Builder, sums: Node, step: Tensor, other: Tensor, bias: Tensor | None) -> Tensor:
    """onnxruntime scales the bias too, by any step that is not one for each of the columns."""
    product = b.op("Mul", b.cast(sums.outputs[0], dtype_of(step)), b.op("Mul", step, other))
    if not bias:
        return product
    varying = [each for each in (step, other) if each.size != 1]
    if len(varying) > 1 or not all(_is_by_column(each, sums.inputs[1]) for each in varying):
        raise Declined(
            "onnxruntime multiplies its bias by its steps, which are not one for each column",
            "start from the model as it was before onnxruntime optimised it",
        )
    return b.op("Add", product, bias)


def _is_by_column(step: Tensor, weights: Tensor) -> bool:
    *stack, _, columns = (1, *shape_of(weights)) if weights.rank == 1 else shape_of(weights)
    return step.shape == (*stack, 1, columns) or (not stack and step.shape == (columns,))


@decomposition(*_vendor("MatMulNBits"))
def packed_product(node: Node, b: Builder) -> Tensor:
    """Each column's weights come in blocks that share a step, packed from the lowest bits up."""
    bits, columns = node.attrs.get("bits", 4), node.attrs["N"]
    if node.attrs.get("accuracy_level") == ROUNDS_ITS_INPUT or node.input(4) or 8 % bits:
        raise Declined("it rounds its input or reorders its weights", "start from the float model")
    steps = value_of(node.inputs[2]).reshape(columns, -1, 1)
    levels = _unpacked(value_of(node.inputs[1]), bits).reshape(*steps.shape[:2], -1)
    zeros = np.full(steps.shape, 2 ** (bits - 1))
    if stated := node.input(3):
        rows = value_of(stated).reshape(columns, -1)
        zeros = (_unpacked(rows, bits) if rows.dtype == np.uint8 else rows)[
            :, : zeros.shape[1], None
        ]
    weights = ((levels - zeros) * steps).reshape(columns, -1)[:, : node.attrs["K"]]
    product = b.op("MatMul", node.inputs[0], b.constant(weights.T, steps.dtype))
    return b.op("Add", product, node.inputs[5]) if node.input(5) else product


def _unpacked(packed: Array, bits: int) -> Array:
    fields = packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & 2**bits - 1
    return fields.reshape(*packed.shape[:-1], -1).astype(np.int16)


def floats_at(node: Node, b: Builder, index: int, axis: int = 0) -> Tensor:
    """The operand that starts at this input. `axis` is the one along which its steps may differ."""
    levels, step, zero = node.inputs[index], node.inputs[index + 1], node.input(index + 2)
    parts = [step, zero] if zero else [step]
    is_per_axis = any(part.size not in (1, None) for part in parts)
    if is_per_axis and any(part.shape != (step.size,) for part in parts):
        parts = [b.constant(values) for values in _as_equal_vectors(parts)]
    return b.op("DequantizeLinear", levels, *parts, **_along(parts[0], axis))


def _as_equal_vectors(parts: list[Tensor]) -> list[Array]:
    """A fused op broadcasts its steps and zero points, which DequantizeLinear does not."""
    arrays = np.broadcast_arrays(*map(value_of, parts))
    if arrays[0].squeeze().ndim > 1:
        raise Declined("its steps differ along several axes", "start from the float model")
    return [array.flatten() for array in arrays]


def bias_at(node: Node, b: Builder, index: int) -> Tensor:
    """It counts in the product of the input's step and the weights'."""
    levels, step = node.inputs[index], value_of(node.inputs[1]) * value_of(node.inputs[4])
    if step.size > 1 and (levels.shape or ())[-1:] != step.shape:
        levels = b.constant(value_of(levels) + np.zeros(step.shape, np.int32))
    steps = b.constant(step.reshape(()) if step.size == 1 else step)
    return b.op("DequantizeLinear", levels, steps, **_along(steps, rank_of(levels) - 1))


def levels_at(node: Node, b: Builder, index: int, x: Tensor) -> Tensor:
    """`x`, rounded by the step at this input. With no zero point its type is the operands'."""
    zero = node.input(index + 1) or b.constant(0, dtype_of(node.inputs[0]))
    return b.op("QuantizeLinear", x, node.inputs[index], zero)


def _along(step: Tensor | None, axis: int) -> dict[str, Any]:
    return {} if step is None or step.size == 1 else {"axis": axis}


def _float_op(node: Node) -> str:
    return node.op.removeprefix("QLinear")
