"""Puts nodes between the application and an input or output, which keeps its name."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from surgery.core.graph import DType, Node, Shape, Tensor, Variable
from surgery.core.program import Program
from surgery.rewrite.builder import Builder

Adapter: TypeAlias = Callable[[Builder, Tensor], Tensor]


def adapt_input(
    program: Program,
    old: Variable,
    dtype: DType | type | None,
    shape: Shape | None,
    to_old: Adapter,
) -> None:
    """Replace an input by one of another type; `to_old` computes the old one from it."""
    half = program.half_with(old)
    new = Variable(old.name, None if dtype is None else np.dtype(dtype), shape)
    new.declared, old.declared = old.declared, None
    half.graph.inputs[half.graph.inputs.index(old)] = new
    old.name = half.tensor_names.fresh(f"{old.name}/converted")
    program.adapted_ports[old.name] = new.name
    builder = Builder(half, new.name)
    builder.define(old, to_old(builder, new))


def adapt_output(program: Program, old: Tensor, to_new: Adapter) -> Variable:
    """Replace an output by what `to_new` computes from it."""
    half, new = program.half_with(old), Variable(old.name)
    graph = half.graph
    graph.outputs[graph.outputs.index(old)] = new
    old.name = half.tensor_names.fresh(f"{old.name}/unconverted")
    program.adapted_ports[old.name] = new.name
    builder = Builder(half, new.name)
    result = to_new(builder, old)
    if result is old:
        graph.nodes.append(Node("Identity", "", {}, [old], [new]))
    else:
        builder.define(new, result)
    if new.shape is None and old.declared:
        new.declared = old.declared
    if program.tail and half is program:
        for tensor in program.tail.graph.inputs:
            if tensor.name == new.name:  # the tail goes on reading the old form
                tensor.name = old.name
                graph.outputs.append(old)
                program.internal_outputs.add(old.name)
    return new
