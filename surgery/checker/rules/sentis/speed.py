"""What makes a GPU worker wait, or fall back to the CPU."""

from collections.abc import Iterator

from surgery.checker import Finding, Fix, Target, rule
from surgery.checker.removal import decompose, tail_fix
from surgery.core.graph import Node, upstream
from surgery.core.graph.ops import CONVOLUTIONS, FILTERS, PRODUCTS, SIZE_READERS
from surgery.core.program import Program
from surgery.transforms.tail.split_tail import SplitTail

# From this input on, an op's operands are read on the CPU.
FIRST_CPU_OPERAND = (
    {"NonMaxSuppression": 2}
    | dict.fromkeys(("BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow"), 0)
    | dict.fromkeys(("MelWeightMatrix", "Range"), 0)
    | dict.fromkeys(("Clip", "CumSum", "DFT", "Expand", "OneHot", "Pad", "Reshape", "Resize"), 1)
    | dict.fromkeys(("Slice", "Split", "Squeeze", "Tile", "TopK", "Trilu", "Unsqueeze"), 1)
)
SHAPE_READERS = SIZE_READERS | {"RandomNormalLike", "RandomUniformLike"}
WEIGHTED_OPS = CONVOLUTIONS | PRODUCTS | {"LSTM"}


@rule("sentis-cpu-fallback", severity="warning")
def cpu_fallback(program: Program, target: Target) -> Iterator[Finding]:
    """A size or limit is computed from the data, so all that leads to it runs on the CPU.

    Sentis reads operands such as a Reshape's shape, a Clip's bounds and a TopK's k on the CPU, and
    moves their ancestors there too. Arithmetic on shapes is cheap, and is not reported.
    """
    stops = {node.outputs[0] for node in program.nodes(*SHAPE_READERS)}
    dragged: set[Node] = set()
    for node in program.graph.nodes:
        first = 1 if node.op.startswith("Reduce") else FIRST_CPU_OPERAND.get(node.op)
        operands = [] if first is None else node.inputs[first:]
        ancestors = upstream(operands, stops)[0] - dragged
        dragged |= ancestors
        if layers := [ancestor for ancestor in ancestors if ancestor.op in WEIGHTED_OPS]:
            cost = f"{len(ancestors)} nodes run on the CPU, {len(layers)} of them trained layers"
            message = f"has a setting that is computed from the data, so {cost}"
            fix = tail_fix(SplitTail(nodes=(node.name,)), target, optional=True)
            yield Finding(node, message, fix, help="make that setting a constant or an input")


@rule("sentis-readback", severity="warning")
def readback(program: Program, target: Target, *, lrn: bool = True) -> Iterator[Finding]:
    """A node makes the CPU wait for the GPU in the middle of the model, which stalls the frame."""
    for node in program.nodes(*FILTERS, "LRN"):
        if node.op == "LRN":
            if not lrn:
                continue
            fix = decompose(node, program, target)
            fix = fix and Fix(*fix.steps, phase=fix.phase, optional=True)
        else:
            fix = tail_fix(SplitTail(), target, optional=True)
        yield Finding(node, "reads its data back from the GPU", fix)


@rule("sentis-pixel-backend", severity="note")
def pixel_backend(program: Program, target: Target, *, volumes: bool = False) -> Iterator[Finding]:
    """The GPUPixel backend throws on LSTM, TopK and Einsum. Before 2.5, no GPU pools in 3-D."""
    for node in program.nodes("AveragePool", "Einsum", "LSTM", "MaxPool", "TopK"):
        if "Pool" not in node.op:
            yield Finding(node, "does not run on the GPUPixel backend")
        elif not volumes and len(node.attrs["kernel_shape"]) > 2:
            yield Finding(node, "is 3-D, and runs on the CPU backend alone", severity="warning")
