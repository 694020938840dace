"""Sees to it that each branch of each If is compared, by force if no input takes it."""

import contextlib
from collections.abc import Iterator

import numpy as np

from surgery.core.base.errors import NativeError
from surgery.core.contract.changes import Chain, Oracle, Pinned, Renamed, Trace
from surgery.core.graph import Array, Tensor, upstream
from surgery.core.graph.ops import SIZE_READERS
from surgery.core.program import Program
from surgery.verification.agreement import FILE_ONLY, MARK
from surgery.verification.branches import IfBranch, branch_key, open_branches
from surgery.verification.cases import Case, CaseFinder
from surgery.verification.comparison import compare
from surgery.verification.executor import Executor
from surgery.verification.tolerance import Tolerance

MOST_ATTEMPTS = 6  # inputs on which a forced branch is tried


def cover_branches(
    finder: CaseFinder, original: Executor, changes: Chain, result: Executor
) -> list[IfBranch]:
    """Add a case for each branch, and give the branches that nothing could run."""
    old, new = _branches(original.program), _branches(result.program)
    if not old and not new:
        return []
    natural, missed = list(finder.cases), []
    loops = (loop for side in (original, result) for loop in side.program.nodes("Loop"))
    counters = {loop.attrs["body"].inputs[0] for loop in loops}  # every run takes all their values
    settled = _pinned_inputs(original.program, changes) | counters
    for key, branch in (new | old).items():
        sources = _sources(branch.node.inputs[0]) - settled
        if key in old and key in new:
            covered = _force(finder, natural, branch, branch.feeds)
        elif not sources:
            continue
        else:
            side = finder.oracle if key in old else result
            condition = branch.node.inputs[0]
            is_shared = original.has_tensor(condition.name) and result.has_tensor(condition.name)
            taken = np.full(condition.static_shape or (), branch.is_then)
            covered = (
                _is_taken(side, natural, branch)
                or (is_shared and _force(finder, natural, branch, {condition.name: taken}))
                or _is_idle(side, natural, branch, finder.wanted)
            )
        # A branch that sizes choose, and that fails at all sizes tried, is for other sizes.
        if not covered and sources:
            missed.append(branch)
    return missed


def _branches(program: Program) -> dict[tuple[object, ...], IfBranch]:
    found = (branch for half in program.halves for branch in open_branches(half.graph))
    return {(branch_key(branch.node), branch.attribute): branch for branch in found}


def _force(
    finder: CaseFinder, natural: list[Case], branch: IfBranch, feeds: dict[str, Array]
) -> bool:
    for case in _of_distinct_kinds(natural):
        with contextlib.suppress(NativeError):
            forced = [call | feeds | {FILE_ONLY: MARK} for call in case.feeds]
            finder.add(f"{case.label}, forced into {branch}", "edge", forced)
            return True
    return False


def _of_distinct_kinds(cases: list[Case]) -> Iterator[Case]:
    """Ordinary made-up inputs first, and after the first two only those of other sizes."""
    seen: list[object] = []
    for case in sorted(cases, key=lambda case: case.kind != "ordinary"):
        shapes = [value.shape for value in case.feeds[0].values()]
        if len(seen) < 2 or (shapes not in seen and len(seen) < MOST_ATTEMPTS):
            seen.append(shapes)
            yield case


def _is_taken(side: Oracle, cases: list[Case], branch: IfBranch) -> bool:
    name = branch.node.inputs[0].name
    with contextlib.suppress(NativeError):  # a tensor in a subgraph cannot be asked for
        calls = (call for case in cases for call in side(case.feeds, [name]))
        return any(bool(call[name].any()) == branch.is_then for call in calls if name in call)
    return False


def _is_idle(side: Oracle, cases: list[Case], branch: IfBranch, wanted: list[str]) -> bool:
    """Whether the choice never shows in the outputs, as when they no longer depend on it."""

    def answers(case: Case, forced: IfBranch) -> Trace:
        return side([call | forced.feeds | {FILE_ONLY: MARK} for call in case.feeds], wanted)

    sides = [branch._replace(attribute=name, outer=()) for name in ("then_branch", "else_branch")]
    with contextlib.suppress(NativeError):
        return not any(
            compare(value, other[name], Tolerance(0)).problem
            for case in cases
            for one, other in zip(answers(case, sides[0]), answers(case, sides[1]), strict=True)
            for name, value in one.items()
        )
    return False


def _sources(condition: Tensor) -> set[Tensor]:
    """The inputs whose values, and not only whose sizes, a condition depends on."""
    nodes, _ = upstream([condition])
    sizes = {node.outputs[0] for node in nodes if node.op in SIZE_READERS}
    _, reached = upstream([condition], stop=sizes)
    return {tensor for tensor in reached if tensor.producer is None and tensor.value is None}


def _pinned_inputs(original: Program, changes: Chain) -> set[Tensor]:
    by_name: dict[str, Tensor] = {tensor.name: tensor for tensor in original.graph.inputs}
    pinned = set()
    for change in changes.flat():
        if isinstance(change, Renamed):
            by_name = {change.names.get(name, name): tensor for name, tensor in by_name.items()}
        elif isinstance(change, Pinned):
            pinned |= {by_name[name] for name in change.values if name in by_name}
    return pinned
