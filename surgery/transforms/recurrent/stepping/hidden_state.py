"""State that starts afresh at each call becomes inputs and outputs."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from surgery.core.graph import Array, Node, Shape, Tensor, Variable, is_float
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.graph.symbols import own_symbols
from surgery.core.program import Program, StateWire
from surgery.rewrite import Builder
from surgery.transforms.lower.opsets.spelling import set_input
from surgery.transforms.recurrent.analysis.layers import Layer
from surgery.transforms.recurrent.analysis.recurrences import Recurrence, Slot, value_sources
from surgery.transforms.recurrent.analysis.repeated import repeated_value
from surgery.transforms.recurrent.analysis.timeline import cannot_stream


def hidden_slots(program: Program, recurrences: Sequence[Recurrence]) -> list[Slot]:
    """Those that no wire carries from one call to the next."""
    ends = {t.name: t for t in program.graph.outputs}
    carried = {wire.input: value_sources([ends[wire.output]]) for wire in program.state}

    def is_wired(slot: Slot) -> bool:
        sources = value_sources([slot.initial]) if slot.initial else ()
        return any(carried.get(t.name, set()).intersection(slot.node.outputs) for t in sources)

    return [slot for r in recurrences for slot in r.slots if not is_wired(slot)]


def expose(program: Program, slots: Sequence[Slot]) -> dict[Slot, StateWire]:
    """Each gets a wire, named like `lstm1_h_in` and `lstm1_h_out`."""
    counts: Counter[str] = Counter()
    labels: dict[Node, str] = {}
    started: Tensor | None = None
    wires = {}
    for slot in slots:
        if slot.node not in labels:
            counts[slot.node.op] += 1
            labels[slot.node] = f"{slot.node.op.lower()}{counts[slot.node.op]}"
        b = Builder(program, f"{labels[slot.node]}_{slot.name}")
        computed = slot.initial if slot.initial and repeated_value(slot.initial) is None else None
        state = _expose(slot, b)
        wires[slot] = program.state[-1]
        if computed:
            started = started or _started_flag(program)
            state = _choose(slot, started, state, computed, b)
        set_input(slot.node, slot.input, state)
    return wires


def _expose(slot: Slot, b: Builder) -> Tensor:
    """Gives the new input in the shape that the node takes. A layer's is [batch, width]."""
    node, initial = slot.node, slot.initial and repeated_value(slot.initial)
    while len(node.outputs) <= slot.output:
        node.outputs.append(Variable(""))
    final = node.outputs[slot.output]
    final.name = final.name or b.program.tensor_names.fresh(b.prefix)
    if node.op not in RECURRENT_LAYERS:
        given = node.inputs[slot.input]
        shape = final.static_shape or given.shape
        if shape is None or given.dtype is None:
            raise cannot_stream(node, "carries something other than a tensor of a known rank")
        return add_wire(shape, initial, b.op("Identity", final), given, b)
    layer = Layer(node)
    axis = layer.time_axis
    initial = None if initial is None else initial.squeeze(axis)
    state = add_wire(layer.state_shape, initial, b.squeeze(final, [axis]), node.inputs[1], b)
    return b.unsqueeze(state, [axis])


def add_wire(
    shape: Shape, initial: Array | None, result: Variable, like: Tensor, b: Builder
) -> Variable:
    program = b.program
    state = Variable(program.tensor_names.fresh(f"{b.prefix}_in"), like.dtype)
    state.shape = own_symbols(shape, state.name)
    result.name = program.tensor_names.fresh(f"{b.prefix}_out")
    program.graph.inputs.append(state)
    program.graph.outputs.append(result)
    nonzero = initial is not None and initial.any()
    program.state.append(StateWire(state.name, result.name, initial if nonzero else None))
    return state


def _started_flag(program: Program) -> Tensor:
    """State that is 0 at the first call and 1 ever after."""
    b, one = Builder(program, "started"), np.ones(1, np.float32)
    result = Variable("")
    flag = add_wire((1,), None, result, b.constant(one), b)
    b.define(result, b.op("Add", b.op("Mul", flag, 0), one))
    return flag


def _choose(slot: Slot, started: Tensor, carried: Tensor, first: Tensor, b: Builder) -> Tensor:
    """An initial state that comes from other inputs counts at the first call alone."""
    if first.dtype is None or not is_float(first.dtype):
        raise cannot_stream(slot.node, "starts from whole numbers that an input decides")
    fresh = b.cast(b.op("Add", b.op("Neg", started), 1), first.dtype)
    # The carried state is zeros at that call.
    return b.op("Add", carried, b.op("Mul", first, fresh if first.rank else b.squeeze(fresh, [0])))
