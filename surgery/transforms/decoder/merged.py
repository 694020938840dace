"""Optimum's merged decoder: an If that holds one graph for the first call, and one for the rest."""

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Constant, Graph, Node, Tensor, Variable, redirect, upstream
from surgery.core.program import Program
from surgery.core.shapes.rules import TO_THE_END
from surgery.rewrite import Builder
from surgery.transforms.decoder.counting import size_along
from surgery.transforms.decoder.ports import Cache, DecoderPorts

SOURCE_AXIS = 1  # of an encoder's output


def take_later_branch(program: Program, ports: DecoderPorts, *, keep_sources: bool) -> None:
    """That branch also runs on an empty cache. Only the keys of the encoder's output are missing.

    With `keep_sources` they become caches that grow by the rows which they lack: all at the first
    call, and none later. Otherwise each call computes them.
    """
    if not ports.switch:
        return
    choice = next((node for node in ports.switch.consumers if node.op == "If"), None)
    if choice is None or not all(cache.present.producer is choice for cache in ports.sources):
        raise SurgeryError(f'no If reads "{ports.switch.name}"', "pin it with pin_inputs first")
    first: Graph = choice.attrs["else_branch"]
    computed = [first.outputs[choice.outputs.index(c.present)] for c in ports.sources]
    nodes, reached = upstream(computed)
    if ports.tokens in reached:
        message = "the keys of the encoder's output depend on the size of the batch"
        raise SurgeryError(message, "run fix_shapes and fold_constants first")
    moved = [node for node in first.nodes if node in nodes]
    first.nodes = [node for node in first.nodes if node not in nodes]
    program.graph.nodes += moved
    if keep_sources and ports.sources:
        encoded = [tensor for tensor in program.graph.inputs if tensor in reached]
        _read_only_new_rows(program, moved, encoded, ports.sources[0])
    for cache, keys in zip(ports.sources, computed, strict=True):
        _replace_source(program, choice, cache, keys, keep_sources)
    redirect(
        ports.switch, Constant(ports.switch.name, np.ones(ports.switch.static_shape or (), bool))
    )
    program.graph.inputs.remove(ports.switch)


def _read_only_new_rows(
    program: Program, nodes: list[Node], encoded: list[Variable], cache: Cache
) -> None:
    for tensor in encoded:
        b = Builder(program, tensor.name)
        known = size_along(b, cache.past, cache.axis)
        rest = b.op("Slice", tensor, known, [TO_THE_END], [SOURCE_AXIS])
        for node in nodes:
            for index in [i for i, operand in enumerate(node.inputs) if operand is tensor]:
                node.inputs[index] = rest


def _replace_source(program: Program, choice: Node, cache: Cache, keys: Tensor, keep: bool) -> None:
    graph, (past, present, axis) = program.graph, cache
    readers = [node for body in choice.bodies for node in body.walk() if past in node.inputs]
    place = graph.outputs.index(present)
    if keep:
        name, present.name = present.name, program.tensor_names.fresh(present.name)
        past.shape = tuple("filled" if at == axis else n for at, n in enumerate(past.shape or ()))
        keys = graph.outputs[place] = Builder(program, name).concat([past, keys], axis)
        keys.name = name
    else:
        del graph.outputs[place]
        graph.inputs.remove(past)
    for node in readers:
        for index in [i for i, operand in enumerate(node.inputs) if operand is past]:
            node.inputs[index] = keys
