"""What Barracuda's rules share: how they are declared, and the fix that stands behind them all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from surgery.core.errors import listing
from surgery.core.graph import Node, Tensor
from surgery.core.program import Program
from surgery.core.steps import Transform
from surgery.transforms.barracuda.lay_out import LayOutForBarracuda
from surgery.transforms.interface.change_layout import ChangeLayout, Layout
from surgery.transforms.interface.reshape_ports import ReshapePorts
from surgery.transforms.interface.set_producer import SetProducer
from surgery.transforms.recurrent.layers import is_recurrent
from surgery.transforms.tail.plan import dynamic_nodes
from surgery.validate.findings import Finding, Fix, Phase
from surgery.validate.remedies import GIVE_SIZES, first_of, settle_shapes
from surgery.validate.removal import move_to_host, remove_node, unroll
from surgery.validate.rule import rule
from surgery.validate.rules.barracuda.model.reading import Reading, reading_of
from surgery.validate.target import Target

Trap: TypeAlias = Callable[[Reading], Iterable[Finding]]

HELP = f"{GIVE_SIZES}, or leave out what needs the node with --keep NAME"


def trap(name: str, *, errors: Sequence[str] = ()) -> Callable[[Trap], Trap]:
    """Register a rule that looks at a `Reading`. Where its own fix fails, `rebuild` is tried."""

    def register(function: Trap) -> Trap:
        def run(program: Program, target: Target) -> Iterator[Finding]:
            reading = reading_of(program, target)
            for finding in function(reading):
                if not reading.general_fix:
                    reading.general_fix.append(rebuild(program, reading))
                own = finding.fix if isinstance(finding.fix, Fix | None) else Fix(finding.fix)
                fix = first_of(own, *reading.general_fix)
                yield replace(finding, fix=fix, help=finding.help or HELP)

        run.__doc__ = function.__doc__
        rule(name, errors=errors)(run)
        return function

    return register


def on(step: Callable[..., Transform], node: Node) -> Fix:
    return Fix(step(nodes=(node.name,)))


def rebuild(program: Program, reading: Reading) -> Fix | None:
    """`lay_out_for_barracuda`, after whatever it needs to have gone or to be fixed first."""
    target, step = reading.target, LayOutForBarracuda(reading.version)
    dynamic = dynamic_nodes(program)
    obstacles = dict.fromkeys([*dynamic, *step.obstacles(program)])
    first = next((node for node in obstacles if is_recurrent(node)), next(iter(obstacles), None))
    preparations = [_remove(first, program, target)] if first else []
    before, effects = _boundary_steps(program, reading)
    safety: Any = "interface" if effects else "exact"
    laid_out = Fix(*before, step, safety=safety, phase=Phase.FINISH, effect="; ".join(effects))
    settlements = [settle_shapes(program, target, keep_batch=keep) for keep in (True, False)]
    chain = first_of(*preparations, settlements[0], laid_out, settlements[1])
    for fix in chain.alternatives() if chain else ():
        fix.phase = Phase.FINISH  # a small fix of another finding may make all this needless
    return chain


def _remove(node: Node, program: Program, target: Target) -> Fix | None:
    if is_recurrent(node):
        return unroll(node, program, target)
    return (
        move_to_host(node, program, target)
        if target.accepts(node.op)
        else remove_node(node, program, target)
    )


def _boundary_steps(program: Program, reading: Reading) -> tuple[list[Transform], list[str]]:
    """What keeps the inputs and outputs as a caller in Unity would expect them."""
    steps: list[Transform] = []
    effects: list[str] = []
    graph, nhwc = program.graph, {tensor.name for tensor in reading.nhwc_for_caller}
    ports = (
        [t for t in graph.inputs if t in program.inputs],
        [t for t in graph.outputs if t in program.outputs],
    )

    def turned(tensors: Sequence[Tensor]) -> dict[str, Layout]:
        return {t.name: "NCHW" for t in tensors if t.rank == 4 and t.name in nhwc}

    inputs, outputs = map(turned, ports)
    if inputs or outputs:
        steps.append(ChangeLayout(inputs, outputs))
        effects.append(
            f"NCHW in ONNX, and channels last as before in Unity: {listing([*inputs, *outputs])}"
        )
    high = [
        {t.name: _flat_shape(t) for t in side if (t.rank or 0) > 4}
        for side in (graph.inputs, graph.outputs)
    ]
    if any(high):
        steps.append(ReshapePorts(*high))
        effects.append(f"flattened to rank 2: {listing([*high[0], *high[1]])}")
    if (
        reading.from_tensorflow
        and not reading.legacy
        and any((t.rank or 0) > 2 for t in graph.outputs)
    ):
        steps.append(SetProducer())
        effects.append("Unity keeps the :0 in names, and gives outputs with their axis 1 last")
    return steps, effects


def _flat_shape(tensor: Tensor) -> tuple[int, ...]:
    first, *rest = tensor.shape or (1,)
    size = 1
    for dim in rest:
        size *= dim if isinstance(dim, int) else 0
    return (first if isinstance(first, int) else -1, size)
