"""Faults that come of Barracuda's holding every tensor with its channels last."""

from collections.abc import Iterator

from surgery.checker import Finding, Fix, Phase
from surgery.checker.rules.barracuda.declaring import barracuda_rule
from surgery.checker.rules.barracuda.model.reading import Reading, source_of
from surgery.checker.rules.barracuda.rebuild import broadcasts_constant, drop_if_unused, memory_of
from surgery.core.graph.ops import CONVOLUTIONS
from surgery.transforms.barracuda.operands import AlignConstants
from surgery.transforms.lower.decompose import Decompose

SKIPPED_PERMS = ([0, 2, 3, 1], [0, 3, 1, 2], [0, 2, 1], [1, 0, 2])
MISSING_KEY = r"The given key .*was not present in the dictionary"


@barracuda_rule(
    "barracuda-element-order", errors=[r"NotImplementedException", r"Cannot reshape array of size"]
)
def element_order(reading: Reading) -> Iterator[Finding]:
    """A node or an output gets its elements in another order than ONNX has them.

    Barracuda moves axis 1 of every tensor to the end. Version 1.0 then skips Transposes, Squeezes
    and Flattens, and reshapes that memory as it is. Later versions convert those ops, but drop any
    that look like a change between NCHW and NHWC. The result is usually wrong without a warning.
    """
    flattens = sorted(node.name for node in reading.sides.dropped if node.op == "Flatten")
    reshaped = Fix(Decompose(nodes=tuple(flattens)), phase=Phase.DECOMPOSE) if flattens else None
    for subject, fault in memory_of(reading.program, reading.target).faults.items():
        aligned = Fix(AlignConstants((subject.name,))) if broadcasts_constant(subject) else None
        yield Finding(subject, fault, reshaped or aligned)


@barracuda_rule(
    "barracuda-unsupported-rank", errors=[r"Only tensors of rank \d or less are supported"]
)
def unsupported_rank(reading: Reading) -> Iterator[Finding]:
    """A tensor has more axes than Barracuda holds: 4 on 1.0, and later 5 at an input, 6 inside."""
    most_inside, most_at_input = (4, 4) if reading.legacy else (6, 5)
    for tensor in reading.graph.all_tensors():
        most = most_at_input if tensor in reading.graph.inputs else most_inside
        skipped = reading.legacy and tensor.producer and tensor.producer.op == "Unsqueeze"
        if (tensor.rank or 0) > most and not skipped:
            error = f"Only tensors of rank 4 or less are supported, but got rank {tensor.rank}"
            quoted = error if reading.legacy else ""
            message = f"has rank {tensor.rank}, and the limit is {most}"
            yield Finding(tensor.producer or tensor, message, importer_error=quoted)


@barracuda_rule(
    "barracuda-unsupported-transpose", errors=[r"only constant inputs for node of type Transpose"]
)
def unsupported_transpose(reading: Reading) -> Iterator[Finding]:
    """1.0 takes four permutations alone, and no version knows the default one."""
    for node in reading.nodes("Transpose"):
        perm = node.attrs.get("perm")
        if perm is None:
            yield Finding(node, "has no `perm` attribute, and Barracuda needs one")
        elif reading.legacy and list(perm) not in SKIPPED_PERMS:
            yield Finding(node, f"has the permutation {perm}, which Barracuda lacks")


@barracuda_rule("barracuda-unlinked-branch", errors=[MISSING_KEY])
def unlinked_branch(reading: Reading) -> Iterator[Finding]:
    """In a model with an NHWC section, 2.0 and 3.0 fail on a part that no path links to a Conv."""
    for tensor in reading.graph.inputs:
        if tensor in reading.sides.unreached:
            message = "is linked to no Conv, so the importer has no layout for it"
            error = "The given key was not present in the dictionary"
            yield Finding(tensor, message, drop_if_unused(tensor, reading), importer_error=error)


@barracuda_rule("barracuda-free-input", errors=[MISSING_KEY])
def free_input(reading: Reading) -> Iterator[Finding]:
    """From 1.3 on, the importer fails where a Reshape reads an input with a free size.

    A free batch on axis 0 does no harm.
    """
    if reading.version != "1.3" and not reading.nodes(*CONVOLUTIONS):
        return
    for node in reading.nodes("Reshape"):
        x = reading.declared[source_of(node.inputs[0]).name]
        free = any(isinstance(dim, str) for dim in (x.shape or ())[1:])
        if free and x in reading.program.graph.inputs:
            error = f"The given key '{x.name}' was not present in the dictionary"
            yield Finding(node, f'reads "{x.name}", which has a free size', importer_error=error)
