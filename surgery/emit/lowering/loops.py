"""Scan and Loop, for a number of turns that is known when the code is written."""

from collections.abc import Callable, Sequence

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Graph, Tensor
from surgery.emit.lowering.rules import Op, fixed_shape, lowers_in_models
from surgery.emit.lowering.statements import Call
from surgery.emit.lowering.values import Scalar, Value, call, constant, kind_of
from surgery.transforms.recurrent.analysis.lengths import length_of

MOST_COUNTED_TURNS = 100_000  # of a Loop whose condition has to be followed turn by turn
ELEMENTWISE_KERNELS = ("unary", "binary", "where")


@lowers_in_models("Scan")
def _scan(op: Op) -> list[Value]:
    if op.opset < 9:
        raise SurgeryError("it has the batch axis of opset 8")
    body: Graph = op.attrs["body"]
    count, carried = _turns(op), len(op.inputs) - op.attrs["num_scan_inputs"]
    sequences = [op.lowering.compute(sequence) for sequence in op.inputs[carried:]]

    def setting(name: str, index: int) -> int:
        return op.attrs[name][index] if op.attrs.get(name) else 0

    def frame(index: int, turn: Value) -> Value:
        axis, sequence = setting("scan_input_axes", index), sequences[index]
        sequence = sequence.flip(axis) if setting("scan_input_directions", index) else sequence
        return call("gather", sequence, turn, axis)

    def arguments(turn: Value, state: list[Value]) -> list[Value]:
        return [*state, *(frame(index, turn) for index in range(len(sequences)))]

    results = _repeat(op, count, op.inputs[:carried], body.outputs, arguments)
    for index, whole in enumerate(results[carried:]):
        order = list(range(1, whole.rank))
        order.insert(setting("scan_output_axes", index) % whole.rank, 0)
        whole = whole.flip(0) if setting("scan_output_directions", index) else whole
        results[carried + index] = whole.transpose(order)
    return results


@lowers_in_models("Loop")
def _loop(op: Op) -> list[Value]:
    body: Graph = op.attrs["body"]
    counter, condition = (list(fixed_shape(tensor)) for tensor in body.inputs[:2])

    def arguments(turn: Value, state: list[Value]) -> list[Value]:
        return [turn.reshape(counter), constant(1).reshape(condition), *state]

    initial = op.inputs[len(op.inputs) - len(body.inputs[2:]) :]
    return _repeat(op, _turns(op), initial, body.outputs[1:], arguments)


def _turns(op: Op) -> int:
    count = length_of(op.node, op.lowering.program, count_to=MOST_COUNTED_TURNS)
    if not isinstance(count, int) or count in (0, MOST_COUNTED_TURNS):
        raise SurgeryError("the number of its turns is not known, or is 0")
    return count


def _repeat(
    op: Op,
    count: int,
    initial: Sequence[Value],
    outputs: Sequence[Tensor],
    arguments: Callable[[Value, list[Value]], list[Value]],
) -> list[Value]:
    """The last state, then each other one of the body's `outputs` with a row for every turn."""
    lowering, body = op.lowering, op.attrs["body"]
    state = [
        lowering.assign(Value(first.kind, "carried", fixed_shape(final)), first)
        for first, final in zip(initial, op.node.outputs, strict=False)
    ]
    stacks = [_zeros(op, tensor, count) for tensor in outputs[len(state) :]]
    with lowering.repeating(count) as turn:
        for tensor, value in zip(body.inputs, arguments(turn, state), strict=True):
            lowering.bind(tensor, value)
        results = lowering.run(body)[len(body.outputs) - len(outputs) :]
        for stack, row in zip(stacks, results[len(state) :], strict=True):
            lowering.block.append(Call(stack, "put_row", (stack, row, Scalar(turn))))
        # A result may be a view of a variable that is written before it.
        fresh = [
            new if new.kernel in ELEMENTWISE_KERNELS else lowering.assign(Value(new.kind), new)
            for new in results[: len(state)]
        ]
        for variable, new in zip(state, fresh, strict=True):
            lowering.assign(variable, new)
    return [*state, *stacks]


def _zeros(op: Op, row: Tensor, count: int) -> Value:
    kind, shape = kind_of(row.dtype), (count, *fixed_shape(row))
    zeros = Value(kind, kernel="expand", arguments=(constant(0, kind), constant(shape)))
    return op.lowering.assign(Value(kind, "rows", shape), zeros)
