"""The constants that describe a policy to ML-Agents."""

import math

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Change
from surgery.core.contract.steps import transform
from surgery.core.graph import Tensor
from surgery.core.graph.names import bare
from surgery.core.program import Program
from surgery.transforms.policy.shared import contract
from surgery.transforms.policy.shared.contract import SIZE_CONSTANTS, Policy, width_of
from surgery.transforms.policy.shared.discrete import logits_of, pickers_of
from surgery.transforms.policy.shared.edits import put_constants


@transform("write_policy_constants")
class WritePolicyConstants:
    """Write `version_number`, `memory_size` and the action shapes of an ML-Agents policy anew.

    They are read off the inputs and outputs, and written as the float outputs that every package
    accepts. This repairs a policy that another tool has stripped.
    """

    def apply(self, program: Program) -> Change:
        policy = Policy.view(program)
        if program.tail and any(policy.reads(bare(t.name)) for t in program.tail.outputs):
            note = "the constants leave out the tail's outputs: move that step earlier"
            program.notes.append(note)
        continuous, discrete = policy.continuous, policy.discrete
        if not policy.observations or not (continuous or discrete):
            message = "the observations or the actions do not have ML-Agents' names"
            raise SurgeryError(message, "use wrap_policy for a policy from another trainer")
        old = any(not name.startswith("obs_") for name in policy.observations)
        version = policy.version or (2 if old else 3)
        memory = policy.inputs.get(contract.MEMORY_IN)
        sizes = [dim for dim in (memory.shape or ())[1:] if isinstance(dim, int)] if memory else [0]
        values: dict[str, object] = {"version_number": [version], "memory_size": [math.prod(sizes)]}
        if continuous and policy.has_new_actions:
            values[SIZE_CONSTANTS[contract.CONTINUOUS]] = [width_of(continuous)]
        if discrete and policy.has_new_actions:
            values[SIZE_CONSTANTS[contract.DISCRETE]] = [_discrete_size(policy, discrete, version)]
        if action := policy.outputs.get(contract.OLD_ACTION):
            stated = policy.number("is_continuous_control")
            is_continuous = contract.MASKS not in policy.inputs if stated is None else bool(stated)
            values["is_continuous_control"] = [is_continuous]
            values["action_output_shape"] = [width_of(action)]
        return put_constants(program, values)


def _discrete_size(policy: Policy, actions: Tensor, version: int) -> int | tuple[int, ...]:
    """Version 2 states the sum of the branches, and version 3 each of them."""
    if version < 3:
        return width_of(actions)
    stated = policy.numbers(SIZE_CONSTANTS[contract.DISCRETE])
    return stated or tuple(width_of(logits_of(node)) for node in pickers_of(actions))
