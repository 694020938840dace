"""A policy from another trainer, in version 3 of ML-Agents' contract."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import field

import numpy as np

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.changes import Chain, Change, Converted
from surgery.core.contract.steps import transform
from surgery.core.graph import Tensor, is_float
from surgery.core.graph.names import bare
from surgery.core.program import Port, Program
from surgery.rewrite import adapt_output
from surgery.transforms.interface.change_dtype import ChangeDtype
from surgery.transforms.interface.rename import rename_ports
from surgery.transforms.interface.select_outputs import drop_outputs
from surgery.transforms.policy.free_batch import FreeBatch
from surgery.transforms.policy.pack_memory import PackMemory, state_pairs
from surgery.transforms.policy.shared.contract import CONTINUOUS, DISCRETE, MASKS, Policy, width_of
from surgery.transforms.policy.shared.discrete import (
    ActionBranch,
    branches_in,
    logits_of,
    pickers_of,
    put_indices,
)
from surgery.transforms.policy.shared.edits import add_masks, settle
from surgery.transforms.policy.write_policy_constants import WritePolicyConstants

ACTION_NAME = re.compile(r"(\w+_)?actions?|(action_)?(mu|mean)", re.IGNORECASE)
SCORES_NAME = re.compile(r"(\w+_)?logits|q_?values|q", re.IGNORECASE)


@transform("wrap_policy")
class WrapPolicy:
    """Wrap a policy from Stable-Baselines3, CleanRL or your own trainer so that ML-Agents runs it.

    The result has `obs_N` inputs, `action_masks` that take effect, the action outputs, the
    constants, a free batch, and its state packed into [batch, 1, M]. Other outputs are dropped.

    Options:
        observations: The inputs, in the order of the agent's sensors, which Unity sorts by name.
            By default, every input but the state.
        continuous: The output that holds continuous actions.
        discrete: The output that holds discrete actions: indices, logits or Q-values. Without
            either option, the one output that is named like an action is taken.
        branches: How logits or Q-values divide into branches. By default they are one.
        sample: Sample discrete actions, or take the best. By default indices are picked as they
            were, logits are sampled, and the best Q-value is taken.
        state: Each state input with the output that feeds it. By default they are found.
    """

    observations: tuple[str, ...] = ()
    continuous: str | None = None
    discrete: str | None = None
    branches: tuple[int, ...] = ()
    sample: bool | None = None
    state: Mapping[str, str] = field(default_factory=dict)

    def apply(self, program: Program) -> Change:
        if Policy.view(program).is_recognised:
            message = "this is an ML-Agents policy already"
            raise SurgeryError(message, "use upgrade_policy for a newer package")
        return Chain(list(self._edits(program)))

    def _edits(self, program: Program) -> Iterator[Change | None]:
        continuous, discrete = self._actions(program)
        state = state_pairs(program, self.state)
        observations = self._observations(program, state)
        kept = {continuous, discrete, *state.values()}
        others = [tensor for tensor in program.outputs if tensor.name not in kept]
        yield drop_outputs(program, others, keep_inputs=True)
        layered = [tensor for tensor in map(program.find_input, state) if tensor.rank == 3]
        yield FreeBatch({tensor.name: _batch_axis(tensor) for tensor in layered}).apply(program)
        yield ChangeDtype(dict.fromkeys(observations, "float32")).apply(program)
        if discrete:
            yield from self._put_discrete(program, program.find_output(discrete))
        if continuous:
            yield _as_rows(program, program.find_output(continuous))
            yield rename_ports(program, {continuous: CONTINUOUS})
        if state:
            yield PackMemory(state).apply(program)
        yield rename_ports(program, {name: f"obs_{i}" for i, name in enumerate(observations)})
        settle(program)
        yield WritePolicyConstants().apply(program)

    def _actions(self, program: Program) -> tuple[str | None, str | None]:
        if self.continuous or self.discrete:
            continuous = self.continuous and program.find_output(self.continuous).name
            return continuous, self.discrete and program.find_output(self.discrete).name
        for pattern in (ACTION_NAME, SCORES_NAME):
            found = [t for t in program.outputs if pattern.fullmatch(bare(t.name))]
            if len(found) == 1:
                is_continuous = pattern is ACTION_NAME and is_float(found[0].dtype)
                return (found[0].name, None) if is_continuous else (None, found[0].name)
        raise SurgeryError(
            f"which output holds the actions is unclear: {listing(map(Port.of, program.outputs))}",
            "name it in the option `continuous` or `discrete`",
        )

    def _observations(self, program: Program, state: Mapping[str, str]) -> list[str]:
        fed = [t for t in program.inputs if t.name not in state and t.name != MASKS]
        chosen = [program.find_input(name) for name in self.observations] or fed
        unfit = [t for t in fed if t not in chosen or t.rank not in (2, 3, 4)]
        if unfit or not chosen or len(chosen) != len(fed):
            raise SurgeryError(
                f"no sensor can feed {listing(map(Port.of, unfit or chosen)) or 'this model'}",
                "list each input once in `observations` or `state`, or pin it with pin_inputs",
            )
        return [tensor.name for tensor in chosen]

    def _put_discrete(self, program: Program, output: Tensor) -> Iterator[Change]:
        if is_float(output.dtype):
            branches = branches_in(output, self.branches or [width_of(output)])
            sampled = not output.name.lower().startswith("q")
        else:
            pickers = pickers_of(output)
            scores = [logits_of(node) for node in pickers]
            branches = [ActionBranch(tensor, range(width_of(tensor))) for tensor in scores]
            sampled = any(node.op == "Multinomial" for node in pickers)
        width = sum(len(branch.columns) for branch in branches)
        masks = Policy.view(program).inputs.get(MASKS) or add_masks(program, width)
        sample = sampled if self.sample is None else self.sample
        yield put_indices(program, DISCRETE, branches, masks, sample=sample)
        if output in program.outputs:
            yield drop_outputs(program, [output], keep_inputs=True)


def _as_rows(program: Program, output: Tensor) -> Change | None:
    """Give an output one float32 row per agent."""
    if output.rank == 2 and output.dtype == np.float32:
        return None
    name, rows = output.name, [-1, 1 if output.rank == 1 else width_of(output)]
    adapt_output(program, output, lambda b, x: b.cast(b.reshape(x, rows), np.float32))
    return Converted(outputs={name: lambda value: value.reshape(rows).astype(np.float32)})


def _batch_axis(state: Tensor) -> int:
    """Recurrent layers keep state as [layers, batch, width]."""
    return 0 if state.shape and isinstance(state.shape[0], str) else 1
