"""The fix that stands behind all others: `lay_out_for_barracuda`, and what has to come first.

A fault in the order of a tensor's elements has no local cure.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from surgery.checker import Target
from surgery.checker.findings import Fix, Phase, Safety
from surgery.checker.remedies import first_of, free_as_minus_one, settle_shapes
from surgery.checker.removal import move_to_host, remove_node, unroll
from surgery.checker.rule import once_per_check
from surgery.checker.rules.barracuda.model.legacy import LegacyMemory
from surgery.checker.rules.barracuda.model.memory import Memory
from surgery.checker.rules.barracuda.model.modern import ModernMemory
from surgery.checker.rules.barracuda.model.reading import Reading, reading_of
from surgery.core.base.errors import listing
from surgery.core.contract.steps import Transform
from surgery.core.graph import Constant, Node, Tensor
from surgery.core.program import Program
from surgery.transforms.barracuda.lay_out import MOST_AXES, LayOutForBarracuda
from surgery.transforms.barracuda.operands import BROADCASTING_OPS
from surgery.transforms.interface.change_layout import ChangeLayout, Layout
from surgery.transforms.interface.reshape_ports import ReshapePorts
from surgery.transforms.interface.select_outputs import DropUnusedInputs
from surgery.transforms.optimise.storage import SetProducer
from surgery.transforms.recurrent.analysis.layers import is_recurrent
from surgery.transforms.tail.cutting.plan import dynamic_nodes


@once_per_check
def memory_of(program: Program, target: Target) -> Memory:
    reading = reading_of(program, target)
    return LegacyMemory(reading) if reading.legacy else ModernMemory(reading)


def broadcasts_constant(subject: Node | Tensor) -> bool:
    """Whether storing a constant in another shape may be all that a fault of order needs."""
    if not isinstance(subject, Node) or subject.op not in BROADCASTING_OPS:
        return False
    return any(isinstance(tensor, Constant) and tensor.size != 1 for tensor in subject.inputs)


def drop_if_unused(port: Tensor, reading: Reading) -> Fix | None:
    if port.consumers or port in reading.graph.outputs:
        return None
    return Fix(DropUnusedInputs(), safety="interface", effect="unused inputs are gone")


@once_per_check
def must_rebuild(program: Program, target: Target) -> bool:
    return not all(map(broadcasts_constant, memory_of(program, target).faults))


@once_per_check
def rebuild(program: Program, target: Target) -> Fix | None:
    reading = reading_of(program, target)
    step, ports = LayOutForBarracuda(reading.version), dict(_port_changes(reading))
    safety: Safety = "interface" if ports else "exact"
    chain = first_of(
        _clear_the_way(step, program, target),
        settle_shapes(program, target, keep_batch=True),
        Fix(*ports.values(), step, safety=safety, effect="; ".join(ports)),
        settle_shapes(program, target),
    )
    # The fix of another finding may make the chain needless, so it goes last.
    return first_of(_cut_early(program, target), _in_phase(chain, Phase.FINISH))


def _in_phase(fix: Fix | None, phase: Phase) -> Fix | None:
    for option in fix.alternatives() if fix else ():
        option.phase = phase
    return fix


def _cut_early(program: Program, target: Target) -> Fix | None:
    """A tail that is bound to go does so undecomposed, and is cut at the model's own tensors."""
    selecting = (n for n in program.graph.nodes if n.op in ("NonMaxSuppression", "NonZero", "TopK"))
    node = next((n for n in selecting if n.inputs[0].value is None), None)
    if node is None or not must_rebuild(program, target):
        return None
    return _in_phase(move_to_host(node, program, target), Phase.STATE)


def _clear_the_way(step: LayOutForBarracuda, program: Program, target: Target) -> Fix | None:
    """Remove one of the nodes that the step has no form for."""
    if recurrent := next(filter(is_recurrent, program.graph.nodes), None):
        return unroll(recurrent, program, target)
    node = next(iter(dynamic_nodes(program)), None) or next(step.obstacles(program), None)
    if node is None:
        return None
    return remove_node(node, program, replace(target, ops=(target.ops or frozenset()) - {node.op}))


def _port_changes(reading: Reading) -> Iterator[tuple[str, Transform]]:
    """Steps that leave the inputs and outputs unambiguous in Unity, each after its effect."""
    program, graph = reading.program, reading.program.graph
    nhwc = {tensor.name for tensor in reading.nhwc_for_caller if tensor.rank == 4}
    inputs = _to_nchw([t for t in program.inputs if t in graph.inputs], nhwc)
    outputs = _to_nchw([t for t in program.outputs if t in graph.outputs], nhwc)
    if inputs or outputs:
        effect = f"NCHW in ONNX, and in Unity channels last as ever: {listing(inputs | outputs)}"
        yield effect, ChangeLayout(inputs, outputs)
    flat = _flat_shapes(graph.inputs), _flat_shapes(graph.outputs)
    if any(flat):
        yield f"flattened to rank 2: {listing(flat[0] | flat[1])}", ReshapePorts(*flat)
    reordered = any((tensor.rank or 0) > 2 for tensor in graph.outputs)
    if reordered and reading.from_tensorflow and not reading.legacy:
        yield "Unity keeps the :0 in names, and gives outputs with axis 1 last", SetProducer()


def _to_nchw(ports: Sequence[Tensor], nhwc: set[str]) -> dict[str, Layout]:
    return {tensor.name: "NCHW" for tensor in ports if tensor.name in nhwc}


def _flat_shapes(ports: Sequence[Tensor]) -> dict[str, tuple[int, ...]]:
    shapes = {t.name: free_as_minus_one(t.shape or ()) for t in ports}
    return {name: (s[0], math.prod(s[1:])) for name, s in shapes.items() if len(s) > MOST_AXES}
