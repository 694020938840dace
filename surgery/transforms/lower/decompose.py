"""Ops that a target lacks, as ops that it has."""

from collections.abc import Collection

from surgery.core.base.errors import SurgeryError, suggest
from surgery.core.contract.steps import transform
from surgery.core.graph import Node
from surgery.core.program import Program
from surgery.rewrite import Builder, Declined, Results, rewrite_nodes
from surgery.rewrite.node_rewrite import LEAVE_IT, find_nodes, trial_builder
from surgery.transforms.lower.decompositions.table import ROUTES, expand
from surgery.transforms.lower.opsets.fit import standard_ops


@transform("decompose")
class Decompose:
    """Replace nodes by simpler ops that compute the same.

    A form that is wrong for some values, such as NaN, is used only where no exact one will do, and
    makes the verdict `conditional`. Erf, and so Gelu, is a fit that is within 1e-6 of the function.
    A node with no such form is refused, unless `ops` finds it in the tail: there it stays, with a
    note.

    Options:
        ops: Ops to replace wherever they occur, in the tail too, such as HardSwish or
            ai.onnx.ml.Scaler.
        nodes: Names of single nodes to replace.
        avoid: Ops that the replacements must not use. Those in the model already stay.
    """

    ops: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    avoid: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.ops and not self.nodes:
            raise SurgeryError("nothing is named", "give ops: [HardSwish] or nodes: [NAME]")
        for op in (*self.ops, *self.avoid):
            if op not in standard_ops() and op not in ROUTES.all():
                known = sorted({*standard_ops(), *ROUTES.all()})
                raise SurgeryError(f'ONNX has no op "{op}"', suggest(op, known, "ops"))

    def apply(self, program: Program) -> None:
        named = find_nodes(program, self.nodes)
        for node in named:
            if node.domain and node.full_op not in ROUTES.all():
                raise Declined(f'it belongs to "{node.domain}", not to ONNX').at(node)
        unwanted = {*self.ops, *self.avoid}

        def rewrite(node: Node, builder: Builder) -> Results | None:
            if node.full_op not in self.ops and node not in named:
                return None
            try:
                return expand(node, builder, lambda inner: inner.op in unwanted)
            except Declined as reason:
                if builder.program is program or node in named:
                    raise reason.at(node) from None
                program.notes.append(f"{node} was left in the tail: {reason.message}")
                return None

        for half in program.halves:
            ops = {*self.ops, *(node.full_op for node in named)}
            # Bounds are remembered, and those of an op are sharper than those of its parts.
            for tensor in (output for node in half.nodes(*ops) for output in node.outputs):
                half.bounds_of(tensor)
            if rewrite_nodes(half, ops, rewrite) and not ops.issubset(standard_ops()):
                half.forget_unused_domains()


def decomposition_for(program: Program, node: Node, allowed: Collection[str]) -> Decompose | None:
    """The step that turns this node into allowed ops alone, if there is one."""
    met: set[str] = set()

    def unwanted(inner: Node) -> bool:
        met.add(inner.op)
        return inner.op not in allowed

    try:
        with trial_builder(program) as builder:
            expand(node, builder, unwanted)
    except Declined:
        return None
    return Decompose(nodes=(node.name,), avoid=tuple(sorted(met.difference(allowed))))


def why_it_stays(node: Node, program: Program) -> str | None:
    """For a node of a foreign op that has routes, if they all decline: why, and what to do."""
    if node.full_op in standard_ops() or node.full_op not in ROUTES.all():
        return None
    try:
        with trial_builder(program) as builder:
            expand(node, builder, lambda _: False)
    except Declined as refusal:
        otherwise = f"export the model without {node.op}, or cut it in front of that node"
        advice = otherwise if refusal.help == LEAVE_IT else refusal.help
        return f"it cannot be rewritten, as {refusal.message}; {advice}"
    return None
