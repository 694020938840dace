"""A policy from another trainer, in version 3 of ML-Agents' contract."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import field

import numpy as np

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.changes import Chain, Change, Converted, Dropped
from surgery.core.contract.steps import transform
from surgery.core.graph import Tensor, upstream
from surgery.core.graph.names import bare
from surgery.core.program import Port, Program
from surgery.rewrite import adapt_output
from surgery.transforms.interface.rename import rename_ports
from surgery.transforms.interface.reshape_ports import ReshapePorts
from surgery.transforms.interface.select_outputs import drop_outputs
from surgery.transforms.policy.feed_floats import FeedFloats
from surgery.transforms.policy.free_batch import FreeBatch
from surgery.transforms.policy.pack_memory import PackMemory, state_pairs
from surgery.transforms.policy.shared.contract import CONTINUOUS, DISCRETE, MASKS, Policy, width_of
from surgery.transforms.policy.shared.discrete import (
    ActionBranch,
    branches_by_row,
    branches_in,
    logits_of,
    pickers_of,
    put_indices,
)
from surgery.transforms.policy.shared.edits import add_masks, settle
from surgery.transforms.policy.shared.heads import (
    Heads,
    find_heads,
    holds_probabilities,
    is_picked,
    score_parts,
    source_of,
)
from surgery.transforms.policy.shared.masks import Mask, find_mask, take_float_mask
from surgery.transforms.policy.shared.sensors import sensor_shape
from surgery.transforms.policy.write_policy_constants import WritePolicyConstants

IDLE_NAME = re.compile(r"(state_ins?|seq_lens)(:0)?")


@transform("wrap_policy")
class WrapPolicy:
    """Wrap a policy from Stable-Baselines3, CleanRL or your own trainer so that ML-Agents runs it.

    The result has `obs_N` inputs, `action_masks` that take effect, the action outputs, the
    constants, a free batch, and its state packed into [batch, 1, M]. Other outputs are dropped, and
    so is state that is only handed back. A mask of the policy's own becomes `action_masks`.

    Options:
        observations: The inputs, in the order of the agent's sensors, which Unity sorts by name.
            By default, every input but the state and the mask.
        continuous: The output that holds continuous actions.
        discrete: The output, or outputs, with discrete actions: indices, logits, probabilities or
            Q-values. Without either option, the outputs' names and last ops decide.
        branches: How one output of scores divides into branches. By default, each Softmax is one.
        sample: Sample discrete actions, or take the best. By default indices are picked as they
            were, logits are sampled, and the best Q-value is taken.
        state: Each state input with the output that feeds it. By default they are found.
    """

    observations: tuple[str, ...] = ()
    continuous: str | None = None
    discrete: str | tuple[str, ...] | None = None
    branches: tuple[int, ...] = ()
    sample: bool | None = None
    state: Mapping[str, str] = field(default_factory=dict)

    def apply(self, program: Program) -> Change:
        if Policy.view(program).is_recognised:
            message = "this is an ML-Agents policy already"
            raise SurgeryError(message, "use upgrade_policy for a newer package")
        return Chain(list(self._edits(program)))

    def _edits(self, program: Program) -> Iterator[Change | None]:
        state = state_pairs(program, self.state)
        idle = [] if self.state else _idle_inputs(program, self.observations)
        state = {name: output for name, output in state.items() if name not in idle}
        heads = self._heads(program, state)
        continuous = heads.continuous and heads.continuous.name
        discrete = [tensor.name for tensor in heads.discrete]
        kept = {continuous, *discrete, *state.values()}
        others = [tensor for tensor in program.outputs if tensor.name not in kept]
        yield drop_outputs(program, others, keep_inputs=True)
        program.graph.inputs = [t for t in program.graph.inputs if t.name not in idle]
        yield Dropped(inputs=tuple(idle))
        mask = self._mask(program, heads, state)
        observations = self._observations(program, {*state, *([mask.tensor.name] if mask else [])})
        layered = [tensor for tensor in map(program.find_input, state) if tensor.rank == 3]
        yield FreeBatch({tensor.name: _batch_axis(tensor) for tensor in layered}).apply(program)
        yield from FeedFloats(tuple(observations)).apply(program)
        shapes = {name: sensor_shape(program.find_input(name)) for name in observations}
        yield ReshapePorts({name: shape for name, shape in shapes.items() if shape}).apply(program)
        if mask:
            name = mask.tensor.name
            yield take_float_mask(program, mask)
            yield rename_ports(program, {name: MASKS} if name != MASKS else {})
        if discrete:
            yield from self._put_discrete(program, list(map(program.find_output, discrete)))
        if continuous:
            yield _as_rows(program, program.find_output(continuous))
            yield rename_ports(program, {continuous: CONTINUOUS})
        if state:
            yield PackMemory(state).apply(program)
        yield rename_ports(program, {name: f"obs_{i}" for i, name in enumerate(observations)})
        settle(program)
        yield WritePolicyConstants().apply(program)

    def _heads(self, program: Program, state: Mapping[str, str]) -> Heads:
        if self.continuous or self.discrete:
            names = [self.discrete] if isinstance(self.discrete, str) else self.discrete or ()
            continuous = program.find_output(self.continuous) if self.continuous else None
            return Heads(continuous, list(map(program.find_output, names)))
        outputs = [t for t in program.outputs if t.name not in state.values()]
        heads = find_heads(program, [t for t in outputs if not _is_echo(t, program)] or outputs)
        readings = [f'"{t.name}" for discrete actions' for t in heads.discrete]
        if heads.continuous:
            readings.insert(0, f'"{heads.continuous.name}" for continuous actions')
        program.notes.append(f"took {listing(readings)}")
        return heads

    def _mask(self, program: Program, heads: Heads, state: Mapping[str, str]) -> Mask | None:
        """One that is named as in ML-Agents counts even if the graph does not show its sense."""
        free = [t for t in program.inputs if t.name not in (*state, *self.observations)]
        named = next((Mask(t, allows=True) for t in free if bare(t.name) == MASKS), None)
        found = find_mask(program, heads.discrete, [named.tensor] if named else free)
        return found or named

    def _observations(self, program: Program, others: Collection[str]) -> list[str]:
        fed = [t for t in program.inputs if t.name not in others]
        chosen = [program.find_input(name) for name in self.observations] or fed
        unfit = [t for t in fed if t not in chosen or not t.rank]
        if unfit or not chosen or len(chosen) != len(fed):
            raise SurgeryError(
                f"no sensor can feed {listing(map(Port.of, unfit or chosen)) or 'this model'}",
                "list each input once in the option `observations` or `state` (--wrap for fix); "
                "or make it a constant with --pin NAME=VALUE (pin_inputs in a recipe)",
            )
        return [tensor.name for tensor in chosen]

    def _put_discrete(self, program: Program, outputs: Sequence[Tensor]) -> Iterator[Change]:
        scores: list[Tensor] = []
        drawn_from: list[Tensor] = []  # Multinomial takes whatever it reads for logits
        sampled = False
        for output in outputs:
            if is_picked(output):
                pickers = pickers_of(output)
                scores += map(logits_of, pickers)
                drawn_from += [logits_of(node) for node in pickers if node.op == "Multinomial"]
            else:
                scores += score_parts(output)
                sampled |= not output.name.lower().startswith("q")
        branches = self._branches(scores, outputs)
        width = sum(len(branch.columns) for branch in branches)
        masks = Policy.view(program).inputs.get(MASKS) or add_masks(program, width)
        if width_of(masks) != width:
            message = f"the mask {Port.of(masks)} does not cover all {width} discrete actions"
            raise SurgeryError(message, "export the policy with one mask for all branches, or none")
        sample = bool(sampled or drawn_from) if self.sample is None else self.sample
        if sample:
            odds = [t for t in scores if t not in drawn_from and holds_probabilities(t)]
            branches = [each._replace(as_probabilities=each.scores in odds) for each in branches]
        yield put_indices(program, DISCRETE, branches, masks, sample=sample)
        if replaced := [output for output in outputs if output in program.outputs]:
            yield drop_outputs(program, replaced, keep_inputs=True)

    def _branches(self, scores: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[ActionBranch]:
        """`branches` divides what the graph leaves in one piece."""
        if self.branches and len(scores) == 1 and not is_picked(outputs[0]):
            return branches_in(scores[0], self.branches)
        return [branch for tensor in scores for branch in branches_by_row(tensor)]


def _idle_inputs(program: Program, observations: Collection[str]) -> list[str]:
    """State that is only there to fit a signature, as Godot RL's `state_ins` is."""
    working = [tensor for tensor in program.outputs if not _is_echo(tensor, program)]
    needed = upstream(working)[1]
    return [
        tensor.name
        for tensor in program.inputs
        if tensor not in needed
        and tensor.name not in observations
        and (tensor.consumers or tensor in program.outputs or IDLE_NAME.fullmatch(tensor.name))
    ]


def _is_echo(output: Tensor, program: Program) -> bool:
    """Whether it hands an input back."""
    return source_of(output) in program.inputs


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
