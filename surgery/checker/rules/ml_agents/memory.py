"""The memory that ML-Agents keeps for each agent."""

from collections.abc import Iterator

from surgery.checker import Finding, Fix, Phase, Target, rule
from surgery.checker.rules.ml_agents.constants import REWRITE_CONSTANTS
from surgery.checker.rules.ml_agents.outputs import START_AGAIN
from surgery.core.graph import Dim, show_shape
from surgery.core.program import Program
from surgery.transforms.policy.pack_memory import PackMemory
from surgery.transforms.policy.rebuild_lstm import RebuildLstm
from surgery.transforms.policy.shared.contract import MEMORY_IN, MEMORY_OUT, Policy
from surgery.transforms.policy.shared.entries import for_one_agent
from surgery.transforms.policy.shared.lstm_cell import NEWER_PACKAGE, carried_lstm
from surgery.transforms.recurrent.analysis.layers import is_recurrent

PACKED = "the state is one recurrent_in and one recurrent_out of [batch, 1, M]"
ONE_LSTM = "the memory is that of the actions' LSTM alone, and outputs that need more are gone"
REPACK = Fix(PackMemory(), safety="interface", phase=Phase.PIN, effect=PACKED)


@rule("policy-memory", errors=[r"does not contain a Recurrent (Input|Output) Node"])
def policy_memory(program: Program, target: Target) -> Iterator[Finding]:
    """The memory is not one `recurrent_in` and one `recurrent_out` of [batch, 1, memory_size].

    With another rank, or with `memory_size` at 0, ML-Agents copies no state and says nothing: the
    agent forgets everything between decisions.
    """
    policy = Policy.view(program)
    size = policy.number("memory_size")
    ports = {MEMORY_IN: policy.inputs.get(MEMORY_IN), MEMORY_OUT: policy.outputs.get(MEMORY_OUT)}
    if size == 0 and ports[MEMORY_IN]:
        yield Finding("memory_size", "is 0, so the memory is never stored", REWRITE_CONSTANTS)
    if not size:
        return
    for name, tensor in ports.items():
        if tensor is None:
            message = f"is missing, and memory_size is {size}"
            yield Finding(name, message, REPACK, help=START_AGAIN)
        elif policy.version != 3 or tensor.shape is None:
            continue
        elif tensor.rank != 3:
            message = f"is {show_shape(tensor.shape)}, and without rank 3 the agent forgets"
            yield Finding(tensor, message, REPACK)
        elif not (_may_be(tensor.shape[1], 1) and _may_be(tensor.shape[2], size)):
            message = f"is {show_shape(tensor.shape)}, and ML-Agents keeps [batch, 1, {size}]"
            yield Finding(tensor, message, REPACK)


def _may_be(dim: Dim, size: int) -> bool:
    return isinstance(dim, str) or dim == size


@rule("policy-memory-layer", errors=[r"same key has already been added\. Key: recurrent_"])
def policy_memory_layer(program: Program, target: Target) -> Iterator[Finding]:
    """Package 1.x stores only the memory that Barracuda derives from one LSTM node.

    With plain ops in its place, the agent forgets everything between decisions. Two nodes that
    share `recurrent_in`, as in TensorFlow's policies with a value stream, fail to import.
    """
    policy = Policy.view(program)
    has_ports = MEMORY_IN in policy.inputs and MEMORY_OUT in policy.outputs
    if policy.version != 2 or not has_ports or carried_lstm(for_one_agent(program)):
        return
    # Barracuda's own fixes may have unrolled the LSTM to get at the rest, so they finish first.
    phase = Phase.STATE if any(map(is_recurrent, program.nodes())) else Phase.FINISH
    fix = Fix(RebuildLstm(), safety="interface", phase=phase, effect=ONE_LSTM)
    message = "the memory is not the state of one LSTM node, and package 1.x carries no other"
    yield Finding(None, message, fix, help=NEWER_PACKAGE)
