"""What a layer, a Scan and a Loop over a sequence have in common."""

import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from surgery.core.graph import Dim, Graph, Node, Tensor, Variable, upstream
from surgery.core.graph.ops import RECURRENT_LAYERS, SIZE_READERS
from surgery.transforms.recurrent.analysis.layers import FIRST_STATE_INPUT, Layer, is_recurrent

Updates: TypeAlias = dict[Variable, Tensor]  # each input that a body carries, with its next value

RUNS_BACKWARDS = "runs backwards, from the end of the sequence"


class Axis(NamedTuple):
    tensor: Tensor
    position: int

    @property
    def size(self) -> Dim | None:
        return self.tensor.shape[self.position] if self.tensor.shape else None


@dataclass(frozen=True)
class Slot:
    """One tensor of state, by its places among the node's inputs and outputs."""

    node: Node
    name: str
    input: int
    output: int

    @property
    def initial(self) -> Tensor | None:
        return self.node.input(self.input)

    @property
    def final(self) -> Tensor | None:
        outputs = self.node.outputs[self.output : self.output + 1]
        return outputs[0] if outputs and outputs[0].name else None


@dataclass(frozen=True)
class Recurrence:
    node: Node
    sequences: list[Axis]  # what it reads step by step
    results: list[Axis]  # what it writes step by step
    slots: list[Slot]
    obstacle: str = ""  # why it cannot stream, whatever is around it
    others: Collection[Tensor] = ()  # what it reads whole


def find_recurrences(graph: Graph, opset: int) -> list[Recurrence]:
    """Those of this graph itself. A Loop that reads no sequence is not one."""
    found = []
    for node in filter(is_recurrent, graph.nodes):
        if node.op in RECURRENT_LAYERS:
            found.append(_of_layer(Layer(node)))
        elif node.op == "Scan" and opset < 9:
            found.append(Recurrence(node, [], [], [], "has the batch axis of opset 8"))
        elif node.op == "Scan":
            found.append(_of_scan(node, graph))
        elif (loop := _of_loop(node, graph)).sequences:
            found.append(loop)
    return found


def value_sources(tensors: Iterable[Tensor], stop: Collection[Tensor] = ()) -> set[Tensor]:
    """The tensors whose values, and not just shapes, these are computed from."""
    tensors = list(tensors)
    nodes, _ = upstream(tensors, stop)
    sizes = {node.outputs[0] for node in nodes if node.op in SIZE_READERS}
    return upstream(tensors, {*sizes, *stop})[1]


def _of_layer(layer: Layer) -> Recurrence:
    node, states = layer.node, enumerate(layer.state_names)
    return Recurrence(
        node,
        [Axis(node.inputs[0], layer.time_axis)],
        [Axis(y, layer.time_axis) for y in node.outputs[:1] if y.name],
        [Slot(node, name, FIRST_STATE_INPUT + i, 1 + i) for i, name in states],
        RUNS_BACKWARDS if any(layer.backwards) else "",
        node.inputs[1:],
    )


def _of_scan(node: Node, graph: Graph) -> Recurrence:
    body: Graph = node.attrs["body"]
    count = len(body.inputs) - node.attrs["num_scan_inputs"]

    def axes(tensors: Iterable[Tensor], attribute: str) -> list[Axis]:
        pairs = zip(tensors, node.attrs.get(attribute) or itertools.repeat(0), strict=False)
        return [Axis(tensor, axis % (tensor.rank or 1)) for tensor, axis in pairs]

    updates = dict(zip(body.inputs[:count], body.outputs, strict=False))
    needed = _needed(node, graph, body.outputs, updates, ())
    reads_backwards = any(node.attrs.get("scan_input_directions", ()))
    writes_backwards = any(node.attrs.get("scan_output_directions", ()))
    return Recurrence(
        node,
        axes(node.inputs[count:], "scan_input_axes"),
        axes(node.outputs[count:], "scan_output_axes"),
        _slots(node, updates, needed, 0),
        RUNS_BACKWARDS if reads_backwards or writes_backwards else "",
        [*node.inputs[:count], *needed.intersection(body.captures())],
    )


def _of_loop(node: Node, graph: Graph) -> Recurrence:
    body: Graph = node.attrs["body"]
    updates = dict(zip(body.inputs[2:], body.outputs[1:], strict=False))
    initial = dict(zip(updates, node.inputs[2:], strict=False))
    outer: dict[Tensor, Tensor] = {tensor: tensor for tensor in body.captures()}
    outer |= {old: initial[old] for old, new in updates.items() if _origin(new) is old}
    counters = {body.inputs[0], *(t for t in updates if _is_counter(t, initial[t], updates[t]))}
    picks = [n for n in body.nodes if n.op == "Gather" and _origin(n.inputs[0]) in outer]
    frames: dict[Tensor, Axis] = {}
    for pick in picks:
        if _origin(pick.inputs[1], ("Cast", "Reshape", "Unsqueeze")) in counters:
            whole = outer[_origin(pick.inputs[0])]
            frames[pick.outputs[0]] = Axis(whole, pick.attrs.get("axis", 0) % (whole.rank or 1))
    needed = _needed(node, graph, body.outputs[1:], updates, frames)
    other_indices = [n.inputs[1] for n in picks if n.outputs[0] in needed - frames.keys()]
    obstacle = "computes with the number of the step" if needed & counters else ""
    if value_sources(other_indices) & counters:
        obstacle = "reads other steps than the current one"
    return Recurrence(
        node,
        list(dict.fromkeys(frames.values())),
        [Axis(tensor, 0) for tensor in node.outputs[len(updates) :] if tensor.name],
        _slots(node, updates, needed, 2),
        obstacle,
        [(outer | initial)[tensor] for tensor in needed if tensor in outer or tensor in initial],
    )


def _needed(
    node: Node, graph: Graph, results: list[Tensor], updates: Updates, frames: Collection[Tensor]
) -> set[Tensor]:
    """What of the body the node's used outputs depend on, at this step or a later one."""
    pairs = zip(node.outputs, results, strict=False)
    roots = {inner for outer, inner in pairs if outer.outputs or outer in graph.outputs}
    stop = {*frames, *node.attrs["body"].captures()}
    while True:
        needed = value_sources(roots, stop)
        more = {new for old, new in updates.items() if old in needed} - roots
        if not more:
            return needed
        roots |= more


def _slots(node: Node, updates: Updates, needed: set[Tensor], first_input: int) -> list[Slot]:
    changing = [i for i, t in enumerate(updates) if t in needed and _origin(updates[t]) is not t]
    return [Slot(node, f"state{n}", first_input + i, i) for n, i in enumerate(changing, 1)]


def _origin(tensor: Tensor, through: Collection[str] = ()) -> Tensor:
    while tensor.producer and tensor.producer.op in ("Identity", *through):
        tensor = tensor.producer.inputs[0]
    return tensor


def _is_counter(carried: Tensor, initial: Tensor, updated: Tensor) -> bool:
    """Whether it goes 0, 1, 2 and so on."""
    add = _origin(updated).producer
    if add is None or add.op != "Add" or initial.value is None or initial.value.any():
        return False
    steps = [tensor.value for tensor in add.inputs if _origin(tensor) is not carried]
    return len(steps) == 1 and steps[0] is not None and steps[0].ravel().tolist() == [1]
