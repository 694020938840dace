"""Finds the nodes that two models compute alike, to the last bit, and so need no allowance."""

import hashlib
from collections.abc import Hashable

import numpy as np

from surgery.core.graph import Constant, Node, Tensor
from surgery.core.graph.randomness import holds_random
from surgery.core.program import Program


def untouched_nodes(original: Program, result: Program) -> frozenset[str]:
    """The names of the original's nodes that the result has too, with all that they read."""
    numbers: dict[Hashable, int] = {}
    old, new = (_ancestries(program, numbers) for program in (original, result))
    shared = set(new.values())
    return frozenset(node.name for node, number in old.items() if number in shared)


def _ancestries(program: Program, numbers: dict[Hashable, int]) -> dict[Node, int]:
    """Equal numbers for equal ops on equal operands."""
    known: dict[Tensor, Hashable] = {t: (t.name, str(t.dtype)) for t in program.graph.inputs}
    found = {}
    for node in program.graph.nodes:
        for tensor in node.inputs:
            if isinstance(tensor, Constant) and tensor not in known:
                digest = hashlib.sha1(np.ascontiguousarray(tensor.value).tobytes()).digest()
                known[tensor] = str(tensor.dtype), tensor.shape, digest
        operands = tuple(known.get(tensor) for tensor in node.inputs)
        is_opaque = node.bodies or holds_random(node)
        key = node if is_opaque else (node.full_op, program.opset, node.attribute_key(), operands)
        found[node] = numbers.setdefault(key, len(numbers))
        known |= {output: (found[node], index) for index, output in enumerate(node.outputs)}
    return found
