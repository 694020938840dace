"""A cache of fixed size: a shift register, with the newest token last.

The graph is frozen as it is when the cache is full. What depends on the distance between tokens,
such as a causal mask or T5's bias, is then right at every call. Two things are put in: a mask over
the slots that are still empty, and a table for each value that depends on the position itself.
"""

import contextlib
from collections.abc import Sequence

import numpy as np

from surgery.core.base.errors import NativeError, SurgeryError, listing
from surgery.core.base.runtime import Session
from surgery.core.files.save import to_proto
from surgery.core.graph import Array, Node, Tensor, Variable, downstream, redirect, upstream
from surgery.core.graph.ops import SIZE_READERS
from surgery.core.program import Port, Program, StateWire
from surgery.rewrite import Builder, adapt_output
from surgery.rewrite.known import dtype_of
from surgery.rewrite.retyping import data_inputs
from surgery.transforms.decoder.ports import Cache
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.tail.cutting.dynamic import DataFlow

WITHOUT_LIMIT = "leave out max_length"
FAR_BELOW = {2: -3e4, 4: -1e30, 8: -1e30}  # any score, by the size of its type
MOST_FOLDED_BYTES = 1 << 22


def fix_length(program: Program, caches: Sequence[Cache], length: int) -> StateWire:
    """Gives the wire of the new state that counts the tokens. A call takes one."""
    probes = _Probes(program, caches)
    attentions = [node for node in program.nodes("Softmax") if probes.grows(node.outputs[0])]
    if not attentions:
        raise SurgeryError("no Softmax reads the cache, so nothing can be masked", WITHOUT_LIMIT)
    tables = _tables(program, probes, length)
    b = Builder(program, "position")
    position = Variable(program.tensor_names.fresh("position_in"), np.dtype(np.int32), (1,))
    program.graph.inputs.append(position)
    for tensor, table in tables.items():
        row = b.op("Gather", b.constant(table, name="table"), position)
        redirect(tensor, b.squeeze(row, [0]))
    ahead = b.op("Add", b.cast(position, np.float32), np.arange(length, dtype=np.float32))
    is_empty = b.op("Less", ahead, length - 1)
    masks: dict[np.dtype, Tensor] = {}
    for node in attentions:
        dtype = dtype_of(node.inputs[0])
        if dtype not in masks:
            masks[dtype] = b.op("Mul", b.cast(is_empty, dtype), FAR_BELOW[dtype.itemsize])
        node.inputs[0] = b.op("Add", node.inputs[0], masks[dtype])
    for past, present, axis in caches:
        _give_length(past, axis, length - 1)
        adapt_output(program, present, lambda b, x, axis=axis: b.slice(x, axis, 1, length))  # type: ignore[misc]
    following = b.op("Add", position, 1)
    following.name = program.tensor_names.fresh("position_out")
    program.graph.outputs.append(following)
    program.tidy()
    FoldConstants(MOST_FOLDED_BYTES).apply(program)
    return StateWire(position.name, following.name, capacity=length)


class _Probes:
    """The model's shapes with one token in its cache, and with two."""

    def __init__(self, program: Program, caches: Sequence[Cache]) -> None:
        self._shapes = []
        for count in (1, 2):
            sized = program.copy()
            for cache in caches:
                _give_length(sized.find_input(cache.past.name), cache.axis, count)
            if free := [Port.of(t) for t in sized.inputs if t.static_shape is None]:
                help = "give them with fix_shapes; in the recipe `decoder`, --set source_length=N"
                raise SurgeryError(f"max_length needs the sizes of {listing(free)}", help)
            sized.tidy()
            FoldConstants(MOST_FOLDED_BYTES).apply(sized)
            self._shapes.append({t.name: t.static_shape for t in sized.graph.all_tensors()})

    def shape_at(self, tensor: Tensor, count: int) -> Array:
        """Each size is a number, plus perhaps a multiple of the cache's length."""
        one, two = (shapes.get(tensor.name) for shapes in self._shapes)
        if one is None or two is None:
            raise SurgeryError(f'the size of "{tensor.name}" cannot be worked out', WITHOUT_LIMIT)
        return np.array(
            [a + (b - a) * (count - 1) for a, b in zip(one, two, strict=True)], np.int64
        )

    def grows(self, tensor: Tensor) -> bool:
        return bool(self.shape_at(tensor, 1)[-1] != self.shape_at(tensor, 2)[-1])


