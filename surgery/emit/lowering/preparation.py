"""Rewrites a copy of a graph in the ops that have rules."""

from collections.abc import Collection

import numpy as np

from surgery.core.base.errors import listing
from surgery.core.contract.steps import Step
from surgery.core.graph import Array, Constant, Node, Tensor
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.program import Program
from surgery.emit.lowering.layers_as_scans import as_scans
from surgery.emit.lowering.rules import MODEL_RULES, TAIL_RULES, Refusal
from surgery.rewrite import Builder, rewrite_nodes
from surgery.transforms.lower.decompose import Decompose, decomposition_for
from surgery.transforms.lower.decompositions.quantisation import dequantise
from surgery.transforms.lower.dequantise import QUANTISED_OPS, Dequantise
from surgery.transforms.optimise.fold_constants import FoldConstants


def prepare_tail(tail: Program) -> Program:
    tail = tail.copy()
    _decompose(tail, {"If", *TAIL_RULES.all()})
    return tail


def prepare_model(program: Program) -> tuple[Program, dict[Tensor, Array]]:
    """Also gives the step of each entry of the weights that were stored as int8."""
    program = program.copy()
    program.conditions = []
    program.state = []  # as plain ports, none is dropped where folding leaves it unread
    Step(FoldConstants()).run(program)
    scales: dict[Tensor, Array] = {}
    for half in program.halves:
        scales |= _dequantise_weights(half)
        has_foreign_ops = any(node.domain for node in half.nodes())  # which are refused below
        if any(half.nodes(*QUANTISED_OPS)) and not has_foreign_ops:
            Dequantise().apply(half)
        rewrite_nodes(half, RECURRENT_LAYERS, as_scans)
        half.tidy()
        _decompose(half, {"If", *TAIL_RULES.all(), *MODEL_RULES.all()})
    return program, scales


def _decompose(program: Program, known: Collection[str]) -> None:
    """Each op that has no rule, such as Einsum, becomes some that do."""
    lacking = [node for node in program.nodes() if node.domain or node.op not in known]
    own = (node for node in lacking if not node.domain)  # others need a step, to be verified
    steps = dict.fromkeys(lacking) | {node: decomposition_for(program, node, known) for node in own}
    if refused := [node for node, step in steps.items() if not step]:
        ops = listing(dict.fromkeys(node.full_op for node in refused))
        raise Refusal(f"{ops} (at {refused[0]})", refused)
    if steps:
        avoided = {op for step in steps.values() if step for op in step.avoid}
        together = Decompose(nodes=tuple(node.name for node in steps), avoid=tuple(sorted(avoided)))
        together.apply(program)
        program.tidy()


def _dequantise_weights(program: Program) -> dict[Tensor, Array]:
    scales = {}

    def rewrite(node: Node, b: Builder) -> Tensor | None:
        levels, step = node.inputs[:2]
        if levels.dtype != np.int8 or not all(isinstance(t, Constant) for t in node.reads()):
            return None
        ones = b.node(node.op, np.ones_like(levels.value), step, **node.attrs)
        weights, steps = dequantise(node, b), dequantise(ones, b)
        if steps.value is not None:
            scales[weights] = steps.value
        return weights

    rewrite_nodes(program, ["DequantizeLinear"], rewrite)
    return scales
