"""A policy's actions or its value estimate, to run without ML-Agents."""

import re
from collections.abc import Iterator
from typing import Literal

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.changes import Chain, Change
from surgery.core.contract.steps import transform
from surgery.core.graph import Tensor
from surgery.core.graph.conventions import POLICY_CONSTANTS
from surgery.core.graph.names import bare, find
from surgery.core.program import Program
from surgery.transforms.interface.cut import ExposeTensors
from surgery.transforms.interface.rename import rename_ports
from surgery.transforms.interface.select_outputs import DropUnusedInputs, KeepOutputs
from surgery.transforms.policy.lean_policy import LeanPolicy
from surgery.transforms.policy.shared.contract import MEMORY_IN, MEMORY_OUT, OLD_ACTION, Policy
from surgery.transforms.policy.shared.discrete import branch_sizes, branches_in, put_indices
from surgery.transforms.policy.shared.edits import drop_named, settle_counters
from surgery.transforms.recurrent.wire_state import WireState

VALUE = "value_estimate"
# From the trainers' own name for the mean of all heads to what other exporters call theirs.
VALUE_NAMES = (rf"(.*/)?{VALUE}", r"(.*/)?extrinsic_value/BiasAdd", r"(critic_|state_)?values?")


@transform("standalone_policy")
class StandalonePolicy:
    """Take a policy out of ML-Agents' contract, leaving its observations, actions and memory.

    The constants go, the memory is wired as state, `sequence_length` becomes 1, and version 2's
    log-probabilities become the indices that C# would have picked.

    Options:
        actions: `deterministic` for the greedy action, or `sampled`.
        branches: The sizes of version 2's discrete branches, where the graph does not show them.
    """

    actions: Literal["deterministic", "sampled"] = "deterministic"
    branches: tuple[int, ...] = ()

    def apply(self, program: Program) -> Change:
        return Chain(list(self._edits(program)))

    def _edits(self, program: Program) -> Iterator[Change | None]:
        if Policy.of(program).has_new_actions:
            yield drop_named(program, [OLD_ACTION])
        yield settle_counters(program)
        for scores in Policy.view(program).log_probabilities:
            branches = branches_in(scores, self.branches or branch_sizes(scores))
            sample = self.actions == "sampled"
            yield put_indices(program, scores.name, branches, None, sample=sample)
        yield LeanPolicy(self.actions).apply(program)
        yield drop_named(program, POLICY_CONSTANTS)
        yield DropUnusedInputs().apply(program)
        if MEMORY_IN in Policy.view(program).inputs:
            yield WireState({MEMORY_IN: MEMORY_OUT}).apply(program)


@transform("keep_value_head")
class KeepValueHead:
    """Keep only a policy's value estimate, and the memory that it needs.

    A head that is not an output is found too, and becomes `value_estimate`. Put this step first,
    since every step removes what no output needs.

    Options:
        name: The tensor that holds the value. By default, one named like `value_estimate`.
    """

    name: str | None = None

    def apply(self, program: Program) -> Change:
        tensors = [*program.graph.own_tensors(), *program.outputs]
        head = find(self.name, tensors, "tensor") if self.name else _find_head(program)
        name, hidden = head.name, head not in program.outputs
        changes = [ExposeTensors((name,)).apply(program)] if hidden else []
        changes.append(KeepOutputs((name,), keep_constants=False).apply(program))
        if hidden or "/" in name:
            changes.append(rename_ports(program, {name: VALUE}))
        return Chain(changes)


def _find_head(program: Program) -> Tensor:
    for pattern in VALUE_NAMES:
        for tensors in (program.outputs, program.graph.own_tensors()):
            found = [t for t in tensors if t.producer and re.fullmatch(pattern, bare(t.name))]
            if len(found) == 1:
                return found[0]
            if found:
                message = f"there are several value heads: {listing(t.name for t in found)}"
                raise SurgeryError(message, "choose one with the option `name`")
    raise SurgeryError(
        "the model holds no value head; PyTorch's ML-Agents trainers export none",
        "if it has one under another name, give that in the option `name`",
    )