def _give_length(past: Variable, axis: int, count: int) -> None:
    past.shape = tuple(count if at == axis else dim for at, dim in enumerate(past.shape or ()))


def _tables(program: Program, probes: _Probes, length: int) -> dict[Tensor, Array]:
    """For each value that sizes alone give to the layers, its rows at every position.

    The last row is there twice, so that a call on a full cache runs and can be reported.
    """
    graph = program.graph
    data = DataFlow(graph, graph.inputs).data
    readers = [node for node in graph.nodes if node.op in SIZE_READERS and node.inputs[0] in data]
    counting = {node for node in downstream(graph, readers) if data.isdisjoint(node.outputs)}
    layers = (node for node in graph.nodes if node not in counting and not node.domain)
    given = (node.inputs[index] for node in layers if node.inputs for index in data_inputs(node))
    wanted = list(dict.fromkeys(tensor for tensor in given if tensor.producer in counting))
    if not wanted:
        return {}
    with contextlib.closing(_Counter(program, probes, readers, wanted)) as counter:
        one, two = counter.at(1), counter.at(2)
        rows = [counter.at(count) for count in range(length)]
    tables = {}
    for tensor in wanted:
        values = [row[tensor.name] for row in (*rows, rows[-1])]
        if one[tensor.name].shape != two[tensor.name].shape:
            _require_relative(tensor, values)
            continue
        if odd := [at for at, value in enumerate(values) if value.shape != values[0].shape]:
            raise _too_long(odd[0])
        if any((value != values[0]).any() for value in values):
            tables[tensor] = np.stack(values)
    return tables


def _require_relative(tensor: Tensor, values: Sequence[Array]) -> None:
    """Each value has to be the end of the full cache's, but for a shift, which Softmax ignores."""
    full = values[-1].astype(np.float64)
    for value in values:
        end = full[tuple(slice(start, None) for start in np.subtract(full.shape, value.shape))]
        with np.errstate(invalid="ignore"):
            gaps = np.where(end == value, 0, end - value)
        if not np.allclose(gaps, gaps[..., :1], atol=1e-4):
            message = f'"{tensor.name}" depends on more than the distance between tokens'
            raise SurgeryError(message, WITHOUT_LIMIT)


class _Counter:
    """The part of a model that computes with its sizes, which onnxruntime runs on its own."""

    def __init__(
        self, program: Program, probes: _Probes, readers: list[Node], wanted: list[Tensor]
    ) -> None:
        needed, _ = upstream(wanted, stop={node.outputs[0] for node in readers})
        self._probes, self._readers = (
            probes,
            [
                node
                for node in readers
                if node.outputs[0] in wanted or needed & set(node.outputs[0].consumers)
            ],
        )
        part = program.copy()
        tensors = {tensor.name: tensor for tensor in part.graph.own_tensors()}
        part.graph.inputs = []
        for node in self._readers:
            stand_in = Variable(f"{node.name}/sizes", np.dtype(np.int64), node.outputs[0].shape)
            redirect(tensors[node.outputs[0].name], stand_in)
            part.graph.inputs.append(stand_in)
        self._wanted = [tensor.name for tensor in wanted]
        part.graph.outputs = [tensors[name] for name in self._wanted]
        part.tidy()
        self._session = Session(to_proto(part).SerializeToString())

    def at(self, count: int) -> dict[str, Array]:
        feeds = {}
        for node in self._readers:
            shape = self._probes.shape_at(node.inputs[0], count)
            sizes = shape[node.attrs.get("start", 0) : node.attrs.get("end")]
            feeds[f"{node.name}/sizes"] = np.asarray(shape.prod()) if node.op == "Size" else sizes
        try:
            return self._session.run(feeds, self._wanted)
        except NativeError:
            raise _too_long(count) from None

    def close(self) -> None:
        self._session.close()


def _too_long(positions: int) -> SurgeryError:
    return SurgeryError(f"the model knows only {positions} positions", "lower max_length to that")
