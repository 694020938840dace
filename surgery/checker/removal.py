"""The ways to be rid of a node that an importer cannot run."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any

from surgery.checker.findings import Finding, Fix, Phase
from surgery.checker.remedies import GIVE_SIZES, first_of, fold, resave, settle_shapes
from surgery.checker.rule import once_per_check
from surgery.checker.target import Target
from surgery.core.analysis.soundness import how_to_do_without, is_known
from surgery.core.base.errors import listing
from surgery.core.graph import Node, Tensor, downstream, is_float, upstream
from surgery.core.graph.ops import FILTERS, SIZE_READERS
from surgery.core.graph.randomness import holds_random
from surgery.core.program import Program
from surgery.core.shapes.control_flow import chosen_branch
from surgery.rewrite import NodeRewrite
from surgery.rewrite.efficient_nms import EFFICIENT_NMS
from surgery.transforms.interface.unzip_labels import UnzipLabels, labelled_outputs
from surgery.transforms.lower.decompose import Decompose, decomposition_for, why_it_stays
from surgery.transforms.lower.decompositions.table import ROUTES
from surgery.transforms.lower.dequantise import QUANTISED_OPS, Dequantise
from surgery.transforms.lower.opsets.fit import standard_ops
from surgery.transforms.lower.set_opset import SetOpset
from surgery.transforms.lower.unfuse_quantised import (
    FUSED_LAYERS,
    QUANTISE_OTHERWISE,
    UnfuseQuantised,
    is_vendor_quantised,
)
from surgery.transforms.recurrent.analysis.layers import is_recurrent
from surgery.transforms.recurrent.analysis.lengths import length_of
from surgery.transforms.recurrent.unroll_recurrent import UnrollRecurrent
from surgery.transforms.tail.cutting.plan import dynamic_nodes, trained_layers
from surgery.transforms.tail.split_tail import SplitTail

CLASSICAL = "ai.onnx.ml"
OPSET_FOR_TREES = 13
NEW_TREES = "ai.onnx.ml.TreeEnsemble"
OLDER_TREES = "export the model with version 3 of ai.onnx.ml, whose trees can be rewritten"
INT8_RULE = "quantised-form"


class Reach:
    """What lies before and behind each node, worked out once a check and not once a finding."""

    def __init__(self, program: Program) -> None:
        self._program = program

    @cached_property
    def behind_dynamic(self) -> set[Node]:
        return downstream(self._program.graph, dynamic_nodes(self._program))

    @cached_property
    def before_layers(self) -> set[Node]:
        """The trained layers, and every node that one of them depends on."""
        return upstream(t for node in trained_layers(self._program) for t in node.outputs)[0]

    @cached_property
    def fed(self) -> set[Tensor]:
        """The tensors that depend on the inputs' values, and not only on their sizes."""
        found: set[Tensor] = set(self._program.graph.inputs)
        for node in self._program.nodes():
            if node.op not in SIZE_READERS and not found.isdisjoint(node.reads()):
                found.update(node.outputs)
        return found


reach_of = once_per_check(Reach)


def must_go(node: Node, message: str, program: Program, target: Target) -> Finding:
    """The finding for a node that the importer cannot run in any spelling."""
    fix = remove_node(node, program, target)
    return Finding(node, message, fix, help=how_to_avoid(node, program))


def remove_node(node: Node, program: Program, target: Target) -> Fix | None:
    """Every fix that may work, the least disturbing first."""
    if not any(t.consumers or t in program.graph.outputs for t in node.outputs):
        return resave()
    if node.op == "If" and chosen_branch(node):
        return fold()
    if node.op in QUANTISED_OPS or is_vendor_quantised(node):  # folding leaves these alone
        return first_of(
            Fix(UnfuseQuantised(), phase=Phase.PIN) if _may_stay_int8(node, target) else None,
            Fix(Dequantise(), phase=Phase.FOLD),
            decompose(node, program, target),
        )
    if node.domain == CLASSICAL and (plain := plain_outputs(program)):
        return plain
    deciders = node.inputs[:1] if node.op == "If" else node.reads()
    sizes_alone = not holds_random(node) and reach_of(program).fed.isdisjoint(deciders)
    return first_of(
        first_of(fold(), *_settlements(program, target)) if sizes_alone else None,
        unroll(node, program, target) if is_recurrent(node) else None,
        _unroll_owner(node, program, target),
        decompose(node, program, target),
        move_to_host(node, program, target),
    )


def _may_stay_int8(node: Node, target: Target) -> bool:
    is_fused = node.op in FUSED_LAYERS or is_vendor_quantised(node)
    return is_fused and bool(
        target.rules.get(INT8_RULE, {"keep_int8": False}).get("keep_int8", True)
    )


def plain_outputs(program: Program) -> Fix | None:
    if not (outputs := labelled_outputs(program)):
        return None
    names = listing(tensor.name for tensor in outputs)
    effect = f"plain numbers come out of {names}, and the manifest has the labels"
    return Fix(UnzipLabels(), safety="interface", phase=Phase.PIN, effect=effect)


