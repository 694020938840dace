"""The constants that ML-Agents reads when it loads a policy."""

from collections.abc import Iterator

import numpy as np

from surgery.checker import Finding, Fix, Phase, Target, rule
from surgery.checker.findings import Safety
from surgery.checker.rules.ml_agents.observations import with_free_sizes
from surgery.core.graph import Constant, Tensor
from surgery.core.program import Program
from surgery.transforms.policy.shared.contract import (
    CONTINUOUS,
    DISCRETE,
    MASKS,
    OLD_ACTION,
    SIZE_CONSTANTS,
    Policy,
)
from surgery.transforms.policy.upgrade_policy import UpgradePolicy
from surgery.transforms.policy.wrap_policy import WrapPolicy
from surgery.transforms.policy.write_policy_constants import WritePolicyConstants

HARM_IF_MISSING = {
    "version_number": "the package throws at load, and blames an old trainer",
    "memory_size": "the package warns or throws, and a recurrent policy loses its memory",
}
OLD_CONSTANTS = ("is_continuous_control", "action_output_shape")  # those of `action`
UPGRADE = Fix(
    UpgradePolicy(),
    safety="interface",
    phase=Phase.PIN,
    effect="the policy has version 3, with one input obs_N per sensor; if the agent has several "
    "vector sensors, give their sizes in upgrade_policy's option `sensors`",
)
REWRITE_CONSTANTS = Fix(
    WritePolicyConstants(),
    safety="interface",
    phase=Phase.FOLD,
    effect="the constants are float outputs",
)


@rule("not-a-policy")
def not_a_policy(
    program: Program, target: Target, *, wrap: WrapPolicy | None = None
) -> Iterator[Finding]:
    """The model has neither ML-Agents' constants nor its names.

    `wrap_policy` gives them to a policy from another trainer, for package 2 and later. Only you
    know which input belongs to which sensor, so `fix` runs it only with `--allow-inexact`, or with
    its options in `--wrap`, which fills the setting `wrap`.
    """
    if not Policy.view(program).is_foreign:
        return
    message = "the model is not an ML-Agents policy"
    if target.ml_agents_version == 1:
        yield Finding(None, message, help="use package 2.0 or later, for which fix can wrap it")
    elif unsized := with_free_sizes(program):  # the options for sizes go by the present names
        yield Finding(None, f'{message}, and "{unsized[0].name}" needs its sizes before it is one')
    else:
        order = "the order given" if wrap and wrap.observations else "their present order"
        effect = f"the inputs become obs_0, obs_1, ... in {order}"
        safety: Safety = "interface" if wrap else "inexact"
        fix = Fix(wrap or WrapPolicy(), safety=safety, phase=Phase.PIN, effect=effect)
        yield Finding(None, message, fix)


@rule("policy-version", errors=[r"trained with an? (older|newer) version", "recurrent neural net"])
def policy_version(
    program: Program, target: Target, *, newest: int = 3, upgrade: bool = False
) -> Iterator[Finding]:
    """The package does not load this version of the contract.

    Package 1.x loads version 2. Later ones load version 3, and version 2 without a memory. With
    the setting `upgrade`, `fix` upgrades those too.
    """
    policy = Policy.view(program)
    version = policy.version
    if version is not None and not 2 <= version <= newest:
        help = "use a newer package" if version > newest else "export it with a newer trainer"
        yield Finding("version_number", f"is {version}, which this package refuses", help=help)
    elif version == 2 and newest > 2 and policy.number("memory_size"):
        message = "is 2, and only package 1.x runs such a policy's memory"
        yield Finding("version_number", message, UPGRADE)
    elif version == 2 and upgrade:
        message = "is 2, a format that this package keeps only for old models"
        yield Finding("version_number", message, UPGRADE, severity="warning")


@rule("policy-constant", errors=[r"Required constant", r"does not contain .*Output Shape Node"])
def policy_constant(
    program: Program, target: Target, *, typed_outputs: bool = False
) -> Iterator[Finding]:
    """A constant that ML-Agents reads at load is missing, or is in a form that it cannot read.

    General tools delete them, since nothing in the graph reads them, and so do the importers unless
    they are outputs. Only package 1 also finds a Constant node. From package 3 on (`typed_outputs`)
    they have to be floats, but `is_continuous_control` and `action_output_shape` integers.
    """
    policy = Policy.view(program)
    for name in _required(policy):
        constant = policy.constants.get(name)
        wanted = "i" if name in OLD_CONSTANTS else "f"
        if constant is None:
            harm = HARM_IF_MISSING.get(name, "the agents get no such actions")
            yield Finding(name, f"is missing, so {harm}", REWRITE_CONSTANTS)
        elif name not in policy.outputs and not _survives_unread(constant, target):
            yield Finding(name, "is no output, so the package cannot find it", REWRITE_CONSTANTS)
        elif typed_outputs and np.dtype(constant.dtype).kind != wanted:
            message = f"is {constant.dtype}, which the package cannot read"
            fix = REWRITE_CONSTANTS if wanted == "f" else UPGRADE
            yield Finding(name, message, fix, importer_error="InvalidCastException")


def _survives_unread(constant: Tensor, target: Target) -> bool:
    is_node = isinstance(constant, Constant) and constant.saved_node is not None
    return target.ml_agents_version == 1 and is_node and not constant.consumers


def _required(policy: Policy) -> list[str]:
    if policy.is_foreign:
        return []
    if not policy.has_new_actions:
        return [*HARM_IF_MISSING, *(OLD_CONSTANTS if OLD_ACTION in policy.outputs else ())]
    kinds = {CONTINUOUS: policy.continuous, DISCRETE: policy.discrete}
    return [*HARM_IF_MISSING, *(SIZE_CONSTANTS[kind] for kind, output in kinds.items() if output)]


@rule("policy-action-size")
def policy_action_size(program: Program, target: Target) -> Iterator[Finding]:
    """An action output or the mask is not as wide as the constants say.

    ML-Agents compares the constants with the agent's settings, and then trusts the tensors.
    """
    policy = Policy.view(program)
    continuous, branches = (policy.numbers(SIZE_CONSTANTS[k]) for k in (CONTINUOUS, DISCRETE))
    discrete = sum(branches) if policy.version == 2 else len(branches)
    for tensor, width in (
        (policy.outputs.get(CONTINUOUS), sum(continuous)),
        (policy.outputs.get(DISCRETE), discrete),
        (policy.inputs.get(MASKS), sum(branches)),
    ):
        found = tensor.shape[-1] if tensor and tensor.shape else None
        if width and isinstance(found, int) and found != width:
            message = f"has {found} columns, and the constants call for {width}"
            yield Finding(tensor, message, help="start again from the trainer's export")
