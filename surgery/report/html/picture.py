"""A graph as the data that the report's script draws."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from surgery.checker import Diagnostic
from surgery.core.analysis.outline import Outline, Vertex
from surgery.core.graph import show_shape
from surgery.core.program import Port
from surgery.report.html.grouping import Tree, common_scope, group_nodes
from surgery.report.terminal import counted

OPS_IN_A_LABEL = 3


def picture(
    outline: Outline, marks: Mapping[object, str], findings: Sequence[Diagnostic]
) -> dict[str, Any]:
    """`marks` holds `removed`, `added` or `host` for nodes, and for ports by name."""
    drawing = _Drawing(marks, findings, common_scope(outline.nodes))
    wired = {*outline.state, *outline.state.values()}
    inputs = {p.name: drawing.port(p, "input", p.name in wired) for p in outline.inputs}
    for tree in group_nodes(outline):
        drawing.tree(tree, None)
    producers = inputs | {p.name: box for node, box in drawing.nodes.items() for p in node.outputs}
    computed = [p for p in outline.outputs if p.name in producers or p.name in wired]
    outputs = {p.name: drawing.port(p, "output", p.name in wired) for p in computed}
    drawing.constants([port for port in outline.outputs if port.name not in outputs])
    readers = [(port.name, box) for node, box in drawing.nodes.items() for port in node.inputs]
    return {
        "boxes": drawing.boxes,
        "edges": [[producers[t], box] for t, box in (*readers, *outputs.items()) if t in producers],
        "wires": [[outputs[output], inputs[name]] for name, output in outline.state.items()],
    }


class _Box(NamedTuple):
    kind: str
    title: str
    caption: str = ""
    details: Sequence[str] = ()
    name: str | None = None
    mark: str | None = None
    parent: int | None = None


class _Drawing:
    """Boxes for ports, nodes and groups. Each is known by its index."""

    def __init__(
        self, marks: Mapping[object, str], findings: Sequence[Diagnostic], root_scope: str
    ) -> None:
        self.boxes: list[dict[str, Any]] = []
        self.nodes: dict[Vertex, int] = {}
        self._marks, self._root_scope = marks, root_scope
        self._findings: dict[str | None, list[str]] = {}
        for found in findings:
            if found.severity != "note":
                self._findings.setdefault(found.node, []).append(f"{found.rule}: {found.message}")

    def port(self, port: Port, kind: str, is_state: bool) -> int:
        mark = "state" if is_state else self._marks.get(port.name)
        caption = f"{port.dtype} {show_shape(port.shape)}"
        return self._add(_Box(kind, port.name, caption, [f"{kind} {port}"], port.name, mark))

    def constants(self, ports: Sequence[Port]) -> None:
        """Outputs that no node computes share one box, or they would set the picture's width."""
        if ports:
            title = counted(len(ports), "constant output")
            self._add(_Box("output", title, details=[f"output {port}" for port in ports]))

    def tree(self, tree: Tree, parent: int | None) -> None:
        if isinstance(tree, Vertex):
            shape = show_shape(tree.outputs[0].shape) if tree.outputs else ""
            details, mark = list(_details(tree)), self._marks.get(tree)
            box = _Box("node", tree.op, shape, details, tree.name, mark, parent)
            self.nodes[tree] = self._add(box)
            return
        nodes = list(_leaves(tree))
        ops = Counter(node.op for node in nodes).most_common(OPS_IN_A_LABEL)
        scope = common_scope(nodes).removeprefix(self._root_scope).lstrip("/")
        scope = "host code" if nodes[0].on_host else scope
        title = f"{scope}: {len(nodes):,} nodes".removeprefix(": ")
        group = self._add(_Box("group", title, ", ".join(op for op, _ in ops), parent=parent))
        for branch in tree:
            self.tree(branch, group)

    def _add(self, box: _Box) -> int:
        findings = self._findings.get(box.name, []) if box.name else []
        details = [*box.details, *findings]
        self.boxes.append(box._asdict() | {"flagged": bool(findings), "details": details})
        return len(self.boxes) - 1


def _leaves(tree: Tree) -> Iterator[Vertex]:
    if isinstance(tree, Vertex):
        yield tree
    else:
        for branch in tree:
            yield from _leaves(branch)


def _details(node: Vertex) -> Iterator[str]:
    yield str(node)
    yield from (f"{key} = {value}" for key, value in node.attributes.items())
    yield from (f"{'constant' if p.name in node.constants else 'reads'} {p}" for p in node.inputs)
    yield from (f"gives {port}" for port in node.outputs)
