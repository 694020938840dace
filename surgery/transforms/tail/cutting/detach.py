"""Moves planned nodes out of the model, to the front of its tail."""

from collections.abc import Iterable, Mapping

from onnx import ModelProto

from surgery.core.graph import Constant, Graph, Node, Tensor, Variable
from surgery.core.graph.protos import read_type
from surgery.core.graph.symbols import own_symbols
from surgery.core.program import Program
from surgery.transforms.tail.cutting.plan import TailPlan


def detach(program: Program, plan: TailPlan) -> Program:
    """Returns the new tail."""
    model = program.graph
    tail = program.tail.graph if program.tail else Graph(name=f"{model.name}_tail")
    moved = set(plan.nodes)
    model.nodes = [node for node in model.nodes if node not in moved]
    _move_outputs(program, tail, moved)
    crossing, own = plan.crossing, plan.inputs
    if not model.outputs and not crossing:  # a model has to compute something
        crossing, own = list(own[:1]), own[1:]
    twins: dict[Tensor, Tensor] = {t: _hand_over(program, tail, t) for t in crossing}
    for tensor in (tensor for node in plan.nodes for tensor in node.reads()):
        if tensor.producer in moved or tensor in twins:
            continue
        if isinstance(tensor, Constant):
            twins[tensor] = Constant(tensor.name, tensor.contents)
        elif tensor.value is not None:
            twins[tensor] = Constant(tensor.name, tensor.value)
    for tensor in own:
        model.inputs.remove(tensor)
        twins[tensor] = twin = Variable(tensor.name, tensor.dtype, tensor.shape)
        twin.declared, twin.other_type = tensor.declared, tensor.other_type
        tail.inputs.append(twin)
    _substitute(plan.nodes, twins)
    tail.nodes = [*plan.nodes, *tail.nodes]
    header = ModelProto(ir_version=program.header.ir_version, producer_name="onnx-surgery")
    domains = {"", *(node.domain for node in tail.walk())}
    opsets = program.opsets | (program.tail.opsets if program.tail else {})
    program.tail = Program(tail, {d: v for d, v in opsets.items() if d in domains}, header)
    return program.tail


def _move_outputs(program: Program, tail: Graph, moved: set[Node]) -> None:
    """An earlier tail now computes for itself what the moved nodes used to hand it."""
    leaving = {t.name: t for t in program.graph.outputs if t.producer in moved}
    inner: dict[Tensor, Tensor] = {t: leaving[t.name] for t in tail.inputs if t.name in leaving}
    _substitute(tail.nodes, inner)
    tail.inputs = [tensor for tensor in tail.inputs if tensor not in inner]
    shown = [t for name, t in leaving.items() if name not in program.internal_outputs]
    tail.outputs = shown + [inner.get(tensor, tensor) for tensor in tail.outputs]
    program.graph.outputs = [t for t in program.graph.outputs if t.name not in leaving]
    program.internal_outputs -= leaving.keys()


def _hand_over(program: Program, tail: Graph, tensor: Tensor) -> Variable:
    """The tail's input for a tensor of the model."""
    model = program.graph
    if tensor not in model.outputs:
        if tensor in model.inputs:
            name = program.tensor_names.fresh(f"{tensor.name}_copy")
            copy = Variable(name, tensor.dtype, tensor.shape)
            model.nodes.append(Node("Identity", "", {}, [tensor], [copy]))
            tensor = copy
        while any(tensor.name == port.name for port in (*tail.inputs, *tail.outputs)):
            tensor.name = program.tensor_names.fresh(tensor.name)
        model.outputs.append(tensor)
        program.internal_outputs.add(tensor.name)
    if known := [port for port in tail.inputs if port.name == tensor.name]:
        return known[0]
    shape = tensor.shape
    if shape is None and tensor.declared:
        shape = ("?",) * len(read_type(tensor.declared.type)[1] or ())
    tail.inputs.append(Variable(tensor.name, tensor.dtype, own_symbols(shape or (), tensor.name)))
    return tail.inputs[-1]


def _substitute(nodes: Iterable[Node], twins: Mapping[Tensor, Tensor]) -> None:
    for node in nodes:
        for index, tensor in enumerate(node.inputs):
            if tensor in twins:
                node.inputs[index] = twins[tensor]
        for body in node.bodies:
            _substitute(body.nodes, twins)
            body.outputs = [twins.get(tensor, tensor) for tensor in body.outputs]
