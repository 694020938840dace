"""What ML-Agents fetches from a policy at each decision."""

from collections.abc import Iterator

from surgery.checker import Finding, Fix, Phase, Target, rule
from surgery.core.graph import is_float
from surgery.core.program import Program
from surgery.transforms.interface.change_dtype import ChangeDtype
from surgery.transforms.interface.rename import Rename
from surgery.transforms.interface.select_outputs import DropOutputs
from surgery.transforms.policy.lean_policy import LeanPolicy
from surgery.transforms.policy.shared import contract
from surgery.transforms.policy.shared.contract import Policy

START_AGAIN = "start again from the trainer's export, and use the recipe policy-inference"
BAD_CAST = "InvalidCastException"


@rule("policy-action", errors=[r"does not contain any Action Output Node"])
def policy_action(
    program: Program, target: Target, *, needs_old_name: bool = False
) -> Iterator[Finding]:
    """An action output is missing, so ML-Agents throws or leaves those actions at zero.

    A `deterministic_*` twin does not stand in for it unless Deterministic Inference is ticked, and
    never in Barracuda's packages. Packages before 1.7 (`needs_old_name`) know only `action`.
    """
    policy = Policy.view(program)
    if policy.is_foreign:
        return
    if not policy.has_new_actions and contract.OLD_ACTION not in policy.outputs:
        yield Finding(None, "the policy has no action output", help=START_AGAIN)
    elif needs_old_name and contract.OLD_ACTION not in policy.outputs:
        message = "is missing, and packages before 1.7 need it"
        yield Finding(contract.OLD_ACTION, message, severity="warning")
    if not policy.has_new_actions:
        old = policy.outputs.get(contract.OLD_ACTION)
        if old and old.dtype and not is_float(old.dtype):
            message = "holds indices, and the packages read floats under that name"
            yield Finding(old, message, help="export it with a newer trainer")
        return
    for name, twin in contract.TWINS.items():
        if name not in policy.outputs and twin in policy.outputs:
            rename = Rename(outputs={policy.outputs[twin].name: name})
            fix = Fix(rename, safety="interface", phase=Phase.PIN, effect=f"{twin} is now {name}")
            yield Finding(name, f"is missing, and only {twin} is there", fix)
        elif name not in policy.outputs and any(policy.numbers(contract.SIZE_CONSTANTS[name])):
            yield Finding(name, "is missing, so those actions stay zero", help=START_AGAIN)


@rule("policy-action-type")
def policy_action_type(
    program: Program, target: Target, *, typed_outputs: bool = False
) -> Iterator[Finding]:
    """An action output has the wrong element type or rank.

    Each is [batch, n]. Continuous actions are floats. From package 3 on (`typed_outputs`),
    version 3's discrete actions have to be integers.
    """
    policy = Policy.view(program)
    if policy.version != 3:
        return
    for kind in contract.TWINS:
        needs_floats = kind == contract.CONTINUOUS
        for output in filter(None, map(policy.outputs.get, (kind, contract.TWINS[kind]))):
            if output.rank not in (None, 2):
                message = f"has rank {output.rank}, and ML-Agents reads [batch, n]"
                yield Finding(output, message, help=START_AGAIN)
            elif typed_outputs and output.dtype and is_float(output.dtype) != needs_floats:
                branches = len(policy.numbers(contract.SIZE_CONSTANTS[contract.DISCRETE]))
                indices = kind == contract.DISCRETE and output.shape and output.shape[1] == branches
                cast = ChangeDtype(outputs={output.name: "int64"})
                fix = Fix(cast, safety="interface", effect=f"{output.name} is int64")
                message = f"is {output.dtype}, which the package cannot read"
                yield Finding(output, message, fix if indices else None, importer_error=BAD_CAST)


@rule("policy-output-name")
def policy_output_name(program: Program, target: Target) -> Iterator[Finding]:
    """Package 3 takes any output whose name contains an action's name for that action."""
    policy = Policy.view(program)
    for name, output in policy.outputs.items():
        for kind in contract.TWINS:
            if kind in name and not policy.reads(name) and kind not in policy.outputs:
                drop = DropOutputs((output.name,), keep_inputs=True)
                fix = Fix(drop, safety="interface", effect=f"{name} is gone")
                yield Finding(output, f"is taken for {kind}, which the policy lacks", fix)


@rule("policy-unread-output", severity="note")
def policy_unread_output(program: Program, target: Target) -> Iterator[Finding]:
    """ML-Agents never reads this output, but Unity computes it at every decision."""
    policy = Policy.view(program)
    for name, output in policy.outputs.items():
        if not policy.reads(name) and not policy.is_foreign:
            drop = DropOutputs((output.name,), keep_inputs=True)
            fix = Fix(drop, safety="interface", effect=f"{name} is gone", optional=True)
            yield Finding(output, "is computed and never read", fix)


@rule("policy-without-twin", severity="note", errors=[r"Uncheck `Deterministic inference`"])
def policy_without_twin(program: Program, target: Target) -> Iterator[Finding]:
    """Without its `deterministic_*` output, a policy gives no actions if that option is ticked."""
    policy = Policy.view(program)
    for name, twin in contract.TWINS.items():
        if policy.version == 3 and name in policy.outputs and twin not in policy.outputs:
            effect = f"{twin} is added"
            fix = Fix(LeanPolicy("both"), safety="interface", effect=effect, optional=True)
            yield Finding(twin, "is missing, so leave Deterministic Inference unticked", fix)


@rule("policy-tail")
def policy_tail(program: Program, target: Target) -> Iterator[Finding]:
    """ML-Agents runs the model file alone, so nothing would run a tail."""
    if program.tail:
        yield Finding(None, "part of the policy is in a tail", help="leave split_tail out")
