"""Version 2's `prev_action`, which package 3 cannot feed, rides in the memory instead."""

from functools import partial

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Chain, Change, Derived, Formula
from surgery.core.program import Program
from surgery.rewrite import Builder
from surgery.transforms.policy.pack_memory import PackMemory, state_pairs
from surgery.transforms.policy.shared.contract import DISCRETE, PREVIOUS_ACTION, Policy, width_of
from surgery.transforms.policy.shared.edits import put_output


def remember_previous_action(program: Program) -> Change:
    """Pack the memory, with the sampled actions at its end.

    C# starts the memory at zero, as it did the previous action.
    """
    policy = Policy.view(program)
    previous, actions = policy.inputs[PREVIOUS_ACTION], policy.outputs.get(DISCRETE)
    if actions is None or previous.rank != 2 or width_of(previous) != width_of(actions):
        raise SurgeryError(
            f"the policy reads {PREVIOUS_ACTION}, which does not match its discrete actions",
            "stay on package 1.x, or train the policy again with a PyTorch trainer",
        )
    name, dtype = program.tensor_names.fresh("next_action"), np.dtype(previous.dtype)
    state = state_pairs(program, {}) | {previous.name: name}
    put_output(program, name, Builder(program, name).cast(actions, dtype))
    copied = Derived({name: Formula((DISCRETE,), partial(np.asarray, dtype=dtype))})
    program.notes.append(
        f"the memory now ends in the sampled actions, in the place of {PREVIOUS_ACTION}; "
        "for greedy ones use lean_policy's `actions: deterministic`, not Deterministic Inference"
    )
    return Chain([copied, PackMemory(state).apply(program)])
