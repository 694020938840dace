"""The importer works out sizes and small values ahead of the run, and gets some of them wrong."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from surgery.checker import Finding, Fix, Target, rule
from surgery.checker.remedies import first_of, fold
from surgery.checker.removal import rewrite
from surgery.checker.rules.sentis.neighbours import is_fixed
from surgery.core.graph import Node, Tensor, is_float
from surgery.core.graph.ops import FILTERS, RESIZES, SIZE_READERS
from surgery.core.program import Program
from surgery.rewrite import Declined
from surgery.rewrite.resampling import Resampling
from surgery.transforms.lower.fixed_indices import ResizeToGathers
from surgery.transforms.lower.windows import ExplicitPads
from surgery.transforms.sentis.barriers import MOST_FORESEEN, HideValues
from surgery.transforms.sentis.respell import Respell
from surgery.transforms.sentis.spellings.indices import slice_fault

# The ops through which the importer follows a small tensor's entries.
FOLLOWED_OPS = {"Add", "Cast", "Concat", "Div", "Gather", "Identity", "Max", "Min", "Mul", "Neg"}
FOLLOWED_OPS |= {"Pow", "Reshape", "Slice", "Squeeze", "Sub", "Unsqueeze", "Where"}


@rule(
    "sentis-foreseen-value",
    errors=[
        "Attempted to divide by zero",
        "too large or too small for an Int32",
        "length is greater than the number of elements from dstIndex",
    ],
)
def foreseen_value(program: Program, target: Target, *, ops: tuple[str, ...]) -> Iterator[Finding]:
    """Arithmetic on sizes or small constants is done at import, and differently.

    From 2.2 a Div by a constant 0 throws. In 2.2, Max and Min of sizes give their difference,
    and a filter of constants throws. In 2.4, a Cast to an integer rounds where it should truncate.
    """
    for node in program.nodes(*ops):
        size = node.outputs[0].size
        if node.op in FILTERS:
            if all(is_fixed(tensor) for tensor in node.inputs if tensor.name):
                yield Finding(node, "filters constants, which stops the import", fold())
        elif size and size <= MOST_FORESEEN and (fault := _wrong_value(node, program)):
            folding = fold() if all(map(is_fixed, node.inputs)) else None
            yield Finding(node, fault, first_of(folding, Fix(HideValues((node.name,)))))


def _wrong_value(node: Node, program: Program) -> str:
    x, y = node.inputs[0], node.outputs[0]
    if node.op == "Cast":
        values = x.value.astype(float) if is_float(x.dtype) and x.value is not None else None
        is_whole = values is not None and np.all((values == values.round()) & (abs(values) < 2**31))
        truncates = is_float(x.dtype) and not is_float(y.dtype) and y.dtype != bool
        if truncates and not is_whole and not program.bounds_of(x).whole and _is_foreseen(x):
            return "rounds at import, where it should truncate"
    elif y.rank not in (0, 1):
        return ""
    elif node.op == "Div":
        divisor = node.inputs[1].value
        if divisor is not None and not divisor.all():
            return "divides by a constant 0, which stops the import"
    elif not all(map(is_fixed, node.inputs)) and sum(map(_is_foreseen, node.inputs)) > 1:
        return "is worked out at import, as the difference of its operands"
    return ""


def _is_foreseen(tensor: Tensor) -> bool:
    """Whether the importer may know one of its entries, from constants and fixed sizes."""
    node = tensor.producer
    if not node:
        return is_fixed(tensor)
    if node.op in SIZE_READERS:
        return any(isinstance(dim, int) for dim in node.inputs[0].shape or ())
    if node.op not in FOLLOWED_OPS or (tensor.size or math.inf) > MOST_FORESEEN:
        return False
    known = map(_is_foreseen, node.inputs)
    return any(known) if node.op == "Concat" else all(known)


@rule("sentis-foreseen-size", errors=["ValueError: broadcast dims must be equal or 1"])
def foreseen_size(program: Program, target: Target) -> Iterator[Finding]:
    """The importer expects another size than a node gives, and the nodes behind it go wrong.

    It rounds a Resize's fractional size to the nearest, and takes a ConvTranspose's `auto_pad`
    VALID for SAME.
    """
    for node in program.nodes(*RESIZES, "ConvTranspose"):
        if not node.outputs[0].consumers:
            continue
        if node.attrs.get("auto_pad") == "VALID":
            yield Finding(node, "is sized as if padded", ExplicitPads((node.name,)))
        elif node.op in RESIZES and _rounds_up(Resampling.of(node, program.opset)):
            fix = rewrite(ResizeToGathers, node, program, target)
            yield Finding(node, "has a fractional size, which is rounded up at import", fix)


def _rounds_up(resampling: Resampling) -> bool:
    with suppress(Declined):
        scalings = resampling.axes().values() if resampling.scales else ()
        return any(round(np.float32(before) * factor) > after for before, after, factor in scalings)
    return False


@rule("sentis-slice", errors=["InputError: index out of bounds"])
def slice_form(program: Program, target: Target) -> Iterator[Finding]:
    """A Slice leaves its axes out, or has bounds for which the importer expects an empty result.

    Those are a start at an input's free size and, stepping backwards, a start at 0 on a free axis
    or the largest integer as the end.
    """
    for node in program.nodes("Slice"):
        if fault := slice_fault(node, program):
            yield Finding(node, fault, rewrite(Respell, node, program, target))
