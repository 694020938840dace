"""Every other way to spell a node, for importers of which no rule says which one they need."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from surgery.checker.forms import traits_of
from surgery.core.analysis.summary import multiply_adds
from surgery.core.contract.steps import TRANSFORMS
from surgery.core.graph import Node
from surgery.core.program import Program
from surgery.rewrite import Builder, Declined, NodeRewrite
from surgery.rewrite.node_rewrite import trial_builder
from surgery.transforms.lower.decompose import decomposition_for
from surgery.transforms.lower.decompositions.table import expand
from surgery.transforms.lower.element_types import ComputeAs
from surgery.transforms.optimise.balance_weights import BalanceWeights


class Rewrite(NamedTuple):
    step: Any  # its option `nodes` names the node
    made: list[tuple[str, frozenset[str]]]  # each new node's op and traits
    is_conditional: bool
    multiply_adds: int

    @property
    def ops(self) -> set[str]:
        return {op for op, _ in self.made}


def rewrites_of(node: Node, program: Program, allowed: Collection[str]) -> list[Rewrite]:
    """Those that bring in allowed ops alone: the exact ones first, and then the cheapest."""
    found = [_tried(step, partial(step.rewrite, node), program) for step in _steps_for(node)]
    if step := decomposition_for(program, node, set(allowed) - {node.op}):
        decompose = partial(expand, node, unwanted=lambda inner: inner.op in step.avoid)
        found.append(_tried(step, decompose, program))
    usable = (each for each in found if each and each.ops <= {*allowed, node.op})
    return sorted(usable, key=lambda r: (r.is_conditional, r.multiply_adds, len(r.made)))


def for_all(step: Any, nodes: Collection[Node], program: Program, allowed: Collection[str]) -> Any:
    """The step for each of these nodes that it can rewrite."""
    if isinstance(step, NodeRewrite):
        names = [node.name for node in nodes if step.can_rewrite(program, node)]
        return replace(step, nodes=tuple(names))
    steps = [decomposition_for(program, node, set(allowed) - {node.op}) for node in nodes]
    names = [name for each in steps if each for name in each.nodes]
    avoid = sorted({op for each in steps if each for op in each.avoid})
    return replace(step, nodes=tuple(names), avoid=tuple(avoid))


def _steps_for(node: Node) -> Iterator[NodeRewrite]:
    for kind in TRANSFORMS.all().values():
        if (
            issubclass(kind, NodeRewrite)
            and node.full_op in kind.ops
            and kind is not BalanceWeights
        ):
            if kind is ComputeAs:
                yield from (ComputeAs((node.name,), dtype) for dtype in ("float32", "int32"))
            else:
                try:
                    yield kind((node.name,))
                except TypeError:  # a plugin's, which needs further options
                    continue


def _tried(step: Any, build: Callable[[Builder], object], program: Program) -> Rewrite | None:
    try:
        with trial_builder(program) as b:
            if build(b) is None:
                return None
            nodes = [node for node in b.graph.nodes if any(t.value is None for t in node.outputs)]
            made = [(node.op, traits_of(node, program.opset)) for node in nodes]
            return Rewrite(step, made, bool(b.program.conditions), sum(map(multiply_adds, nodes)))
    except Declined:
        return None
