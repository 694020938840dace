"""A program's structure as plain values, and which nodes of two programs are the same ones."""

import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surgery.core.graph import Constant, Graph, Node
from surgery.core.program import Port, Program

LONGEST_VALUE_SHOWN = 8


@dataclass(frozen=True, eq=False)
class Vertex:
    name: str
    op: str
    attributes: dict[str, str]
    inputs: tuple[Port, ...]  # then what its subgraphs give back
    outputs: tuple[Port, ...]
    constants: frozenset[str]  # which of the inputs are fixed
    on_host: bool

    def __str__(self) -> str:
        return f'{self.op} "{self.name}"'


@dataclass(frozen=True)
class Outline:
    """Nodes come in an order in which they can run, a subgraph's before their owner."""

    nodes: tuple[Vertex, ...]
    inputs: tuple[Port, ...]  # state included
    outputs: tuple[Port, ...]
    state: dict[str, str]  # each input with the output that feeds it


def outline_of(program: Program) -> Outline:
    nodes = [v for half in program.halves for v in _vertices(half.graph, half is not program)]
    inputs = dict.fromkeys([*program.graph.inputs, *program.inputs])
    visible = [t for t in program.graph.outputs if t.name not in program.internal_outputs]
    outputs = dict.fromkeys([*visible, *program.outputs])
    state = {wire.input: wire.output for wire in program.state}
    return Outline(tuple(nodes), tuple(map(Port.of, inputs)), tuple(map(Port.of, outputs)), state)


def match_nodes(before: Outline, after: Outline) -> dict[Vertex, Vertex]:
    """By what they produce, by name, and then by ancestry, since exporters renumber both."""
    ancestry = _ancestries(before.nodes) | _ancestries(after.nodes)
    keys: list[Callable[[Vertex], Hashable]] = [
        lambda node: (node.name, ancestry[node]),
        lambda node: (ancestry[node], *(port.name for port in node.outputs)),
        ancestry.__getitem__,
        lambda node: (node.op, node.name),
        lambda node: (node.op, *(port.name for port in node.outputs)),
    ]
    pairs: dict[Vertex, Vertex] = {}
    for key in keys:
        taken = set(pairs.values())
        waiting = defaultdict[Hashable, deque[Vertex]](deque)
        for node in (node for node in after.nodes if node not in taken):
            waiting[key(node)].append(node)
        for node in (node for node in before.nodes if node not in pairs):
            if twins := waiting.get(key(node)):
                pairs[node] = twins.popleft()
    return {node: pairs[node] for node in before.nodes if node in pairs}


def _ancestries(nodes: Sequence[Vertex]) -> dict[Vertex, int]:
    """Equal for nodes that apply the same ops to the same inputs, whatever the weights' values."""
    tensors: dict[str, int] = {}
    found = {}
    for node in nodes:
        reads = (
            p.shape if p.name in node.constants else tensors.get(p.name, p.name)
            for p in node.inputs
        )
        found[node] = hash((node.op, *reads))
        tensors |= {port.name: hash((found[node], i)) for i, port in enumerate(node.outputs)}
    return found


def _vertices(graph: Graph, on_host: bool) -> Iterator[Vertex]:
    for node in graph.nodes:
        for body in node.bodies:
            yield from _vertices(body, on_host)
        yield _vertex(node, on_host)


def _vertex(node: Node, on_host: bool) -> Vertex:
    read = [*node.inputs, *(tensor for body in node.bodies for tensor in body.outputs)]
    return Vertex(
        node.name,
        node.full_op,
        {key: _show(value) for key, value in sorted(node.attrs.items())},
        tuple(Port.of(tensor) for tensor in read if tensor.name),
        tuple(Port.of(tensor) for tensor in node.outputs if tensor.name),
        frozenset(tensor.name for tensor in read if isinstance(tensor, Constant)),
        on_host,
    )


def _show(value: Any) -> str:
    if isinstance(value, Graph):
        return "a subgraph"
    if isinstance(value, np.ndarray | list) and np.size(value) > LONGEST_VALUE_SHOWN:
        text = str(np.asarray(value).tolist())
        return f"{np.size(value)} values (checksum {zlib.crc32(text.encode()):08x})"
    return f"{value:.7g}" if isinstance(value, float) else str(value)
