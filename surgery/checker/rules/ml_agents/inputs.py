"""What ML-Agents feeds a policy."""

from collections.abc import Iterator

from surgery.checker import Finding, Fix, Phase, Target, rule
from surgery.core.graph import Tensor, show_shape
from surgery.core.program import Program
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.policy.free_batch import EXPORT_FREE, FreeBatch
from surgery.transforms.policy.shared import contract
from surgery.transforms.policy.shared.contract import Policy

TRIAL_BATCH = 7


@rule("policy-input", errors=[r"unexpected input named", r"unknown tensor expected as input"])
def policy_input(
    program: Program, target: Target, *, floats_only: bool = False
) -> Iterator[Finding]:
    """The policy has an input that ML-Agents cannot feed, so it throws at the first decision.

    It knows the observations, `action_masks`, `recurrent_in` and `epsilon`. Until package 3
    (`floats_only`) it also feeds the integers `prev_action`, `sequence_length` and `batch_size`.
    """
    policy = Policy.view(program)
    if policy.is_foreign:
        return
    known = {*policy.observations, *contract.OTHER_INPUTS}
    if policy.version == 2:
        known |= {contract.MEMORY_IN + half for half in contract.MEMORY_HALVES}
    for name, tensor in policy.inputs.items():
        if name not in known:
            help = "pin it with --pin NAME=VALUE, or, if it is state, pack it into recurrent_in"
            yield Finding(tensor, "is not an input that ML-Agents feeds", help=help)
        elif target.ml_agents_version == 1 and policy.version == 2 and name.startswith("obs_"):
            message = "is for a buffer sensor, which package 1.0 lacks"
            yield Finding(tensor, message, help="use package 2.0 or later")
        elif floats_only and name in contract.INTEGER_INPUTS:
            message = "needs integers, and this package feeds every input as floats"
            help = "stay on package 1.x, or train the policy again with a PyTorch trainer"
            yield Finding(tensor, message, _pin_counter(name, tensor), help=help)
        elif fix := _pin_counter(name, tensor):
            message = "makes no difference in ML-Agents, and keeps sizes from being known"
            yield Finding(tensor, message, fix, severity="warning")
        elif policy.version == 3 and name in policy.observations and not name.startswith("obs_"):
            help = "rename each observation to obs_N, after its sensor's place"
            yield Finding(tensor, "is a name of version 2, and the policy has version 3", help=help)


def _pin_counter(name: str, tensor: Tensor) -> Fix | None:
    """C# always feeds a `sequence_length` of 1."""
    if name != "sequence_length" and (name not in contract.COUNTERS or tensor.consumers):
        return None
    pin = PinInputs({tensor.name: 1})
    return Fix(pin, safety="interface", phase=Phase.PIN, effect=f"{name} is no longer an input")


@rule("policy-missing-input", errors=[r"does not contain an? (Action Mask|Observation Placeh)"])
def policy_missing_input(program: Program, target: Target) -> Iterator[Finding]:
    """An observation or the action mask has been removed.

    The model still runs, but the inspector warns, and without the mask an agent takes actions that
    the game has forbidden.
    """
    policy, help = Policy.view(program), "start again from the export, and set keep_inputs: true"
    if policy.is_foreign:
        return
    if policy.discrete and contract.MASKS not in policy.inputs:
        yield Finding(contract.MASKS, "is missing, so no discrete action can be masked", help=help)
    places = {int(n.removeprefix("obs_")) for n in policy.observations if n.startswith("obs_")}
    if policy.version == 3:
        for place in sorted(set(range(len(places) or 1)) - places):
            yield Finding(f"obs_{place}", "is missing", severity="warning", help=help)


@rule("policy-batch")
def policy_batch(program: Program, target: Target) -> Iterator[Finding]:
    """The batch is fixed, so the policy works with one agent and throws with two.

    All agents that ask for a decision in the same step form one batch. The inspector does not warn.
    """
    policy = Policy.view(program)
    if policy.is_foreign:
        return
    fed = [t for name, t in policy.inputs.items() if name not in contract.COUNTERS]
    fixed = [tensor for tensor in fed if tensor.shape and isinstance(tensor.shape[0], int)]
    for tensor in fixed:
        fix = Fix(FreeBatch(), safety="interface", phase=Phase.PIN, effect="the batch is free")
        message = f"is {show_shape(tensor.shape)}, and its batch has to be free"
        yield Finding(tensor, message, fix, help=EXPORT_FREE)
    if not fixed:
        yield from _built_in_batch(program.copy())


def _built_in_batch(trial: Program) -> Iterator[Finding]:
    """Works out the shapes for several agents."""
    policy, known = Policy.view(trial), set(trial.inference.conflicts)
    for name, tensor in policy.inputs.items():
        if tensor.shape and name not in contract.COUNTERS:
            tensor.shape = (TRIAL_BATCH, *tensor.shape[1:])
    trial.inference.run(trial.graph)
    if broken := [node for node in trial.inference.conflicts if node not in known]:
        yield Finding(broken[0], "cannot run for several agents", help=EXPORT_FREE)
        return
    # Package 1.x takes version 2's memory from the LSTM itself, whatever its shape in the file.
    memories = [contract.MEMORY_OUT] if policy.version == 3 else []
    for name in (*contract.ACTIONS, *contract.TWINS.values(), *memories):
        output = policy.outputs.get(name)
        rows = output.shape[0] if output and output.shape else None
        if output and isinstance(rows, int) and rows != TRIAL_BATCH:
            message = f"is {show_shape(output.shape)} for {TRIAL_BATCH} agents"
            yield Finding(output, message, help=EXPORT_FREE)
