"""Tells that a layout made for two samples holds for every batch, and for unrelated ones."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import REARRANGEMENTS, SIZE_READERS
from surgery.core.program import Program
from surgery.transforms.barracuda.layout.importers import sized_copy
from surgery.transforms.barracuda.layout.views import SAMPLES, Unfit, View

# The least batch and a large prime, between which a size that is clamped or rounded shows it.
OTHER_BATCHES = (1, 10_007)
UNKNOWN_SIZE = "?"
# Their other inputs only give the result's shape.
SHAPED_OPS = ("Expand", "Reshape", "Tile")


class Batch:
    """How each tensor of `sized`, which has `SAMPLES` for every free size, follows those sizes."""

    def __init__(self, program: Program, sized: Program) -> None:
        # The free sizes that a tensor's batch is the broadcast of.
        self.origins: dict[Tensor, set[str]] = defaultdict(set)
        self.caps: dict[Node, int] = {}  # the Slices that keep the first so many samples
        self._ceilings: dict[str, float] = {}  # of the free sizes that those Slices make
        for declared, tensor in zip(program.graph.inputs, sized.graph.inputs, strict=True):
            self.origins[tensor] = {dim for dim in declared.shape or () if isinstance(dim, str)}
        self.sizes = set[str]().union(*self.origins.values())
        self._twins = {
            count: {t.name: t for t in sized_copy(program, count).graph.all_tensors()}
            for count in (OTHER_BATCHES if self.sizes else ())
        }
        self._counts: set[Tensor] = set()  # these hold a free size among their values
        self._computed: set[Tensor] = set()  # from a free size, even if all three batches agree
        for node in sized.graph.nodes if self.sizes else ():
            self._follow(node)

    def axes(self, tensor: Tensor) -> list[int]:
        """The axis whose size is a multiple of the batch, if there is one."""
        shape = tensor.static_shape
        others = {count: twins[tensor.name].static_shape for count, twins in self._twins.items()}
        if shape is None or None in others.values():
            raise Unfit(f'has a tensor whose size is not known, "{tensor.name}"')
        if not self._changes_shape(tensor):
            return []
        ceiling = max(
            (self._ceilings.get(size, math.inf) for size in self.origins[tensor]), default=0
        )
        expected = [(min(count, ceiling), found) for count, found in others.items()]
        for axis, size in enumerate(shape):
            before, after = shape[:axis], shape[axis + 1 :]
            if all(found == (*before, size * n / SAMPLES, *after) for n, found in expected):
                return [axis]
        raise Unfit(f'has a tensor that does not grow in step with a free batch, "{tensor.name}"')

    def require_steady(self, constant: Tensor) -> None:
        if constant in self._counts or constant in self._computed:
            raise Unfit("computes with the size of a free batch")

    def require_related(self, views: Sequence[Tensor], constants: Sequence[Tensor]) -> None:
        """A result takes its batch from the views, so no constant may bring in another."""
        own = set[str]().union(*(self.origins[tensor] for tensor in views))
        if views and any(self.origins[tensor] not in (set(), own) for tensor in constants):
            raise Unfit("takes its size from an input whose free size is unrelated")

    def require_whole_samples(self, tensor: Tensor, view: View) -> None:
        """After a Reshape, only the batch's own axis may lead from one sample to the other."""
        for axis in self.axes(tensor):
            samples = np.moveaxis(view.places >= view.sheet.size, axis, -1)
            lines = samples.reshape(-1, samples.shape[-1])
            if (lines != lines[0]).any():
                raise Unfit("spreads the samples of a free batch over other axes")

    def _follow(self, node: Node) -> None:
        origins = set[str]().union(*(self.origins[tensor] for tensor in node.inputs))
        operands = _operands(node)
        if cap := self._cap(node):
            origins = {node.outputs[0].name + "[:]"}
            self.caps[node] = cap
            self._ceilings |= dict.fromkeys(origins, cap)
            self.sizes |= origins
        elif len({frozenset(self.origins[t]) for t in self._counts.intersection(operands)}) > 1:
            origins.add(UNKNOWN_SIZE)  # a list of sizes, from which any one may be taken
        for output in (tensor for tensor in node.outputs if tensor.name):
            if self._changes_shape(output):
                holds_count = not self._counts.isdisjoint(operands)
            else:
                holds_count = output.value is not None and self._changes_value(output)
            if holds_count:
                self._counts.add(output)
            computes = not self._counts.isdisjoint(_not_just_moved(node))
            if computes or not self._computed.isdisjoint(operands):
                self._computed.add(output)
            if holds_count or output in self._computed or self._changes_shape(output):
                self.origins[output] = origins

    def _cap(self, node: Node) -> int | None:
        if node.op != "Slice" or (node.inputs[0].static_shape or (0,))[0] != SAMPLES:
            return None
        starts, ends = node.operand(1, "starts"), node.operand(2, "ends")
        if (starts, node.operand(3, "axes", [0]), node.operand(4, "steps", [1])) != ([0], [0], [1]):
            return None
        if not ends or any(self.origins[setting] for setting in node.inputs[1:]):
            return None
        batches = [twins[node.inputs[0].name].static_shape for twins in self._twins.values()]
        is_free = any(shape and shape[0] != SAMPLES for shape in batches)
        return ends[0] if is_free and SAMPLES <= ends[0] < max(OTHER_BATCHES) else None

    def _changes_shape(self, tensor: Tensor) -> bool:
        return any(twins[tensor.name].shape != tensor.shape for twins in self._twins.values())

    def _changes_value(self, tensor: Tensor) -> bool:
        values = (twins[tensor.name].value for twins in self._twins.values())
        own = np.asarray(tensor.value).tobytes()
        return any(value is None or value.tobytes() != own for value in values)


def _operands(node: Node) -> Sequence[Tensor]:
    """The inputs whose values the result's values come from."""
    if node.op in SIZE_READERS or node.op == "ConstantOfShape":
        return []
    return node.inputs[:1] if node.op in SHAPED_OPS else node.inputs


def _not_just_moved(node: Node) -> Sequence[Tensor]:
    if node.op in ("Cast", "Concat"):
        return []
    return _operands(node)[1:] if node.op in REARRANGEMENTS else _operands(node)
