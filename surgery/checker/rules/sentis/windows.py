"""Pools and convolutions."""

from collections.abc import Iterator
from contextlib import suppress

from surgery.checker import Finding, Target, rule
from surgery.checker.remedies import GIVE_SIZES
from surgery.checker.removal import rewrite
from surgery.core.graph import Node
from surgery.core.graph.ops import CONVOLUTIONS
from surgery.core.program import Program
from surgery.rewrite import Declined, NodeRewrite
from surgery.rewrite.known import size_of
from surgery.rewrite.windows import Window
from surgery.transforms.lower.windows import DilateKernels, ExplicitPads, PlainPooling, SplitGroups
from surgery.transforms.sentis.respell import Respell

SHAPE_ERRORS = ["ValueError: (mul|value|broadcast|failed,) dims (not|must be) equal"]


@rule(
    "sentis-pool-attribute",
    errors=[*SHAPE_ERRORS, "[Uu]nsupported attribute.*(ceil_mode|count_include_pad|dilations)"],
)
def pool_attribute(program: Program, target: Target) -> Iterator[Finding]:
    """Pools ignore `ceil_mode`, `count_include_pad` and `dilations`.

    The result has other values or another size, and a later node may then fail on its shape.
    """
    for node in program.nodes("AveragePool", "MaxPool"):
        if ignored := _what_matters(node):
            fix = rewrite(PlainPooling, node, program, target)
            yield Finding(node, f"needs its {ignored}, which is ignored", fix, help=GIVE_SIZES)


def _what_matters(pool: Node) -> str:
    window = Window.of(pool)
    if window.reach != window.kernel:
        return "dilations"
    counts = pool.attrs.get("count_include_pad")
    try:
        pads = window.pads()
        if counts and any(pads):
            return "count_include_pad"
        overhangs = any(_rounds_up(window, pads, axis) for axis in range(len(window.kernel)))
    except Declined:  # the sizes are free, so some of them will need it
        overhangs = bool(pool.attrs.get("ceil_mode"))
        if counts and not overhangs:
            return "count_include_pad"
    return "ceil_mode" if overhangs else ""


def _rounds_up(window: Window, pads: list[int], axis: int) -> bool:
    pool, stride = window.node, window.strides[axis]
    if stride == 1 or not pool.attrs.get("ceil_mode"):
        return False
    filled = size_of(pool.inputs[0], axis + 2) + pads[axis]
    whole, rest = divmod(filled + pads[axis + len(window.kernel)] - window.reach[axis], stride)
    return rest > 0 and (whole + 1) * stride < filled  # no window may start in the padding


@rule("sentis-transposed-convolution", errors=SHAPE_ERRORS)
def transposed_convolution(
    program: Program, target: Target, *, grouped_and_dilated: bool = True, padded_3d: bool = True
) -> Iterator[Finding]:
    """ConvTranspose ignores `output_shape` and, before 2.3, `group` and `dilations`.

    In 2.4 its pads go wrong in three dimensions.
    """
    for node in program.nodes("ConvTranspose"):
        faults: list[tuple[str, type[NodeRewrite]]] = []
        with suppress(Declined):
            window = Window.of(node)
            if not grouped_and_dilated and node.attrs.get("group", 1) > 1:
                faults.append(("its group is ignored", SplitGroups))
            if not grouped_and_dilated and window.reach != window.kernel:
                faults.append(("its dilations are ignored", DilateKernels))
            if "output_shape" in node.attrs and _reshapes_output(window):
                faults.append(("its output_shape is ignored", ExplicitPads))
            if not padded_3d and len(window.kernel) == 3 and _skips_wrongly(window):
                faults.append(("its pads are misapplied in three dimensions", Respell))
        for fault, step in faults:
            yield Finding(node, f"goes wrong: {fault}", rewrite(step, node, program, target))


def _skips_wrongly(window: Window) -> bool:
    """It steps over a cropped slice by the input's depth in place of its width."""
    shape, depth_pads = window.node.inputs[0].shape, window.pads()[::3]
    return any(depth_pads) and not (shape and shape[2] == shape[4])


def _reshapes_output(window: Window) -> bool:
    try:
        return window.pads() != window.node.attrs.get("pads", [0, 0] * len(window.kernel))
    except Declined:
        return True


@rule("sentis-same-padding")
def same_padding(program: Program, target: Target) -> Iterator[Finding]:
    """In 2.1, `auto_pad` SAME crops the input where a kernel is smaller than its stride."""
    for node in program.nodes(*CONVOLUTIONS, "AveragePool", "MaxPool"):
        if node.attrs.get("auto_pad", "").startswith("SAME"):
            with suppress(Declined):
                window = Window.of(node)
                if any(_crops(window, axis) for axis in range(len(window.kernel))):
                    fix = rewrite(ExplicitPads, node, program, target)
                    yield Finding(node, "has a kernel smaller than its stride", fix)


def _crops(window: Window, axis: int) -> bool:
    node, stride = window.node, window.strides[axis]
    if node.op == "ConvTranspose":
        return window.reach[axis] + node.attrs.get("output_padding", [0] * 3)[axis] < stride
    size = node.inputs[0].shape[axis + 2] if node.inputs[0].shape else None
    leftover = (size % stride if isinstance(size, int) else 0) or stride
    # Half of one missing entry rounds to none.
    return leftover - window.reach[axis] > 1
