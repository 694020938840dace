"""The one lowering: the nodes of a tail, or of a whole model, become calls of a few kernels.

`preparation` rewrites a copy of the graph in the ops that have rules, and `nodes` applies those.
"""

from collections.abc import Mapping

from surgery.core.program import Program
from surgery.core.values.conditions import sentences
from surgery.emit.lowering.nodes import Lowering
from surgery.emit.lowering.preparation import prepare_model, prepare_tail
from surgery.emit.lowering.rules import MODEL_RULES, TAIL_RULES
from surgery.emit.lowering.statements import VIEW_KERNELS, Call, Lowered, without_dead_calls
from surgery.emit.lowering.values import Value
from surgery.emit.lowering.widths import conditions_of


def lower(tail: Program, integer_bits: int = 32) -> Lowered:
    """`integer_bits` is the width in which the language computes."""
    tail = prepare_tail(tail)
    lowering = Lowering(TAIL_RULES.all(), integer_bits)
    inputs = {tensor.name: lowering.feed(tensor) for tensor in tail.graph.inputs}
    names = (tensor.name for tensor in tail.graph.outputs)
    results = dict(zip(names, lowering.run_program(tail), strict=True))
    return _finish(lowering, inputs, results, conditions_of(tail))


def lower_model(program: Program, integer_bits: int = 32) -> Lowered:
    """The graph and its tail as one. State is among the inputs and the outputs."""
    wanted = [*(t.name for t in program.outputs), *(wire.output for wire in program.state)]
    program, scales = prepare_model(program)
    lowering = Lowering(TAIL_RULES.all() | MODEL_RULES.all(), integer_bits, scales)
    inputs: dict[str, Value] = {}
    results: dict[str, Value] = {}
    conditions: list[str] = []
    for half in program.halves:
        for tensor in half.graph.inputs:
            if tensor.name in results:
                lowering.bind(tensor, results[tensor.name])
            else:
                inputs[tensor.name] = lowering.feed(tensor)
        names = (tensor.name for tensor in half.graph.outputs)
        results.update(zip(names, lowering.run_program(half), strict=True))
        conditions += [*sentences(half.conditions), *conditions_of(half)]
    return _finish(lowering, inputs, {name: results[name] for name in wanted}, conditions)


def _finish(
    lowering: Lowering,
    inputs: dict[str, Value],
    results: Mapping[str, Value],
    conditions: list[str],
) -> Lowered:
    body = lowering.block
    outputs: dict[str, Value] = {}
    for name, value in results.items():
        shared = value.data is not None or value in (*inputs.values(), *outputs.values())
        if shared or value.kernel in VIEW_KERNELS:
            source, value = value, Value(value.kind, name, value.shape)
            body.append(Call(value, "copy", (source,), node=name))
        outputs[name] = value
    return Lowered(inputs, outputs, without_dead_calls(body, set(outputs.values())), conditions)
