"""How many steps a recurrent node takes, and how many nodes unrolling it would make."""

from collections.abc import Callable

import numpy as np

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.graph import Array, Dim, Graph, Node, Tensor, upstream
from surgery.core.graph.ops import RECURRENT_LAYERS, SIZE_READERS
from surgery.core.program import Port, Program
from surgery.core.shapes import values
from surgery.core.shapes.control_flow import chosen_branch
from surgery.transforms.recurrent.analysis.layers import Layer

MOST_NODES = 100_000
NODES_PER_CELL = {"LSTM": 21, "GRU": 16, "RNN": 4}


def length_of(node: Node, program: Program, count_to: int = 0) -> Dim | None:
    """The number of steps: a number, a free dimension, or None if neither is evident."""
    if node.op in RECURRENT_LAYERS:
        return Layer(node).length
    if node.op == "Loop":
        return _trip_count(node, program, count_to)
    usual_axis = 1 if program.opset < 9 else 0  # opset 8's Scan has a batch axis in front
    axes = node.attrs.get("scan_input_axes") or [usual_axis] * len(node.inputs)
    scanned = zip(node.inputs[-node.attrs["num_scan_inputs"] :], axes, strict=False)
    dims = [tensor.shape[axis] for tensor, axis in scanned if tensor.shape]
    return min(dims, key=lambda dim: isinstance(dim, str), default=None)


def known_length(node: Node, program: Program) -> int:
    length = length_of(node, program)
    if not isinstance(length, int):
        raise unknown_length(node, program)
    return length


def unknown_length(node: Node, program: Program, decider: Tensor | None = None) -> SurgeryError:
    """The refusal for a node whose length is the value of `decider`, or else an input's size."""
    _, reached = upstream([decider] if decider else node.inputs)
    inputs = [tensor for tensor in program.graph.inputs if tensor in reached]
    settings = [t for t in inputs if t.size == 1 and t.dtype is not None and t.dtype.kind in "biu"]
    sizes = {t for t in reached if t.producer and t.producer.op in SIZE_READERS}
    data = [t for t in inputs if t in upstream([decider], sizes)[1]] if decider else []
    free = [Port.of(tensor) for tensor in inputs if tensor.static_shape is None]
    if decider and (set(data) - set(settings) or not (free or settings)):
        source = f' ("{data[0].name}")' if data else ""
        message = f"the trip count of {node} depends on data{source}"
        return SurgeryError(message, "export it with a fixed count, or run the loop in host code")
    advice = [f"pin {listing(t.name for t in settings)} with pin_inputs"] if settings else []
    advice += [f"give {listing(free)} a length with fix_shapes"] if free else []
    return SurgeryError(
        f"the number of steps of {node} is not known",
        f"{' and '.join(advice) or 'export it with a fixed length'}, "
        "or use step_recurrent to take one step a call",
    )


def too_long(node: Node) -> SurgeryError:
    help = "use step_recurrent, which takes one step a call, or fix a shorter length"
    return SurgeryError(f"unrolling {node} would give over {MOST_NODES:,} nodes", help)


def least_nodes(node: Node, program: Program, chosen: Callable[[Node], bool]) -> int:
    """About the fewest nodes that this one becomes, so that a hopeless length is refused early."""
    length = length_of(node, program) if chosen(node) else 1
    steps = length if isinstance(length, int) else 1
    if node.op in RECURRENT_LAYERS and chosen(node):
        return steps * NODES_PER_CELL[node.op] * len(Layer(node).backwards)
    if not node.bodies:
        folds_away = node.op == "Identity" or all(t.value is not None for t in node.outputs)
        return 0 if folds_away else 1
    branch = chosen_branch(node) if node.op == "If" else None
    bodies = [branch] if branch else node.bodies
    counting = _condition_nodes(bodies[0]) if node.op == "Loop" else []
    inner = [n for body in bodies for n in body.nodes if n not in counting]
    return steps * max(sum(least_nodes(n, program, chosen) for n in inner), 1)


def _trip_count(node: Node, program: Program, count_to: int) -> Dim | None:
    """Runs just the condition. It stops at `count_to`, or else past what could be unrolled."""
    body: Graph = node.attrs["body"]
    limit, go = node.input(0), node.input(1)
    most = (program.inference.entries(limit) or [None])[0] if limit else np.iinfo(np.int64).max
    nodes = _condition_nodes(body)
    state = [go.value if go else np.array(True), *(t.value for t in node.inputs[2:])]
    if all(n.op == "Identity" for n in nodes) and state[0] is not None and state[0].all():
        source = (nodes[0].inputs if nodes else body.outputs)[0]
        if len(nodes) <= 1 and (source is body.inputs[1] or source.value):
            return max(most, 0) if isinstance(most, int) else most
    if not isinstance(most, int):
        return None
    enough = count_to or MOST_NODES // max(len(body.nodes) - len(nodes), 1) * 2
    for trip in range(min(most, enough)):
        if state[0] is None:
            return None
        if not state[0].all():
            return trip
        counter = np.full(body.inputs[0].static_shape or (), trip, np.int64)
        known: dict[Tensor, Array | None] = dict(zip(body.inputs, [counter, *state], strict=False))
        for inner in nodes:
            operands = [known.get(tensor, tensor.value) for tensor in inner.inputs]
            if all(operand is not None for operand in operands):
                results = values.evaluate(inner, operands, program.inference.symbols)
                known.update(zip(inner.outputs, results or (), strict=False))
        state = [known.get(t, t.value if t is body.outputs[0] else None) for t in body.outputs]
    return max(min(most, enough), 0)


def _condition_nodes(body: Graph) -> list[Node]:
    """The nodes that a Loop's condition needs, at this iteration or a later one."""
    outer = set(body.captures())
    needed = {body.outputs[0]}
    while True:
        nodes, reached = upstream(needed, outer)
        updates = zip(body.inputs[1:], body.outputs, strict=False)
        more = {new for old, new in updates if old in reached} - needed
        if not more:
            return [node for node in body.nodes if node in nodes]
        needed |= more
