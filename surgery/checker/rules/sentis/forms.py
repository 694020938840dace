"""Rare forms of ops, and forms that are right only by luck."""

from collections.abc import Iterator

from surgery.checker import Finding, Target, rule
from surgery.checker.remedies import first_of
from surgery.checker.removal import decompose, must_go, remove_node, rewrite
from surgery.checker.rules.sentis.neighbours import is_fixed, source, vanishing_sizes
from surgery.core.graph import Node
from surgery.core.graph.ops import PRODUCTS, REDUCE_OPS, RESIZES
from surgery.core.graph.randomness import is_random
from surgery.core.program import Program
from surgery.rewrite import NodeRewrite
from surgery.transforms.lower.fixed_indices import ResizeToGathers
from surgery.transforms.lower.windows import PlainPooling
from surgery.transforms.sentis.empties import FillEmptyAxes, vanishing_axes
from surgery.transforms.sentis.respell import Respell
from surgery.transforms.sentis.spellings.indices import may_overrun
from surgery.transforms.sentis.spellings.shapes import ends_before_start

MOST_WINDOW_AXES = 3
LAST_OLD_HAMMING = 27  # the last opset in which HammingWindow has Sentis's coefficients


@rule("sentis-unhandled-form", errors=["Gemm.ShapeError", "IndexOutOfRangeException"])
def unhandled_form(
    program: Program,
    target: Target,
    *,
    empty_reductions: bool = True,
    emptied_reductions: bool = True,
    idle_reductions: bool = True,
) -> Iterator[Finding]:
    """A node uses a rare part of its op that Sentis lacks, such as a Gemm of rank 3.

    Before 2.3 a reduction fails on an axis of size 0, and in 2.1 also on one that a filter empties.
    """
    vanishing = vanishing_sizes(program)
    for node in program.graph.nodes:
        if not target.accepts(node.op):
            continue
        if _sums_over_nothing(node, empty_reductions):
            fix = rewrite(FillEmptyAxes, node, program, target)
            yield Finding(node, "runs over an empty axis", fix)
        elif _needs_entries(node, emptied_reductions) and vanishing_axes(node, vanishing):
            message = "is right only if the axis that it runs over does not turn out empty"
            yield Finding(node, message, FillEmptyAxes((node.name,)), severity="warning")
        elif node.op == "NonZero" and node.inputs[0].rank == 0:
            yield Finding(node, "is given a scalar", Respell((node.name,)))
        elif node.op == "Compress" and may_overrun(node):
            message = "is right only if its condition is no longer than its input"
            yield Finding(node, message, Respell((node.name,)), severity="warning")
        elif node.op == "Shape" and ends_before_start(node):
            yield Finding(node, "ends before it starts", Respell((node.name,)))
        elif not idle_reductions and _maps_without_reducing(node):
            yield must_go(node, "has no axes, and is taken to change nothing", program, target)
        elif form := _rare_form(node, program):
            yield must_go(node, form, program, target)


def _sums_over_nothing(node: Node, empty_reductions: bool) -> bool:
    if node.op not in FillEmptyAxes.ops or 0 not in (node.inputs[0].shape or ()):
        return False
    if 0 in (node.outputs[0].shape or ()):
        return False
    if node.op in REDUCE_OPS:
        return _needs_entries(node, empty_reductions)
    return node.op not in PRODUCTS or is_fixed(node.inputs[1])


def _needs_entries(node: Node, empty_reductions: bool) -> bool:
    """Even 2.4 does for booleans, as the least int32 is not false."""
    return node.op in REDUCE_OPS and (not empty_reductions or node.inputs[0].dtype == bool)


def _maps_without_reducing(node: Node) -> bool:
    """With `noop_with_empty_axes`, these still take the magnitude, logarithm or square."""
    maps = node.op in ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceSumSquare")
    axes = node.input(1)
    return maps and bool(node.attrs.get("noop_with_empty_axes")) and not (axes and axes.size != 0)


