"""A policy in ML-Agents' own words, as plain values for `inspect`."""

from dataclasses import dataclass

from surgery.checker import check
from surgery.checker.target import Target, builtin_targets, load_target
from surgery.core.base.errors import SurgeryError
from surgery.core.program import Port, Program
from surgery.transforms.policy.shared.contract import DISCRETE, SIZE_CONSTANTS, TWINS, Policy
from surgery.transforms.policy.shared.discrete import branch_sizes


@dataclass(frozen=True)
class PolicyOverview:
    version: int | None
    observations: tuple[Port, ...]
    continuous_actions: int | None  # None where the graph does not show it
    discrete_branches: tuple[int, ...] | None
    memory_size: int
    deterministic_inference: bool
    unread_outputs: tuple[str, ...]
    packages: dict[str, tuple[str, ...]]  # each target with the rules that the policy breaks


def describe_policy(program: Program) -> PolicyOverview | None:
    policy = Policy.view(program)
    if not policy.is_recognised:
        return None
    width = (policy.continuous.shape or ("?",))[-1] if policy.continuous else 0
    targets = map(load_target, builtin_targets())
    return PolicyOverview(
        policy.version,
        tuple(map(Port.of, policy.observations.values())),
        width if isinstance(width, int) else None,
        _branches(policy),
        policy.number("memory_size") or 0,
        any(twin in policy.outputs for twin in TWINS.values()),
        tuple(name for name in policy.outputs if not policy.reads(name)),
        {target.name: _broken(program, target) for target in targets if target.ml_agents_version},
    )


def _branches(policy: Policy) -> tuple[int, ...] | None:
    if not policy.discrete and not policy.log_probabilities:
        return ()
    if not policy.log_probabilities:
        return policy.numbers(SIZE_CONSTANTS[DISCRETE]) or None
    try:
        return tuple(branch_sizes(policy.log_probabilities[0]))
    except SurgeryError:
        return None


def _broken(program: Program, target: Target) -> tuple[str, ...]:
    findings = check(program, target)
    return tuple(dict.fromkeys(found.rule for found in findings if found.severity == "error"))
