"""Ops that the importer lacks."""

from collections.abc import Iterator

from surgery.checker import Finding, Target, rule
from surgery.checker.remedies import fold
from surgery.checker.removal import how_to_avoid, must_go, tail_fix
from surgery.core.graph.functions import called_function
from surgery.core.program import Program
from surgery.transforms.tail.cutting.plan import dynamic_nodes
from surgery.transforms.tail.split_tail import SplitTail


@rule(
    "unsupported-op",
    errors=[r"Unsupported ONNX Operator", r"\b[A-Z]\w+ not supported", r"Unknown type \w*"],
)
def unsupported_op(program: Program, target: Target) -> Iterator[Finding]:
    """The importer does not know this op.

    Where it can, `fix` folds the node away, unrolls it or rewrites it with simpler ops. Failing
    that, a node near the outputs moves to a tail that runs as host code.
    """
    for node in program.graph.nodes:
        if not target.accepts(node.op) and not called_function(node, program.inference.functions):
            yield must_go(node, "is not an op that the importer knows", program, target)


@rule("local-function")
def local_function(program: Program, target: Target) -> Iterator[Finding]:
    """The importer does not expand the functions that a model defines for itself."""
    for node in program.nodes():
        if called_function(node, program.inference.functions):
            yield Finding(node, "calls a function of the model's own", fold())


@rule("data-dependent-shape")
def data_dependent_shape(program: Program, target: Target) -> Iterator[Finding]:
    """A size or a branch depends on the data, as in NonZero and NMS, and the importer plans ahead.

    `fix` moves these nodes and what follows them to a tail, which `--emit` turns into host code.
    """
    for node in dynamic_nodes(program):
        message = "has sizes or branches that depend on the data"
        fix = tail_fix(SplitTail(), target)
        yield Finding(node, message, fix, help=how_to_avoid(node, program))
