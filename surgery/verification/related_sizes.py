"""Works out which free sizes have to agree, such as a mask's with a cache's and its tokens'.

Each size is given a value that no other has, and shapes are inferred. At the first node whose
operands do not fit, one operand shows a size's value, and another the value that it needs.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from surgery.core.graph import Node, Variable
from surgery.core.program import Program
from surgery.verification.sizes import Sizes, shape_at

# Sums of two of these are even multiples, so they are never taken for a single size.
MARKS = [3, 5, 11, 19, 31, 47, 67, 91]
SCALES = (2, 32)  # small for a short table of positions, and large for a stack of poolings
MOST_INFERENCES = 40
MOST_TRIED_VALUES = 2**26  # in one tensor, at sizes that are only a guess


class Relation(NamedTuple):
    """`dim` is the sum of other free sizes and a number."""

    dim: str
    terms: tuple[str, ...]
    offset: int = 0


class RelatedSizes:
    """`inputs` have the free sizes. `program` is the model that they are fed to, by name."""

    def __init__(self, program: Program, inputs: Sequence[Variable]) -> None:
        self._program, self._inputs = program, inputs
        self._dims = list(
            dict.fromkeys(d for t in inputs for d in t.shape or () if isinstance(d, str))
        )
        self._inferences = 0

    def made_to_agree(self, sizes: Sizes) -> Sizes:
        return _apply(self._relations, sizes)

    def are_worth_trying(self, sizes: Sizes) -> bool:
        """Whether the shapes fit, and no tensor is so large that a failure would be slow."""
        if self._first_conflict(sizes):
            return False
        results = (tensor for node in self._copy.graph.nodes for tensor in node.outputs)
        return all((tensor.size or 0) <= MOST_TRIED_VALUES for tensor in results)

    @cached_property
    def _copy(self) -> Program:
        return self._program.copy()

    @cached_property
    def _relations(self) -> list[Relation]:
        """A size that only has to be large enough shows no conflict in one of the two orders."""
        if len(self._dims) < 2:
            return []
        attempts = []
        for scale in SCALES:
            for dims in (self._dims, self._dims[::-1]):
                odd = itertools.chain(MARKS, itertools.count(MARKS[-1] + 2, 2))
                attempts.append(
                    self._solve({d: scale * n for d, n in zip(dims, odd, strict=False)})
                )
            if solved := [relations for relations, fits in attempts if fits]:
                return max(solved, key=len)
        return max((relations for relations, _ in attempts), key=len)

    def _solve(self, marks: Sizes) -> tuple[list[Relation], bool]:
        """Relations that each move the first conflict on, and whether none is left."""
        relations: list[Relation] = []
        place = {node: index for index, node in enumerate(self._copy.graph.nodes)}
        conflict = self._first_conflict(marks)
        while conflict:
            free = {d: mark for d, mark in marks.items() if all(d != r.dim for r in relations)}
            for relation in list(_explanations(conflict, free)):
                if self._inferences >= MOST_INFERENCES:
                    return relations, False
                later = self._first_conflict(_apply([*relations, relation], marks))
                if later is None or place[later] > place[conflict]:
                    relations, conflict = [*relations, relation], later
                    break
            else:
                return relations, False
        return relations, True

    def _first_conflict(self, sizes: Sizes) -> Node | None:
        shapes = {tensor.name: shape_at(tensor, sizes) for tensor in self._inputs if tensor.shape}
        for tensor in self._copy.graph.inputs:
            if tensor.name in shapes and tensor.rank == len(shapes[tensor.name]):
                tensor.shape = shapes[tensor.name]
        self._inferences += 1
        inference = self._copy.inference
        inference.run(self._copy.graph)
        nodes = self._copy.graph.nodes
        return next((n for n in nodes if n in inference.conflicts or _needed_by_gather(n)), None)


def _apply(relations: Sequence[Relation], sizes: Sizes) -> Sizes:
    """The last first, as an earlier relation may be in terms of a size that a later one sets."""
    sizes = dict(sizes)
    for dim, terms, offset in reversed(relations):
        sizes[dim] = sum(sizes.get(term, 1) for term in terms) + offset
    return sizes


def _explanations(conflict: Node, free: Sizes) -> Iterator[Relation]:
    """Each way in which a size that the node meets could become another number that it meets."""
    met = {dim for tensor in conflict.reads() for dim in tensor.shape or () if isinstance(dim, int)}
    for tensor in conflict.inputs[1:]:  # such as a Reshape's target
        if tensor.rank == 1 and tensor.dtype == "int64" and (tensor.size or 99) <= 8:
            met.update([] if tensor.value is None else tensor.value.tolist())
    met.add(_needed_by_gather(conflict))
    suspects = [dim for dim in reversed(free) if free[dim] in met]
    for count, offset in ((2, 0), (1, 1), (1, 0)):
        for dim in suspects:
            others = [other for other in free if other != dim]
            for terms in itertools.combinations(others, count):
                if sum(free[term] for term in terms) + offset in met:
                    yield Relation(dim, terms, offset)


def _needed_by_gather(node: Node) -> int:
    """The length that a Gather's known indices ask of an axis that is too short, or else 0."""
    if node.op != "Gather" or not (shape := node.inputs[0].static_shape) or not node.inputs[1].size:
        return 0
    indices = node.inputs[1].value
    needed = 0 if indices is None else int(indices.max()) + 1
    return needed if needed > shape[node.attrs.get("axis", 0)] else 0
