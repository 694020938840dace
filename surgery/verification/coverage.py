"""Sees to it that each branch of each If is compared, by force if no input takes it."""

import contextlib
from collections.abc import Hashable, Iterator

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
from surgery.verification.edge_cases import EdgeFinder
from surgery.verification.sizes import bind_sizes
from surgery.verification.tolerance import Tolerance

MOST_ATTEMPTS = 6  # inputs on which a forced branch is tried


def cover_branches(finder: CaseFinder, edges: EdgeFinder, changes: Chain) -> list[IfBranch]:
    """Add cases for each branch, and give the branches that nothing could run."""
    original, result = finder.original, finder.result
    pairs = _paired(_branches(original.program), _branches(result.program))
    settled = _pinned_inputs(original.program, changes)
    for loop in (loop for side in (original, result) for loop in side.program.nodes("Loop")):
        if (trips := loop.input(0)) and _sources(trips) <= settled:
            settled.add(loop.attrs["body"].inputs[0])  # every run takes all the counter's values
    undecided = _undecided_by_sizes(original.program, result.program) if pairs else set()
    natural, missed = list(finder.cases), []

    def force(branch: IfBranch, feeds: dict[str, Array]) -> bool:
        given, note = feeds | {FILE_ONLY: MARK}, f", forced into {branch}"
        for case in _of_distinct_kinds(natural):
            with contextlib.suppress(NativeError):
                finder.add(case.label + note, "edge", [call | given for call in case.feeds])
                sizes = bind_sizes(finder.maker.sized, case.feeds[0])
                edges.add_values(sizes, edges.budget(0, 1 / len(pairs)), given, note)
                return True
        return False

    for old, new in pairs:
        branch = old or new
        assert branch
        condition = branch.node.inputs[0]
        is_chosen_by_values = bool(_sources(condition) - settled)
        is_lost = not new and branch.node.name in undecided
        if old and new:
            covered = force(branch, old.feeds | new.feeds)
        elif is_chosen_by_values or is_lost:
            side = finder.oracle if old else result
            is_shared = original.has_tensor(condition.name) and result.has_tensor(condition.name)
            taken = np.full(condition.static_shape or (), branch.is_then)
            covered = (
                (is_shared and force(branch, {condition.name: taken}))
                or _is_taken(side, natural, branch)
                or _is_idle(side, natural, branch, finder.wanted)
            )
        # A branch that sizes choose, and that fails at all sizes tried, is for other sizes.
        if (is_chosen_by_values or is_lost) and not covered:
            missed.append(branch)
    return missed


def _undecided_by_sizes(original: Program, result: Program) -> set[str]:
    """The Ifs of the original's top graph that depend on sizes which the result leaves free."""
    shapes = {tensor.name: tensor.shape for tensor in (*result.graph.inputs, *result.inputs)}
    sized = original.copy()
    for tensor in sized.graph.inputs:
        tensor.shape = shapes.get(tensor.name)
    sized.inference.run(sized.graph)
    names = set()
    for node in (node for node in sized.graph.nodes if node.op == "If"):
        _, reached = upstream(node.inputs)
        fed = [tensor for tensor in sized.graph.inputs if tensor in reached]
        if node.inputs[0].value is None and all(tensor.shape is not None for tensor in fed):
            names.add(node.name)
    return names


def _branches(program: Program) -> dict[Hashable, IfBranch]:
    found = (branch for half in program.halves for branch in open_branches(half.graph))
    return {(branch_key(branch.node), branch.attribute): branch for branch in found}


def _paired(
    old: dict[Hashable, IfBranch], new: dict[Hashable, IfBranch]
) -> list[tuple[IfBranch | None, IfBranch | None]]:
    """By name; or else in order, if the rest are as many and their conditions are alike."""
    pairs: list[tuple[IfBranch | None, IfBranch | None]]
    pairs = [(branch, new[key]) for key, branch in old.items() if key in new]
    old_rest = [branch for key, branch in old.items() if key not in new]
    new_rest = [branch for key, branch in new.items() if key not in old]
    if list(map(_likeness, old_rest)) == list(map(_likeness, new_rest)):
        return [*pairs, *zip(old_rest, new_rest, strict=True)]
    return [*pairs, *((branch, None) for branch in old_rest), *((None, b) for b in new_rest)]


def _likeness(branch: IfBranch) -> tuple[object, ...]:
    nodes, _ = upstream(branch.node.inputs[:1])
    return branch.attribute, len(branch.outer), sorted(node.op for node in nodes)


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
