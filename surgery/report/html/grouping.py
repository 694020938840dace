"""Folds a large graph into nested groups, so that no view holds more than a screenful."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import TypeAlias

from surgery.core.analysis.outline import Outline, Vertex
from surgery.core.base.text import shared_start

Tree: TypeAlias = "Vertex | list[Tree]"

MOST_UNGROUPED = 40
MOST_GROUPS = 12
GROUP_SIZE = 14
SLACK = 0.4  # how far a cut may stray from even spacing, in groups


def group_nodes(outline: Outline) -> list[Tree]:
    """Each group is a stretch of the running order, so groups never form a cycle."""
    nodes = _branch_by_branch(outline.nodes)
    if len(nodes) <= MOST_UNGROUPED:
        return list(nodes)
    model = [node for node in nodes if not node.on_host]
    host = [node for node in nodes if node.on_host]
    return _divide(model) + ([_divide(host)] if host else [])


def common_scope(nodes: Sequence[Vertex]) -> str:
    """The path that most of these nodes' names start with, such as `backbone/layer1`."""
    scopes = sorted(_scope(node) for node in nodes)
    trimmed = len(scopes) // 8
    return "/".join(shared_start(scopes[trimmed : len(scopes) - trimmed]))


def _divide(nodes: list[Vertex]) -> list[Tree]:
    """Near even spacing, cut where the fewest tensors cross and the names' scopes part."""
    if len(nodes) <= GROUP_SIZE:
        return list(nodes)
    count = min(math.ceil(len(nodes) / GROUP_SIZE), MOST_GROUPS)
    span, costs = len(nodes) / count, _cut_costs(nodes)
    cuts = [0]
    for middle in (index * span for index in range(1, count)):
        window = range(round(middle - span * SLACK), round(middle + span * SLACK) + 1)
        cuts.append(min(window, key=lambda at: (costs[at], abs(at - middle))))
    runs = [nodes[start:end] for start, end in itertools.pairwise([*cuts, len(nodes)])]
    return [run[0] if len(run) == 1 else _divide(run) for run in runs if run]


def _cut_costs(nodes: Sequence[Vertex]) -> list[int]:
    """The cost of a cut in front of each node."""
    last_read = {port.name: at for at, node in enumerate(nodes) for port in node.inputs}
    steps = [0] * (len(nodes) + 1)
    for at, node in enumerate(nodes):
        for port in node.outputs:
            steps[at + 1] += 1
            steps[max(last_read.get(port.name, at), at) + 1] -= 1
    pairs = itertools.pairwise(map(_scope, nodes))
    shared = [0, *(len(shared_start(pair)) for pair in pairs), 0]
    return [sum(costs) for costs in zip(itertools.accumulate(steps), shared, strict=True)]


def _scope(node: Vertex) -> list[str]:
    return re.findall("[^/]+", node.name)[:-1]


def _branch_by_branch(nodes: Sequence[Vertex]) -> list[Vertex]:
    """Depth first from the outputs and the longest branch first, which keeps layers together."""
    producers = {port.name: node for node in nodes for port in node.outputs}
    sources = {n: [producers[p.name] for p in n.inputs if p.name in producers] for n in nodes}
    depths: dict[Vertex, int] = {}
    for node in nodes:
        depths[node] = 1 + max((depths.get(source, 0) for source in sources[node]), default=0)
    ordered: dict[Vertex, None] = {}
    seen, stack = set(), sorted(nodes, key=depths.__getitem__)
    while stack:
        node = stack[-1]
        if node in seen:
            ordered.setdefault(stack.pop())
        else:
            seen.add(node)
            stack += sorted((s for s in sources[node] if s not in seen), key=depths.__getitem__)
    return list(ordered)
