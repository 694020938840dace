"""Layers with weights for each column or channel."""

from collections.abc import Iterator

from surgery.checker import Finding, Fix
from surgery.checker.remedies import first_of
from surgery.checker.rules.barracuda.declaring import barracuda_rule
from surgery.checker.rules.barracuda.model.reading import Reading
from surgery.checker.rules.barracuda.rebuild import memory_of
from surgery.core.graph import Dim, Tensor
from surgery.core.graph.ops import PRODUCTS
from surgery.transforms.barracuda.gemms import GemmToConv, PlainGemm, SplitGemm
from surgery.transforms.lower.decompose import Decompose
from surgery.transforms.lower.matmul_to_gemm import MatmulToGemm


@barracuda_rule(
    "barracuda-gemm-width", errors=[r"Expected: \d+ == \d+", r"Attempted to divide by zero"]
)
def gemm_width(reading: Reading) -> Iterator[Finding]:
    """Barracuda 1.0 has lost track of how wide a Gemm's input is, and reorders the weights.

    It keeps one width for each tensor, and most ops, Concat and Slice among them, copy it from
    their first input. Where that differs from the weights' rows, it takes the input for a flattened
    feature map. The import fails unless the width divides the rows, and then the result is wrong.
    """
    memory = memory_of(reading.program, reading.target)
    for node in reading.nodes(*PRODUCTS):
        x, shape = node.inputs[0], node.inputs[1].static_shape or ()
        if node.inputs[1] not in reading.fixed or len(shape) != 2:
            continue
        rows, columns = shape[::-1] if node.attrs.get("transB") else shape
        tracked = reading.tracked[x]
        width, error = tracked.width, ""
        if width in (1, rows) or tracked.channels_last:
            continue
        if width > 0 and rows % width:
            error = f"Expected: {max(rows // width, 1) * width * columns} == {rows * columns}"
        elif width == 0:
            error = "Attempted to divide by zero"
        elif width > 0 and not memory.placement(x).is_contiguous:
            continue  # a flattened map, which `barracuda-element-order` judges
        split = Fix(SplitGemm((node.name,))) if x.producer and x.producer.op == "Concat" else None
        fix = first_of(split, Fix(GemmToConv((node.name,))))
        taken = f"{width} wide" if width > 0 else "of no known width"
        message = f"has weights for {rows} inputs, and Barracuda takes its input to be {taken}"
        yield Finding(node, message, fix, importer_error=error)


@barracuda_rule("barracuda-gemm-form", errors=[r"required Input 2 was not found"])
def gemm_form(reading: Reading) -> Iterator[Finding]:
    """A Gemm is more than a product by constant weights plus one constant bias per column.

    Barracuda ignores alpha and beta, and drops a bias that is computed or has another shape.
    Version 3.0 refuses a Gemm with no bias. From 2.0 on, the importer leaves a MatMul's weights to
    the garbage collector, so it fails now and then if another MatMul needs them.
    """
    for node in reading.nodes("MatMul") if reading.version >= "2.0" else ():
        x, weights = node.inputs
        if x.rank == weights.rank == 2 and weights in reading.fixed and len(weights.consumers) > 1:
            yield Finding(node, "shares its weights", MatmulToGemm((node.name,)))
    for node in reading.nodes("Gemm"):
        attrs, bias = node.attrs, node.input(2)
        columns = (node.outputs[0].shape or (0,))[-1]
        if attrs.get("alpha", 1) != 1 or (bias and attrs.get("beta", 1) != 1):
            fault = "sets alpha or beta, which Barracuda ignores"
        elif attrs.get("transA") and not reading.newest:
            fault = "sets transA, which Barracuda ignores"
        elif bias is None and reading.newest and node.inputs[1] in reading.parsed:
            fault = "has no bias"
        elif bias and not _is_harmless(bias, columns, reading):
            fault = "has a bias that is not one constant per column"
        else:
            continue
        yield Finding(node, fault, PlainGemm((node.name,)))


@barracuda_rule(
    "barracuda-norm-width", errors=[r"Number of elements in \w+Norm must match features"]
)
def norm_width(reading: Reading) -> Iterator[Finding]:
    """A normalisation's weights are cut or stretched to a width that the importer has got wrong."""
    for node in reading.nodes("BatchNormalization", "InstanceNormalization"):
        width, channels = reading.tracked[node.inputs[0]].width, node.inputs[1].size or 0
        if node.op == "InstanceNormalization":
            wrong = 0 < width != channels
        else:
            wrong = reading.legacy and 0 < width < channels
        if wrong:
            message = f"has {channels} channels, and Barracuda takes its input to have {width}"
            yield Finding(node, message, Decompose(nodes=(node.name,)))


def _is_harmless(bias: Tensor, columns: Dim, reading: Reading) -> bool:
    """The importer reads a constant vector, and drops any other bias, which suits one of zeros."""
    zeros = bias.size != 0 and bias.value is not None and not bias.value.any()
    return bias in reading.parsed and (bias.shape == (columns,) or (bias.rank != 1 and zeros))
