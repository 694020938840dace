"""Element types."""

from collections.abc import Iterator

import numpy as np

from surgery.checker import Finding, Fix, Phase, Target, rule
from surgery.checker.remedies import first_of, fold
from surgery.checker.removal import must_go
from surgery.core.graph import Node, Tensor, is_float
from surgery.core.graph.ops import ARITHMETIC, COMPARISONS, QUANTISERS, RESHAPES
from surgery.core.program import Program
from surgery.rewrite.retyping import data_inputs
from surgery.transforms.interface.change_dtype import ChangeDtype, TypeName
from surgery.transforms.interface.set_precision import SetPrecision
from surgery.transforms.lower.element_types import NARROW_TYPES, ComputeAs, NarrowCut, WrapCasts
from surgery.transforms.quantise.rounding.pairs import stays_int8

PORT_TYPES = ("bool", "float32", "int32")
ANY_TYPE_OPS = RESHAPES | {"Cast", "Concat", "Slice"}
# What has a kernel for a type other than float32.
OPS_BY_TYPE = {
    "int32": ANY_TYPE_OPS | ARITHMETIC | COMPARISONS | {"Max", "Min"},
    "bool": ANY_TYPE_OPS | {"Equal"},
}


@rule("port-type")
def port_type(
    program: Program, target: Target, *, allowed: tuple[str, ...] = PORT_TYPES
) -> Iterator[Finding]:
    """An input or an output has a type, such as int64, that the kernels do not take."""
    ports = {*program.graph.inputs, *program.graph.outputs}
    for side, tensors in (("inputs", program.inputs), ("outputs", program.outputs)):
        for tensor in tensors:
            if tensor not in ports or tensor.dtype is None or tensor.dtype.name in allowed:
                continue
            to: TypeName = "float32" if is_float(tensor.dtype) else "int32"
            step, effect = ChangeDtype(**{side: {tensor.name: to}}), f"{tensor.name} is {to}"
            fix = Fix(step, safety="interface", effect=effect)
            numeric = tensor.dtype.kind != "O"
            yield Finding(tensor, f"is {tensor.dtype}", fix if numeric else None)
    for tensor in program.graph.outputs:
        if tensor.name in program.internal_outputs and tensor.dtype == np.int64:
            yield Finding(tensor, "goes to the tail as int64", NarrowCut())


@rule("half-precision")
def half_precision(program: Program, target: Target) -> Iterator[Finding]:
    """The model computes in float16, and the kernels work in float32."""
    node = next((n for n in program.nodes() if any(t.dtype == np.float16 for t in n.inputs)), None)
    if node:
        ports = [t.name for t in (*program.inputs, *program.outputs) if t.dtype == np.float16]
        effect = "; ".join(f"{name} is float32" for name in ports)
        step = SetPrecision("float32", keep_interface=False)
        fix = Fix(step, safety="interface" if ports else "exact", phase=Phase.PIN, effect=effect)
        yield Finding(node, "works on float16, and the kernels need float32", fix)


@rule("quantised-form")
def quantised_form(
    program: Program, target: Target, *, keep_int8: bool = True
) -> Iterator[Finding]:
    """The model is quantised in a way that no `.tflite` of integers can be made from.

    It stays int8 if every layer reads values that have passed QuantizeLinear and DequantizeLinear,
    with 8 bits and one scale. `fix` turns any other into floats, at four times the size.
    """
    nodes = [node for node in program.graph.nodes if node.op in QUANTISERS]
    if foreign := [node for node in nodes if node.domain]:
        for node in foreign:
            yield must_go(node, "is not one of ONNX's own ops", program, target)
    elif nodes and not (keep_int8 and stays_int8(program)):
        for node in (node for node in nodes if target.accepts(node.op)):
            yield must_go(node, "cannot stay int8", program, target)


@rule("kernel-type", errors=[r"(Type|type) '?[A-Z]+\d*'? (\(\d+\) |is )?not supported"])
def kernel_type(program: Program, target: Target) -> Iterator[Finding]:
    """A node works on integers or booleans, and its kernel has no version for them."""
    for node in program.graph.nodes:
        if node.op not in ComputeAs.ops or not target.accepts(node.op):
            continue
        data = node.inputs[data_inputs(node)[0]]
        if data.dtype is None or data.dtype.kind not in "biu" or _has_kernel(node, data):
            continue
        step = ComputeAs((node.name,), "int32" if node.op in OPS_BY_TYPE["int32"] else "float32")
        folding = fold() if node.outputs[0].value is not None else None
        fix = first_of(folding, _after_wrapping(step, data, program), Fix(step, phase=Phase.FINISH))
        yield Finding(node, f"has no kernel for {data.dtype}", fix)


def _after_wrapping(step: ComputeAs, data: Tensor, program: Program) -> Fix | None:
    """A Cast that wraps around cannot be skipped until arithmetic has done that for it."""
    cast = data.producer
    if not cast or cast.op != "Cast" or str(data.dtype) not in NARROW_TYPES:
        return None
    limits = np.iinfo(str(data.dtype))
    fits = program.bounds_of(cast.inputs[0]).within(limits.min, limits.max)
    return None if fits else Fix(WrapCasts((cast.name,)), step, phase=Phase.FINISH)


def _has_kernel(node: Node, data: Tensor) -> bool:
    """onnx2tf itself narrows a Cast to int64."""
    dtype = str(data.dtype)
    if node.op == "Cast" and data.producer and data.producer.op == "Cast" and dtype == "int64":
        return is_float(data.producer.inputs[0].dtype)
    return node.op in OPS_BY_TYPE.get(dtype, ())
