"""Edits of the interface that the policy steps share."""

from collections.abc import Iterable, Mapping

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Chain, Change, Derived, Dropped, Formula
from surgery.core.graph import Constant, Dim, Node, Tensor, Variable
from surgery.core.graph.names import bare
from surgery.core.program import Program
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.interface.select_outputs import DropOutputs
from surgery.transforms.policy.shared.contract import INTEGER_INPUTS, MASKS, Policy
from surgery.transforms.recurrent.unroll_recurrent import fold


def settle(program: Program) -> None:
    """Fold, so that shapes are known and no Identity hides a pattern."""
    if program.tail or program.state:
        raise SurgeryError("the model already has wired state or a tail", "move this step earlier")
    program.tidy()
    fold(program)


def batch_of(program: Program) -> Dim:
    leading = (tensor.shape[0] for tensor in program.inputs if tensor.shape)
    return next((dim for dim in leading if isinstance(dim, str)), "batch")


def add_masks(program: Program, width: int) -> Variable:
    program.graph.inputs.append(Variable(MASKS, np.dtype(np.float32), (batch_of(program), width)))
    return program.graph.inputs[-1]


def settle_counters(program: Program) -> Change:
    """Pin `sequence_length` at the 1 that C# feeds, and drop the integer inputs that are unread."""
    settle(program)
    inputs = Policy.view(program).inputs
    unread = [t for name, t in inputs.items() if name in INTEGER_INPUTS and not t.consumers]
    program.graph.inputs = [tensor for tensor in program.graph.inputs if tensor not in unread]
    changes: list[Change] = [Dropped(inputs=tuple(tensor.name for tensor in unread))]
    length = inputs.get("sequence_length")
    if length and length not in unread:
        changes.append(PinInputs({length.name: 1}).apply(program))
        settle(program)
    return Chain(changes)


def put_output(program: Program, name: str, value: Tensor) -> None:
    """Make `value` the output of this name, in the place of the old one if there is one."""
    graph = program.graph
    output: Tensor
    if isinstance(value, Constant):
        output = Constant(name, value.contents)
    else:
        output = Variable(name, value.dtype, value.shape)
        graph.nodes.append(Node("Identity", "", {}, [value], [output]))
    for old in graph.all_tensors():
        if old.name == name and old is not output:
            old.name = program.tensor_names.fresh(f"{name}/replaced")
            graph.outputs = [output if tensor is old else tensor for tensor in graph.outputs]
    if output not in graph.outputs:
        graph.outputs.append(output)


def put_constants(program: Program, values: Mapping[str, object]) -> Change:
    """Write them as float outputs, the one form that every package reads."""
    arrays = {name: np.array(value, np.float32) for name, value in values.items()}
    drop_named(program, arrays)
    for name, array in arrays.items():
        put_output(program, name, Constant(name, array))
    return Derived({name: Formula((), array.copy) for name, array in arrays.items()})


def drop_named(program: Program, names: Iterable[str]) -> Change:
    """Drop the outputs and the stored constants that have these names. The inputs stay."""
    gone, graph = set(names), program.graph
    graph.constants = [c for c in graph.constants if bare(c.name) not in gone]
    outputs = tuple(tensor.name for tensor in graph.outputs if bare(tensor.name) in gone)
    return DropOutputs(outputs, keep_inputs=True).apply(program) if outputs else Dropped()
