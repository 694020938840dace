"""A policy's memory in the one form that package 1.x carries."""

import numpy as np

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.changes import Chain, Change, Derived, Formula
from surgery.core.contract.steps import transform
from surgery.core.graph import Array, Tensor, Variable, redirect, upstream
from surgery.core.graph.names import bare
from surgery.core.program import Program
from surgery.rewrite import Builder
from surgery.rewrite.known import shape_of
from surgery.transforms.interface.rename import rename_ports
from surgery.transforms.policy.shared.contract import MEMORY_IN, MEMORY_OUT, Policy
from surgery.transforms.policy.shared.edits import (
    batch_of,
    drop_named,
    put_constants,
    put_output,
    settle_counters,
)
from surgery.transforms.policy.shared.entries import for_one_agent
from surgery.transforms.policy.shared.lstm_cell import NEWER_PACKAGE, Cell, find_cell
from surgery.transforms.recurrent.unroll_recurrent import unroll


@transform("rebuild_lstm")
class RebuildLstm:
    """Rebuild a policy's memory as the one LSTM node that ML-Agents 1.x can carry.

    The LSTM may be a node, a Loop, a Scan or plain ops. The memory becomes [batch, 2H], with h
    first. Parts of it that no action needs go, as do the outputs that need those, such as a
    TensorFlow policy's `value_estimate`. `sequence_length` becomes 1.
    """

    def apply(self, program: Program) -> Change:
        policy = Policy.of(program)
        if MEMORY_IN not in policy.inputs or MEMORY_OUT not in policy.outputs:
            message = f"the policy lacks {MEMORY_IN} or {MEMORY_OUT}"
            raise SurgeryError(message, "if it has state under other names, run pack_memory first")
        counters = settle_counters(program)
        unroll(program)
        program.tidy()
        ports = policy.inputs[MEMORY_IN].name, policy.outputs[MEMORY_OUT].name
        renamed = rename_ports(program, {name: bare(name) for name in ports if name != bare(name)})
        sized = for_one_agent(program)
        cell = find_cell(sized)
        dropped = drop_named(program, _other_readers(sized, cell))
        narrowed = _narrowing(cell, sized.find_input(MEMORY_IN))
        _put_lstm(program, cell)
        size = put_constants(program, {"memory_size": [2 * len(cell.h_places)]})
        return Chain([counters, renamed, dropped, narrowed, size])


def _other_readers(sized: Program, cell: Cell) -> list[str]:
    """The outputs that read the memory, and not through the cell."""
    policy = Policy.view(sized)
    names = [
        name
        for name, output in policy.outputs.items()
        if name != MEMORY_OUT
        and policy.inputs[MEMORY_IN] in upstream([output], (cell.h, cell.c))[1]
    ]
    if read := list(filter(policy.reads, names)):
        raise SurgeryError(f"{listing(read)} reads the memory beside the LSTM", NEWER_PACKAGE)
    return names


def _narrowing(cell: Cell, memory: Tensor) -> Change:
    places, shape, size = [*cell.h_places, *cell.c_places], shape_of(memory)[1:], memory.size or 0

    def narrow(old: Array) -> Array:
        return old.reshape(-1, size)[:, places]

    def widen(new: Array) -> Array:
        old = np.zeros((len(new), size), new.dtype)
        old[:, places] = new
        return old.reshape(-1, *map(int, shape))

    return Derived(
        {MEMORY_OUT: Formula((MEMORY_OUT,), narrow)},
        old_inputs={MEMORY_IN: Formula((MEMORY_IN,), widen)},
        new_inputs={MEMORY_IN: Formula((MEMORY_IN,), narrow)},
    )


def _put_lstm(program: Program, cell: Cell) -> None:
    """Barracuda 1.0 skips the Transpose, so each agent stays on its batch axis throughout."""
    b, units = Builder(program, "lstm"), len(cell.h_places)
    old, inputs = program.find_input(MEMORY_IN), program.graph.inputs
    memory = Variable(MEMORY_IN, np.dtype(np.float32), (batch_of(program), 2 * units))
    old.name = program.tensor_names.fresh(f"{MEMORY_IN}/replaced")
    inputs[inputs.index(old)] = memory
    parts = [
        _rows(b, program.find_tensor(tensor.name), len(matrix))
        for tensor, matrix in cell.input_weights.items()
    ]
    weights = np.concatenate(list(cell.input_weights.values()))
    step = b.transpose(b.reshape(b.concat(parts, 1), [-1, 1, len(weights)]), [1, 0, 2])
    bias = np.concatenate([cell.bias, np.zeros_like(cell.bias)])
    stored = [b.constant(w.T[None], np.float32) for w in (weights, cell.state_weights, bias)]
    state = [b.reshape(b.slice(memory, 1, at, at + units), [1, -1, units]) for at in (0, units)]
    lstm = b.node("LSTM", step, *stored, None, *state, outputs=3, hidden_size=units)
    results = [b.reshape(output, [-1, units]) for output in lstm.outputs[1:]]
    for tensor, rows in zip((cell.h, cell.c), results, strict=True):
        replaced = program.find_tensor(tensor.name)
        shape = [dim if isinstance(dim, int) else -1 for dim in shape_of(replaced)]
        redirect(replaced, rows if replaced.rank == 2 else b.reshape(rows, shape))
    put_output(program, MEMORY_OUT, b.concat(results, 1))


def _rows(builder: Builder, tensor: Tensor, width: int) -> Tensor:
    return tensor if tensor.rank == 2 else builder.reshape(tensor, [-1, width])
