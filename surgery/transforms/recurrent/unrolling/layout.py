"""Cancels the stacking and picking between steps and layers, so that steps meet at rank 2.

Each tensor that only rearranges others is described as a `Grid` of those others. Squeeze,
Transpose, Concat and their kin then act on the grid alone, and nodes are made only for what
something else reads.
"""

from collections.abc import Collection

import numpy as np

from surgery.core.graph import Array, Graph, Node, Shape, Tensor
from surgery.core.graph.ops import RESHAPES
from surgery.core.program import Program
from surgery.core.shapes.values import slice_bounds
from surgery.rewrite import Builder
from surgery.transforms.recurrent.analysis.repeated import without_ones
from surgery.transforms.recurrent.unrolling.grid import Grid, matching_axes
from surgery.transforms.recurrent.unrolling.stacking import reshape

LAYOUT_OPS = RESHAPES | {"Concat", "Gather", "Slice", "Transpose"}


def cancel_layout(program: Program, new: Collection[Node]) -> None:
    """Simplify the rearranging nodes that are `new`, and those that go on from them."""
    for graph in list(program.graph.graphs()):
        _Canceller(program, graph).run(new)


class _Canceller:
    def __init__(self, program: Program, graph: Graph) -> None:
        self._graph = graph
        self._b = Builder(program, "steps", graph)
        self._grids: dict[Tensor, Grid] = {}
        self._parts: dict[tuple[Tensor, int], Array] = {}
        self._own = set(graph.nodes)

    def run(self, new: Collection[Node]) -> None:
        grids: dict[Node, Grid] = {}
        for node in list(self._graph.nodes):
            follows = node in new or any(t.producer in grids for t in node.inputs)
            if follows and self._is_layout(node):
                grids[node] = self._grid(node.outputs[0])
        outputs = set(self._graph.outputs)
        described = {n: g for n, g in grids.items() if g.pieces.flat[0] is not n.outputs[0]}
        results = {
            node: grid.assemble(self._b)
            for node, grid in described.items()
            if node.outputs[0] in outputs or set(node.outputs[0].consumers).difference(described)
        }
        for node, result in results.items():
            # Folding removes the Identity, whichever of its ends has to keep its name.
            node.op, node.attrs, node.inputs = "Identity", {}, [result]

    def _is_layout(self, node: Node) -> bool:
        data = node.inputs if node.op == "Concat" else node.inputs[:1]
        shaped = all(t.shape is not None and 0 not in t.shape for t in (*data, *node.outputs))
        return node.op in LAYOUT_OPS and not node.domain and node in self._own and shaped

    def _grid(self, tensor: Tensor) -> Grid:
        if tensor not in self._grids:
            node = tensor.producer
            grid = self._through(node) if node and self._is_layout(node) else None
            fits = grid is not None and len(grid.shape) == tensor.rank
            self._grids[tensor] = grid if grid and fits else Grid.whole(tensor)
        return self._grids[tensor]

    def _through(self, node: Node) -> Grid | None:
        if node.op == "Concat":
            return self._joined([self._grid(t) for t in node.inputs], node.attrs["axis"])
        grid = self._grid(node.inputs[0])
        rank = len(grid.shape)
        match node.op:
            case "Transpose":
                return grid.transposed(node.attrs.get("perm") or range(rank)[::-1])
            case "Gather":
                axis, indices = node.attrs.get("axis", 0) % rank, node.inputs[1].value
                size = grid.shape[axis]
                if indices is None or indices.shape not in ((), (1,)) or isinstance(size, str):
                    return None
                opened = self._opened(grid, axis) if -size <= indices.item() < size else None
                return opened and opened.taken(axis, indices.tolist())
            case "Slice":
                return self._sliced(grid, node)
        return self._reshaped(grid, node.inputs[0].shape or (), node.outputs[0].shape or ())

    def _sliced(self, grid: Grid, node: Node) -> Grid | None:
        starts, ends = node.operand(1, "starts"), node.operand(2, "ends")
        axes = node.operand(3, "axes", range(len(starts or ())))
        steps = node.operand(4, "steps", [1] * len(starts or ()))
        if None in (starts, ends, axes, steps):
            return None
        for start, end, given, step in zip(starts, ends, axes, steps, strict=True):
            axis = given % len(grid.shape)
            size = grid.shape[axis]
            if step == 1 and size == (node.outputs[0].shape or ())[axis]:
                continue
            if isinstance(size, str):
                return None
            picked = slice_bounds(start, end, step, size)
            if axis not in grid.inner:
                grid = grid.taken(axis, picked)
                continue
            if grid.pieces.size != 1 or step != 1:
                return None
            flat = self._flat(grid, axis)
            if len(flat.inner) > 2:
                return None
            piece = flat.pieces.item()
            part = self._b.slice(piece, flat.inner.index(axis), picked.start, picked.stop)
            grid = Grid(np.full(flat.pieces.shape, part, object), flat.inner)
        return grid

    def _joined(self, grids: list[Grid], axis: int) -> Grid | None:
        first = grids[0]
        axis %= len(first.shape)
        if any(grid.inner != first.inner for grid in grids):
            return None
        if axis not in first.inner:
            return Grid(np.concatenate([grid.pieces for grid in grids], axis), first.inner)
        if any(grid.pieces.size > 1 for grid in grids) or len(first.inner) == len(first.shape):
            return None
        part = self._b.concat([grid.pieces.item() for grid in grids], first.inner.index(axis))
        return Grid(np.full(first.pieces.shape, part, object), first.inner)

    def _reshaped(self, grid: Grid, old: Shape, new: Shape) -> Grid | None:
        """Follows a reshape that only adds and removes axes of size 1, or merges the last ones."""
        if without_ones(old) != without_ones(new):
            return self._merged(grid, old, new)
        places = matching_axes(old, new, grid.inner)
        for axis in [axis for axis in grid.inner if axis not in places]:
            if (opened := self._opened(grid, axis)) is None:
                return None
            grid = opened
        sizes = {place: grid.pieces.shape[axis] for axis, place in places.items()}
        pieces = grid.pieces.reshape([sizes.get(axis, 1) for axis in range(len(new))])
        return Grid(pieces, tuple(places[axis] for axis in grid.inner))

    def _merged(self, grid: Grid, old: Shape, new: Shape) -> Grid | None:
        """Steps or directions side by side, which is one Concat of the pieces per step."""
        axis = len(new) - 1
        if axis < 1 or old[:axis] != new[:axis] or len(old) != axis + 2:
            return None
        if axis in grid.inner or axis + 1 not in grid.inner:
            return None
        rows = grid.pieces.reshape(-1, grid.pieces.shape[axis])
        pieces = np.empty(len(rows), object)
        pieces[:] = [self._b.concat(list(row), grid.inner.index(axis + 1)) for row in rows]
        inner = tuple(min(a, axis) for a in grid.inner)
        return Grid(pieces.reshape(*grid.pieces.shape[:axis], 1), inner)

    def _flat(self, grid: Grid, keep: int) -> Grid:
        """Without the pieces' axes of size 1, down to rank 2."""
        for axis in sorted(grid.inner, reverse=True):
            if len(grid.inner) > 2 and axis != keep and grid.shape[axis] == 1:
                grid = self._opened(grid, axis) or grid
        return grid

    def _opened(self, grid: Grid, axis: int) -> Grid | None:
        """The same tensor, with its one piece cut up so that `axis` is not inner."""
        if axis not in grid.inner:
            return grid
        if grid.pieces.size > 1:
            return None
        key = grid.pieces.item(), grid.inner.index(axis)
        if key not in self._parts:
            self._parts[key] = _cut(*key, self._b)
        pieces = self._parts[key]
        shape = [len(pieces) if a == axis else 1 for a in range(grid.pieces.ndim)]
        return Grid(pieces.reshape(shape), tuple(a for a in grid.inner if a != axis))


def _cut(x: Tensor, axis: int, b: Builder) -> Array:
    """Every slice of `x` along an axis of known size, without that axis."""
    shape = x.shape or ()
    count, rest = int(shape[axis]), shape[:axis] + shape[axis + 1 :]
    parts = np.empty(count, object)
    side_by_side = len(shape) == 3 and (axis == 1 or (axis == 0 and shape[1] == 1))
    if count > 1 and side_by_side and isinstance(shape[2], int):
        width = shape[2]
        rows = reshape(x, (rest[0], count * width), b)
        parts[:] = [b.slice(rows, 1, i * width, (i + 1) * width) for i in range(count)]
    else:
        slices = [b.slice(x, axis, i, i + 1) for i in range(count)] if count > 1 else [x]
        parts[:] = [reshape(part, rest, b) for part in slices]
    return parts