def decompose(node: Node, program: Program, target: Target) -> Fix | None:
    """Rewrite the node with other ops of the target's. Some routes need the sizes fixed first."""
    allowed: Collection[str] = standard_ops() if target.ops is None else target.ops
    if (
        node.domain == CLASSICAL
    ):  # NonZero could stand in for a Range, and would take the whole model to a tail
        allowed = set(allowed) - FILTERS
    if node.full_op in EFFICIENT_NMS and not target.runs_without_an_engine:
        tail = tail_fix(SplitTail(), target)
        steps = Decompose((node.full_op,)), SplitTail()
        return tail and Fix(*steps, safety=tail.safety, phase=tail.phase, effect=tail.effect)
    if step := decomposition_for(program, node, allowed):
        whole_op = replace(step, ops=(node.full_op,), nodes=())
        is_in_tail = program.tail and any(program.tail.nodes(node.full_op))
        op_may_stay = is_in_tail or (target.accepts(node.op) and not node.domain)
        choices = [step] if op_may_stay else [whole_op, step]
        return first_of(*(Fix(each, phase=Phase.DECOMPOSE) for each in choices))
    if node.full_op not in ROUTES.all():
        return None
    return first_of(_at_a_later_opset(node, program, target), _make_known(node, program, target))


def _at_a_later_opset(node: Node, program: Program, target: Target) -> Fix | None:
    """Trees are exported at opset 8 or 9. Without GatherElements their batch would be fixed."""
    is_trees = node.domain == CLASSICAL and node.op.startswith("TreeEnsemble")
    newest = target.rules.get("opset-range", {}).get("newest", OPSET_FOR_TREES)
    if is_trees and program.opset < OPSET_FOR_TREES <= newest and target.accepts("GatherElements"):
        return Fix(SetOpset(OPSET_FOR_TREES), Decompose((node.full_op,)), phase=Phase.DECOMPOSE)
    return None


def _make_known(node: Node, program: Program, target: Target) -> Fix | None:
    """What may turn a node's computed operands and free sizes into numbers."""
    free = any(tensor.static_shape is None for tensor in node.reads())
    folding = fold() if any(t.producer for t in node.inputs[1:]) else None
    return first_of(folding, *(_settlements(program, target) if free else ()))


def rewrite(step: type[NodeRewrite], node: Node, program: Program, target: Target) -> Fix | None:
    """The step for this one node, or else whatever stands in its way."""
    if step().can_rewrite(program, node):
        return Fix(step((node.name,)))
    return first_of(_make_known(node, program, target), move_to_host(node, program, target))


def avoid(node: Node, program: Program, target: Target) -> Fix | None:
    """For a node whose op the target has, but not in this form."""
    if any(tensor.static_shape is None for tensor in node.reads()):
        return None  # other rules fix its sizes first, or move it to the tail
    return first_of(decompose(node, program, target), move_to_host(node, program, target))


def unroll(node: Node, program: Program, target: Target) -> Fix | None:
    """Unroll every node of this kind, once the samples have settled its length."""
    kind: Any = node.op
    step = Fix(UnrollRecurrent(ops=(kind,)), phase=Phase.STATE)
    if isinstance(length_of(node, program), int):
        return step
    all_but_batch, everything = _settlements(program, target)
    return first_of(all_but_batch, step, everything)


def move_to_host(node: Node, program: Program, target: Target) -> Fix | None:
    """None where trained layers would go along, or the target's caller cannot run a tail."""
    if (
        not target.host_code
        or node in reach_of(program).before_layers
        or not is_known(node, program)
    ):
        return None
    alone = tail_fix(SplitTail(nodes=(node.name,), dynamic=False), target)
    # A cut in front of the data-dependent nodes has fixed shapes, and one behind them has not.
    if node in reach_of(program).behind_dynamic:
        return first_of(tail_fix(SplitTail(), target), alone)
    return alone


def tail_fix(step: SplitTail, target: Target, *, optional: bool = False) -> Fix | None:
    effect = "the last nodes move to NAME.tail.onnx, for host code to run"
    fix = Fix(step, safety="interface", phase=Phase.SPLIT, effect=effect, optional=optional)
    return fix if target.host_code else None


def how_to_avoid(node: Node, program: Program) -> str:
    """What the user can do about a node for which no fix works."""
    if node.full_op not in ROUTES.all() and (node.domain or not is_known(node, program)):
        if is_vendor_quantised(node):
            return QUANTISE_OTHERWISE
        return OLDER_TREES if node.full_op == NEW_TREES else how_to_do_without(node)
    if reason := why_it_stays(node, program):
        return reason
    deciders = _inputs_behind(node.inputs[:1], program) if node.op == "If" else []
    if deciders and all(tensor.size == 1 for tensor in deciders):
        return f"choose a branch with {listing(f'--pin {t.name}=VALUE' for t in deciders)}"
    settings = _inputs_behind(node.inputs, program)
    if settings and all(tensor.size == 1 and not is_float(tensor.dtype) for tensor in settings):
        return f"if it never changes, say {listing(f'--pin {t.name}=VALUE' for t in settings)}"
    if is_recurrent(node) or (node.op == "If" and not deciders):
        return f"{GIVE_SIZES}, or give a length with --pin NAME=VALUE"
    return f"export the model without {node.op}, or leave out what needs it with --keep NAME"


def _inputs_behind(tensors: list[Tensor], program: Program) -> list[Tensor]:
    """The inputs on whose values, and not only on whose sizes, these tensors depend."""
    sizes = {node.outputs[0] for node in program.nodes(*SIZE_READERS)}
    _, reached = upstream(tensors, sizes)
    return [tensor for tensor in program.graph.inputs if tensor in reached]


def _settlements(program: Program, target: Target) -> list[Fix | None]:
    return [settle_shapes(program, target, keep_batch=keep) for keep in (True, False)]


def _unroll_owner(node: Node, program: Program, target: Target) -> Fix | None:
    """A sequence that a Loop fills or reads goes when the Loop does."""
    sequences = [tensor for tensor in (*node.inputs, *node.outputs) if tensor.other_type]
    near = (n for tensor in sequences for n in (*tensor.inputs, *tensor.consumers))
    loop = next((n for n in near if n is not node and is_recurrent(n)), None)
    return loop and unroll(loop, program, target)
