"""The tail that `detector` would split off, as plain values for `inspect`."""

import contextlib
from collections import Counter
from dataclasses import dataclass

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import Step
from surgery.core.program import Port, Program
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.tail.cutting.plan import dynamic_nodes, plan_tail


@dataclass(frozen=True)
class TailOverview:
    starts: tuple[str, ...]  # the nodes that depend on data
    ops: dict[str, int]
    cut: tuple[Port, ...]
    inputs: tuple[Port, ...]  # that only the tail reads
    layers: tuple[str, ...]  # trained layers that would go along, so that the split is refused


def describe_tail(original: Program) -> TailOverview | None:
    """At a batch of 1, and folded."""
    if not dynamic_nodes(original) and not original.header.functions:
        return None
    program = original.copy()
    for step in (FixShapes(batch=1), FoldConstants()):
        with contextlib.suppress(SurgeryError):
            Step(step).run(program)
    plan = plan_tail(program)
    if not plan.nodes:
        return None
    return TailOverview(
        tuple(map(str, plan.starts)),
        dict(Counter(node.op for node in plan.nodes).most_common()),
        tuple(map(Port.of, plan.crossing)),
        tuple(map(Port.of, plan.inputs)),
        tuple(map(str, plan.layers)),
    )
