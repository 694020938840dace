"""A policy with only what Unity reads."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.changes import Chain, Change, Derived, Formula
from surgery.core.contract.steps import transform
from surgery.core.program import Program
from surgery.transforms.policy.shared.contract import ACTIONS, DISCRETE, OLD_ACTION, TWINS, Policy
from surgery.transforms.policy.shared.discrete import branch_sizes, make_certain
from surgery.transforms.policy.shared.edits import drop_named, put_output, settle
from surgery.transforms.policy.shared.greedy import expect_plain_masks, put_greedy_outputs

Actions: TypeAlias = Literal["sampled", "deterministic", "both"]

NEWER_PACKAGES = ("ml-agents-2", "ml-agents-2.3", "ml-agents-3", "ml-agents-4")


@transform("lean_policy")
class LeanPolicy:
    """Drop the outputs of an ML-Agents policy that Unity never reads.

    Every input, the constants, the memory, the order of the outputs and the free batch are kept.

    Options:
        actions: `sampled` drops the `deterministic_*` twins. `deterministic` leaves no random node,
            and gives the greedy action under the usual names. `both` keeps both, and builds the
            twins that are missing.
        target: The package, such as `ml-agents-3`; by default, that of the recipe's target. From
            `ml-agents-2` on, version 2's `action` goes if the newer action outputs are there.
        branches: The sizes of version 2's discrete branches, where the graph does not show them.
    """

    actions: Actions = "sampled"
    target: str | None = None
    branches: tuple[int, ...] = ()

    def apply(self, program: Program) -> Change:
        if program.internal_outputs:
            raise SurgeryError("the model already has a tail", "move this step earlier")
        policy = Policy.of(program)
        if not policy.has_new_actions and OLD_ACTION not in policy.outputs:
            raise SurgeryError(
                f"the policy has no action output, only {listing(policy.outputs)}",
                f"rename the output that holds the actions to one of {listing(ACTIONS)}",
            )
        unread = [name for name in policy.outputs if not policy.reads(name)]
        if self.target in NEWER_PACKAGES and policy.has_new_actions:
            unread.append(OLD_ACTION)
        if self.actions == "sampled":
            unread += [twin for name, twin in TWINS.items() if name in policy.outputs]
        changes = [drop_named(program, unread)]
        if self.actions != "sampled":
            settle(program)
            expect_plain_masks(program)
            both = self.actions == "both"
            changes += _add_twins(program) if both else _make_greedy(program, self.branches)
        return Chain(changes)


def _add_twins(program: Program) -> Iterator[Change]:
    policy = Policy.view(program)
    missing = {
        twin: policy.outputs[name]
        for name, twin in TWINS.items()
        if name in policy.outputs and twin not in policy.outputs
    }
    if policy.log_probabilities:  # C# samples from these whatever is ticked
        missing.pop(TWINS[DISCRETE], None)
    if missing:
        yield put_greedy_outputs(program, missing)


def _make_greedy(program: Program, branches: Sequence[int]) -> Iterator[Change]:
    """A twin takes the usual name, as Barracuda's packages know the format by that name."""
    outputs = Policy.view(program).outputs
    twins = {name: outputs[twin] for name, twin in TWINS.items() if twin in outputs}
    names = {(outputs[name].name if name in outputs else name): t for name, t in twins.items()}
    rest = {t.name: t for t in outputs.values() if t.name not in names and t not in twins.values()}
    yield put_greedy_outputs(program, rest)
    yield Derived({name: Formula((twin.name,), lambda x: x) for name, twin in names.items()})
    for name, twin in names.items():
        put_output(program, name, twin)
    yield drop_named(program, TWINS.values())
    settle(program)
    for output in Policy.view(program).log_probabilities:
        yield make_certain(program, output, branches or branch_sizes(output))
