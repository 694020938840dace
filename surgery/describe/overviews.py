"""What `inspect` says of a model's recurrent layers, its tail and its policy, as plain values."""

import contextlib
from collections import Counter
from dataclasses import dataclass

from surgery.checker import check
from surgery.checker.target import Target, builtin_targets, load_target
from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import Step
from surgery.core.graph import show_shape
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.program import Port, Program
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.policy.shared.contract import DISCRETE, SIZE_CONSTANTS, TWINS, Policy
from surgery.transforms.policy.shared.discrete import branch_sizes
from surgery.transforms.recurrent.analysis import recurrences
from surgery.transforms.recurrent.analysis.layers import Layer, is_recurrent
from surgery.transforms.recurrent.analysis.lengths import length_of
from surgery.transforms.recurrent.analysis.repeated import repeated_value
from surgery.transforms.recurrent.step_recurrent import StepRecurrent
from surgery.transforms.recurrent.unroll_recurrent import fold
from surgery.transforms.tail.cutting.plan import dynamic_nodes, plan_tail


@dataclass(frozen=True)
class StateOverview:
    name: str
    shape: str
    starts_from: str


@dataclass(frozen=True)
class LayerOverview:
    node: str
    op: str
    steps: int | None  # None if the length is free
    state: tuple[StateOverview, ...]
    can_stream: bool
    obstacle: str  # in this layer, or anywhere else in the model


def describe_layers(original: Program) -> tuple[LayerOverview, ...]:
    if not any(map(is_recurrent, original.nodes())):
        return ()
    program = original.copy()
    fold(program)
    obstacle = ""
    try:
        StepRecurrent().make_cell(program.copy())
    except SurgeryError as error:
        obstacle = error.message
    layers = []
    for graph in program.graph.graphs():
        for found in recurrences.find_recurrences(graph, program.opset):
            node, length = found.node, length_of(found.node, program)
            steps = length if isinstance(length, int) else None
            state = tuple(StateOverview(s.name, _shape(s), _start(s, program)) for s in found.slots)
            layers.append(LayerOverview(node.name, node.op, steps, state, not obstacle, obstacle))
    return tuple(layers)


def _shape(slot: recurrences.Slot) -> str:
    if slot.node.op in RECURRENT_LAYERS:
        return show_shape(Layer(slot.node).state_shape)
    return show_shape(slot.node.inputs[slot.input].shape)


def _start(slot: recurrences.Slot, program: Program) -> str:
    if slot.initial is None:
        return "zeros"
    if (value := repeated_value(slot.initial)) is not None:
        return "learned values" if value.any() else "zeros"
    sources = recurrences.value_sources([slot.initial])
    return ", ".join(t.name for t in program.graph.inputs if t in sources) or "constants"


@dataclass(frozen=True)
class TailOverview:
    """The tail that `detector` would split off."""

    starts: tuple[str, ...]  # the nodes that depend on data
    ops: dict[str, int]
    cut: tuple[Port, ...]
    inputs: tuple[Port, ...]  # that only the tail reads
    layers: tuple[str, ...]  # trained layers that would go along, so that the split is refused


def describe_tail(original: Program) -> TailOverview | None:
    """At a batch of 1, and folded."""
    if not dynamic_nodes(original) and not original.header.functions:
        return None
    program = original.copy()
    for step in (FixShapes(batch=1), FoldConstants()):
        with contextlib.suppress(SurgeryError):
            Step(step).run(program)
    plan = plan_tail(program)
    if not plan.nodes:
        return None
    return TailOverview(
        tuple(map(str, plan.starts)),
        dict(Counter(node.op for node in plan.nodes).most_common()),
        tuple(map(Port.of, plan.crossing)),
        tuple(map(Port.of, plan.inputs)),
        tuple(map(str, plan.layers)),
    )


@dataclass(frozen=True)
class PolicyOverview:
    """A policy in ML-Agents' own words."""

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
