"""Parts of a model, as models of their own."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from surgery.core.graph import Array, Graph, Node, Tensor, Variable, is_float, redirect, upstream
from surgery.core.graph.ops import SIZE_READERS
from surgery.core.graph.randomness import holds_random
from surgery.core.program import Program
from surgery.rewrite import adapt_output


def live_nodes(graph: Graph) -> list[Node]:
    """Those that follow the inputs' values, or draw. An importer may need to work out the others,
    so a piece is never cut behind one of them.
    """
    live: set[Tensor] = set(graph.inputs)
    nodes = []
    for node in graph.nodes:
        if holds_random(node) or (node.op not in SIZE_READERS and live.intersection(node.reads())):
            live.update(node.outputs)
            nodes.append(node)
    return nodes


def holds_numbers(tensor: Tensor) -> bool:
    return not tensor.other_type and (tensor.dtype is None or tensor.dtype.kind != "O")


def inputs_of(nodes: Collection[Node], graph: Graph) -> list[str]:
    """The live tensors that other nodes compute for these."""
    others = set(live_nodes(graph)).difference(nodes)
    made = {tensor for node in others for tensor in node.outputs if holds_numbers(tensor)}
    _, reached = upstream((tensor for node in nodes for tensor in node.outputs), stop=made)
    return sorted(tensor.name for tensor in reached & made)


def cut_out(program: Program, outputs: Iterable[str], fed: Mapping[str, Array]) -> Program:
    """What computes `outputs`, with the tensors in `fed` as inputs of their values' shapes.

    An inner tensor comes out as float32, which any importer can hand over.
    """
    piece = program.copy()
    piece.external_data, graph = False, piece.graph
    tensors, own = {t.name: t for t in graph.own_tensors()}, set(graph.outputs)
    graph.outputs = [tensors[name] for name in outputs]
    for name, value in fed.items():
        graph.inputs.append(Variable(name, value.dtype, value.shape))
        tensors[name].name = piece.tensor_names.fresh(name)
        redirect(tensors[name], graph.inputs[-1])
    for tensor in [t for t in graph.outputs if t not in own and not is_float(t.dtype)]:
        adapt_output(piece, tensor, lambda b, x: b.cast(x, np.float32))
    _, needed = upstream(graph.outputs)
    graph.inputs = [tensor for tensor in graph.inputs if tensor in needed]
    graph.constants = [constant for constant in graph.constants if constant in needed]
    piece.tidy()
    piece.forget_unused_domains()
    return piece