def _rare_form(node: Node, program: Program) -> str:
    attrs = node.attrs
    match node.op:
        case "Gemm" if any(tensor.rank not in (2, None) for tensor in node.inputs[:2]):
            return "has an operand that is not a matrix"
        case "Conv" | "ConvTranspose" if (node.inputs[1].rank or 0) > MOST_WINDOW_AXES + 2:
            return f"has more than {MOST_WINDOW_AXES} spatial axes"
        case "BatchNormalization" if node.inputs[0].rank == 1:
            return "is given a vector"
        case "Einsum" if any(0 in (tensor.shape or ()) for tensor in node.inputs):
            return "has an empty operand"
        case "RoiAlign" if attrs.get("mode") == "max" and program.bounds_of(node.inputs[0]).low < 0:
            return "takes the largest of values that may be negative, and gives at least 0"
        case "Dropout" if is_random(node) and node.operand(1, "ratio", 0.5):
            return "is in training mode"
        case "Pad" if attrs.get("mode") == "wrap" and min(node.operand(1, "pads") or [0]) < 0:
            return "crops as well as wraps"
        case "ScatterElements" | "ScatterND" if node.inputs[0].dtype == bool:
            return "adds booleans as numbers" if attrs.get("reduction") == "add" else ""
        case "BitwiseNot" if node.inputs[0].dtype and node.inputs[0].dtype.kind == "u":
            return "inverts unsigned integers, and is given 32 signed bits"
    return ""


@rule("sentis-spectrum", errors=["Layer.Signal", "permutation index out of range"])
def spectrum(program: Program, target: Target) -> Iterator[Finding]:
    """In 2.4, most STFTs and DFTs throw, and a window or mel matrix reads another node's operands.

    `fix` makes an STFT a convolution, a DFT a product, and the others constants.
    """
    windows = ("BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix")
    for node in program.nodes("DFT", "STFT", *windows):
        if node.op in windows:
            # The importer numbers the tensors as it folds them, so the first node is in luck.
            lucky = all(map(is_fixed, node.inputs)) and not _has_other_coefficients(node, program)
            fix, message = remove_node(node, program, target), "may be worked out wrongly"
            yield Finding(node, message, fix, severity="warning" if lucky else "error")
        elif fault := (_fault_of_dft if node.op == "DFT" else _fault_of_stft)(node):
            yield must_go(node, fault, program, target)


def _has_other_coefficients(window: Node, program: Program) -> bool:
    is_newer = "alpha" in window.attrs or program.opset > LAST_OLD_HAMMING
    return window.op == "HammingWindow" and is_newer


def _fault_of_dft(node: Node) -> str:
    if not node.input(2):
        return "has no `axis` input"
    if node.attrs.get("inverse") and node.attrs.get("onesided"):
        return "is a one-sided inverse"
    axis, rank = node.inputs[2].value, node.inputs[0].rank
    if axis is None:
        return ""
    if axis.item() < -2:
        return "counts its axis from the end"
    is_far_in_front = rank is not None and 0 <= axis.item() < rank - 3
    return "has several axes behind its own, and mixes them up" if is_far_in_front else ""


def _fault_of_stft(node: Node) -> str:
    """The importer prepares the weights itself unless the window or the length is computed."""
    window, length = node.input(2), node.input(3)
    if window and not is_fixed(window):
        return ""
    if not length:
        return "has no `frame_length`"
    if not is_fixed(length):
        return ""
    if node.attrs.get("onesided", 1):
        return "is one-sided"
    shape = node.inputs[0].shape or ()
    is_misread = len(shape) == 2 and isinstance(shape[1], int)
    return "has a signal of rank 2, which is taken for a complex one" if is_misread else ""


@rule("sentis-pending-read", severity="warning", errors=["Tensor data is still pending"])
def pending_read(program: Program, target: Target, *, ops: tuple[str, ...]) -> Iterator[Finding]:
    """A node reads its operand without waiting for it, and throws unless that job has finished.

    That is Compress and an Einsum of three operands. Before 2.5 it is also a 3-D pool, and a Resize
    of one of the first two axes.
    """
    for node in program.nodes(*ops):
        read = {"Compress": node.inputs[1:], "Einsum": node.inputs}.get(node.op, node.inputs[:1])
        computed = any(source(tensor) and not is_fixed(tensor) for tensor in read)
        if computed and _runs_on_main_thread(node):
            steps: list[type[NodeRewrite]] = [Respell, PlainPooling, ResizeToGathers]
            able = (step for step in steps if step().can_rewrite(program, node))
            fix = first_of(*(rewrite(step, node, program, target) for step in able))
            if node.op == "Einsum":
                fix = decompose(node, program, target)
            yield Finding(node, "reads its operand without waiting for it", fix)


def _runs_on_main_thread(node: Node) -> bool:
    before, after = node.inputs[0].shape or (), node.outputs[0].shape or ()
    if node.op in RESIZES:
        pairs = zip(before[:2], after, strict=False)
        return len(before) > 5 or any(isinstance(new, int) and old != new for old, new in pairs)
    if node.op == "Einsum":
        return len(node.inputs) > 2
    return node.op == "Compress" or len(before) > 4
