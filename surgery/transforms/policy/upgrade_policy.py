"""Version 2 of ML-Agents' contract becomes version 3."""

from collections.abc import Iterator

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.changes import Chain, Change
from surgery.core.contract.steps import transform
from surgery.core.graph.conventions import POLICY_CONSTANTS
from surgery.core.graph.names import bare
from surgery.core.program import Program
from surgery.transforms.interface.rename import rename_ports
from surgery.transforms.policy.free_batch import FreeBatch
from surgery.transforms.policy.pack_memory import PackMemory
from surgery.transforms.policy.shared import contract
from surgery.transforms.policy.shared.contract import COUNTERS, MASKS, Policy, width_of
from surgery.transforms.policy.shared.discrete import branch_sizes, branches_in, put_indices
from surgery.transforms.policy.shared.edits import add_masks, drop_named, settle, settle_counters
from surgery.transforms.policy.shared.previous_action import remember_previous_action
from surgery.transforms.policy.shared.sensors import Sensor, one_input_per_sensor
from surgery.transforms.policy.write_policy_constants import WritePolicyConstants


@transform("upgrade_policy")
class UpgradePolicy:
    """Upgrade a policy of ML-Agents 1.x, which has version 2, for the packages from 2.0 on.

    Each sensor gets an input `obs_N`, images take their channels first, discrete actions are
    sampled in the model, the memory becomes [batch, 1, M], and `sequence_length` becomes 1.
    `prev_action` moves to the end of the memory. `epsilon` stays, as every package fills it.

    Options:
        sensors: The agent's sensors, sorted by name as Unity sorts them: the size of each vector
            sensor, or `visual`. By default the images come first, then one vector sensor.
        branches: The sizes of the discrete branches, where the graph does not show them.
    """

    sensors: tuple[Sensor, ...] = ()
    branches: tuple[int, ...] = ()

    def apply(self, program: Program) -> Change | None:
        version = Policy.of(program).version
        if version == 3:
            program.notes.append("the policy has version 3 already")
            return None
        if version != 2:
            message = f"only version 2 can be upgraded, and this policy has {version or 'none'}"
            raise SurgeryError(message, "export it with a trainer from 0.7 on, or train it again")
        return Chain(list(self._edits(program)))

    def _edits(self, program: Program) -> Iterator[Change | None]:
        yield settle_counters(program)
        yield FreeBatch().apply(program)
        if read := [name for name in COUNTERS if name in Policy.view(program).inputs]:
            raise SurgeryError(
                f"the policy reads {listing(read)}, and package 3 cannot feed integers",
                "stay on package 1.x, or train the policy again with a PyTorch trainer",
            )
        ports = [tensor.name for tensor in (*program.inputs, *program.outputs)]
        yield rename_ports(program, {name: bare(name) for name in ports if name != bare(name)})
        yield from self._upgrade_actions(program)
        if contract.PREVIOUS_ACTION in Policy.view(program).inputs:
            yield remember_previous_action(program)
        elif Policy.view(program).number("memory_size"):
            yield PackMemory().apply(program)
        yield from one_input_per_sensor(program, self.sensors)
        yield drop_named(program, POLICY_CONSTANTS)
        settle(program)
        yield WritePolicyConstants().apply(program)

    def _upgrade_actions(self, program: Program) -> Iterator[Change]:
        policy = Policy.view(program)
        if scores := policy.discrete:
            branches = branches_in(scores, self.branches or branch_sizes(scores))
            masks = None if MASKS in policy.inputs else add_masks(program, width_of(scores))
            yield put_indices(program, contract.DISCRETE, branches, masks, sample=True)
        if policy.continuous and not policy.has_new_actions:
            yield rename_ports(program, {contract.OLD_ACTION: contract.CONTINUOUS})
        yield drop_named(program, [contract.OLD_ACTION])
