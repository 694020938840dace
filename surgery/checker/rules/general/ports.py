"""Inputs and outputs that some importers cannot have."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from surgery.checker import Finding, Fix, Phase, Target, rule
from surgery.checker.remedies import first_of
from surgery.checker.removal import plain_outputs, reach_of
from surgery.core.base.errors import listing
from surgery.core.graph import Node, Tensor, downstream, upstream
from surgery.core.graph.randomness import holds_random
from surgery.core.program import Program
from surgery.transforms.interface.change_dtype import ChangeDtype, TypeName
from surgery.transforms.interface.reshape_ports import ReshapePorts
from surgery.transforms.interface.select_outputs import DropOutputs, DropUnusedInputs

PLAIN_TYPES: tuple[TypeName, ...] = ("int32", "float32")


@rule("constant-output")
def constant_output(program: Program, target: Target) -> Iterator[Finding]:
    """An output does not depend on any input, and the importer gives only what it computes."""
    for tensor in _constant_outputs(program):
        yield Finding(tensor, "is a constant", _dropping([tensor]))


@rule("unread-input")
def unread_input(program: Program, target: Target) -> Iterator[Finding]:
    """No output depends on an input, and the importer will not be fed one that it has dropped."""
    for tensor in _unread_inputs(program):
        yield Finding(tensor, "is never read", _dropping_inputs([tensor]))


@rule("input-dtype")
def input_dtype(program: Program, target: Target, *, allowed: frozenset[str]) -> Iterator[Finding]:
    """The importer cannot be fed an input of this type."""
    for tensor in program.graph.inputs:
        if tensor.dtype is not None and tensor.dtype.name not in allowed:
            plainer = (_retyping({"inputs": [tensor]}, to) for to in PLAIN_TYPES if to in allowed)
            fixes = (fix for fixes in plainer for fix in fixes)
            yield Finding(tensor, f"is {tensor.dtype}, which cannot be fed", first_of(*fixes))


def port_fixes(program: Program, node: Node | None = None) -> Iterator[Fix]:
    """What makes the interface plainer: all of it, or the ports of one node."""
    if not node:
        yield from filter(None, [plain_outputs(program)])
        yield from _without_idle_ports(program)
    near = {*node.reads(), *node.outputs} if node else {*program.inputs, *program.outputs}
    sides = {"inputs": program.inputs, "outputs": program.outputs}
    ports = {side: [t for t in tensors if t in near] for side, tensors in sides.items()}
    for to in PLAIN_TYPES:
        yield from _retyping(ports, to)
    scalars = {side: {t.name: (1,) for t in ports[side] if t.rank == 0} for side in ports}
    if names := [name for side in scalars.values() for name in side]:
        effect = f"{listing(names)} must be [1]"
        yield Fix(ReshapePorts(**scalars), safety="interface", effect=effect)


def _without_idle_ports(program: Program) -> Iterator[Fix]:
    """The constant outputs, the unread inputs, and then both."""
    drops = []
    if constants := _constant_outputs(program):
        drops.append(_dropping(constants))
    if unread := _unread_inputs(program):
        drops.append(_dropping_inputs(unread))
    yield from drops
    if len(drops) > 1:
        steps = [step for fix in drops for step in fix.steps]
        yield Fix(*steps, safety="interface", effect="; ".join(fix.effect for fix in drops))


def _retyping(ports: Mapping[str, Sequence[Tensor]], to: TypeName) -> Iterator[Fix]:
    def is_rarer(tensor: Tensor) -> bool:
        kinds = "biuf" if to == "float32" else "iu"
        return (
            tensor.dtype is not None and tensor.dtype.kind in kinds and tensor.dtype != np.dtype(to)
        )

    chosen = {side: {t.name: to for t in filter(is_rarer, ports[side])} for side in ports}
    if names := [name for side in chosen.values() for name in side]:
        effect = "; ".join(f"{name} is {to}" for name in names)
        yield Fix(ChangeDtype(**chosen), safety="interface", effect=effect)


def _constant_outputs(program: Program) -> list[Tensor]:
    graph, fed = program.graph, reach_of(program).fed
    drawn = downstream(graph, filter(holds_random, graph.nodes))
    return [
        t
        for t in graph.outputs
        if t not in fed and t.producer not in drawn and t.static_shape is not None
    ]


def _unread_inputs(program: Program) -> list[Tensor]:
    _, read = upstream(program.graph.outputs)
    return [tensor for tensor in program.graph.inputs if tensor not in read]


def _dropping(outputs: list[Tensor]) -> Fix:
    names = tuple(tensor.name for tensor in outputs)
    effect = f"the constant {listing(names)} is no output any more"
    return Fix(DropOutputs(names), safety="interface", phase=Phase.SPLIT, effect=effect)


def _dropping_inputs(inputs: list[Tensor]) -> Fix:
    effect = f"{listing(tensor.name for tensor in inputs)} is no input any more"
    return Fix(DropUnusedInputs(), safety="interface", phase=Phase.SPLIT, effect=effect)
