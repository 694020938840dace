"""A model that was exported for one agent learns to take many."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Change, Oracle
from surgery.core.contract.steps import transform
from surgery.core.graph import Array, Node, Shape, Variable
from surgery.core.graph.names import bare
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.graph.randomness import draw_key, is_random
from surgery.core.program import Port, Program
from surgery.rewrite import Builder
from surgery.transforms.policy.pack_memory import state_pairs
from surgery.transforms.policy.shared.contract import COUNTERS, MEMORY_IN
from surgery.transforms.policy.shared.edits import settle

BATCH = "batch"
EXPORT_FREE = "start from an export whose batch is dynamic, and do not fix it"


@dataclass(frozen=True)
class Batched(Change):
    """The old model is run once per row."""

    axes: Mapping[str, int]  # of every tensor that has a batch
    draws: Mapping[str, int]  # how many numbers each draw takes per row
    first_input: str

    def adapt(self, before: Oracle) -> Oracle:
        return lambda feeds, wanted: [self._by_rows(before, call, wanted) for call in feeds]

    def _by_rows(
        self, before: Oracle, call: dict[str, Array], wanted: Sequence[str]
    ) -> dict[str, Array]:
        count = call[self.first_input].shape[self.axes[self.first_input]]
        parts = {n: np.split(v, count, self.axes[n]) for n, v in call.items() if n in self.axes}
        rows = [
            call
            | {name: pieces[row] for name, pieces in parts.items()}
            | {k: np.roll(call[k], -row * size) for k, size in self.draws.items() if k in call}
            for row in range(count)
        ]
        answers = before(rows, wanted)
        return answers[0] | {
            name: np.concatenate([answer[name] for answer in answers], self.axes[name])
            for name in wanted
            if name in self.axes
        }


@transform("free_batch")
class FreeBatch:
    """Free a batch that is fixed at 1, in the inputs and in the Reshapes that repeat it.

    Verification compares each row of a larger batch with the original on that row alone.

    Options:
        axes: The batch axis per input. It is 0, or 1 for state such as `h_in` that has rank 3.
    """

    axes: Mapping[str, int] = field(default_factory=dict)

    def apply(self, program: Program) -> Change | None:
        settle(program)
        graph, axes = program.graph, self._batch_axes(program)
        sizes = {tensor: (tensor.shape or ())[axis] for tensor, axis in axes.items()}
        if all(isinstance(size, str) for size in sizes.values()):
            return None
        for tensor, size in sizes.items():
            if isinstance(size, int) and size != 1:
                raise SurgeryError(f"the batch of {Port.of(tensor)} is not 1", EXPORT_FREE)
        draws = {draw_key(n): n.outputs[0].size or 1 for n in program.nodes() if is_random(n)}
        one_row = {node: node.outputs[0].static_shape for node in program.nodes("Reshape")}
        for tensor, axis in axes.items():
            shape = tensor.shape or ()
            tensor.shape = tuple(BATCH if i == axis else dim for i, dim in enumerate(shape))
        for node in graph.nodes:
            _follow(program, node, one_row)
        for output in graph.outputs:
            output.declared = None
        found = {t.name: _free_axis(t.shape) for t in graph.own_tensors()}
        known = {name: axis for name, axis in found.items() if axis is not None}
        return Batched(known, draws, next(iter(axes)).name)

    def _batch_axes(self, program: Program) -> dict[Variable, int]:
        layered = [name for name in state_pairs(program, {}) if bare(name) != MEMORY_IN]
        axes = {t: 0 for t in program.inputs if t.rank and bare(t.name) not in COUNTERS}
        axes |= {t: 1 for t in axes if t.name in layered and t.rank == 3}
        axes |= {program.find_input(name): axis for name, axis in self.axes.items()}
        for tensor, axis in axes.items():
            if not 0 <= axis < (tensor.rank or 0):
                raise SurgeryError(f"{Port.of(tensor)} has no axis {axis}", "correct `axes`")
        return axes


def _follow(program: Program, node: Node, one_row: Mapping[Node, tuple[int, ...] | None]) -> None:
    """Carry the batch through a node. `one_row` has the shape that each Reshape used to give."""
    for body in node.bodies:
        program.inference.visit(node)  # which gives the body's inputs their batch
        for inner in body.nodes:
            _follow(program, inner, one_row)
    batched = any(_free_axis(tensor.shape) is not None for tensor in node.reads())
    sizes = one_row.get(node)
    if batched and sizes:
        target = _with_batch(node, sizes)
        node.inputs[1] = Builder(program, node.name).constant(target, np.int64, "shape")
    program.inference.visit(node)
    kept = all(_free_axis(tensor.shape) is not None for tensor in node.outputs if tensor.name)
    if (batched or is_random(node)) and (not kept or node in program.inference.conflicts):
        raise SurgeryError(f"{node} is built for a batch of 1", EXPORT_FREE)


def _with_batch(reshape: Node, sizes: tuple[int, ...]) -> list[int]:
    """-1 goes to an axis that as many values precede as precede the batch, at best of size 1."""
    source = reshape.inputs[0].shape or ()
    likely = _free_axis(source) or 0
    before = math.prod(map(int, source[:likely]))
    for reader in reshape.outputs[0].consumers:
        if reader.op in RECURRENT_LAYERS:
            likely = 1 - reader.attrs.get("layout", 0)
    fitting = [axis for axis in range(len(sizes)) if math.prod(sizes[:axis]) == before]
    chosen = min(fitting, key=lambda axis: (sizes[axis] != 1, abs(axis - likely)), default=None)
    return [-1 if axis == chosen else size for axis, size in enumerate(sizes)]


def _free_axis(shape: Shape | None) -> int | None:
    return next((axis for axis, dim in enumerate(shape or ()) if isinstance(dim, str)), None)
