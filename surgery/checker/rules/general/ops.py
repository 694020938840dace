"""Ops that the importer lacks."""

from collections.abc import Iterator

from surgery.checker.findings import Finding, Fix, Phase
from surgery.checker.remedies import fold
from surgery.checker.removal import TAIL_EFFECT, how_to_avoid, remove_node
from surgery.checker.rule import rule
from surgery.checker.target import Target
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
            yield Finding(
                node,
                "is not an op that the importer knows",
                remove_node(node, program, target),
                help=how_to_avoid(node, program),
            )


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
        split = Fix(SplitTail(), safety="interface", phase=Phase.SPLIT, effect=TAIL_EFFECT)
        message = "has sizes or branches that depend on the data"
        fix = split if target.host_code else None
        yield Finding(node, message, fix, help=how_to_avoid(node, program))
