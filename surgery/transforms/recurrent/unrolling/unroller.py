"""One pass in order, so that what each unrolled node reveals of shapes serves the next."""

from collections.abc import Callable, Hashable, Mapping, Sequence

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Constant, Graph, Node, Tensor, Variable
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.graph.randomness import copy_name, holds_random
from surgery.core.program import Program
from surgery.core.shapes.control_flow import chosen_branch
from surgery.rewrite import Builder
from surgery.rewrite.evaluation import evaluate
from surgery.transforms.recurrent.analysis import lengths
from surgery.transforms.recurrent.analysis.layers import Layer
from surgery.transforms.recurrent.unrolling import loops
from surgery.transforms.recurrent.unrolling.cells import CellForm, unroll_layer
from surgery.transforms.recurrent.unrolling.sequences import READING_OPS, Sequences

SETTING_BYTES = 64


class Unroller:
    """Replaces the `chosen` nodes of one graph and of its subgraphs."""

    def __init__(
        self, program: Program, graph: Graph, chosen: Callable[[Node], bool], fused: bool
    ) -> None:
        self._program = program
        self._graph = graph
        self._chosen = chosen
        self._sequences = Sequences(Builder(program, "sequence", graph))
        self._invariants: dict[Hashable, Sequence[Tensor | None]] = {}
        self._form = CellForm(fused)
        self._iterations = 0

    def run(self) -> None:
        total = 0
        for node in self._graph.nodes:
            total += lengths.least_nodes(node, self._program, self._chosen)
            if total > lengths.MOST_NODES and (node.bodies or self._chosen(node)):
                raise lengths.too_long(node)
        nodes, self._graph.nodes = self._graph.nodes, []
        for node in nodes:
            builder = Builder(self._program, node.name, self._graph)
            if (results := self._expand(node, builder)) is None:
                self._keep(node)
            else:
                builder.replace(node, results)

    def _keep(self, node: Node) -> None:
        for body in node.bodies:
            Unroller(self._program, body, self._chosen, self._form.fused).run()
        self._graph.nodes.append(node)

    def _expand(self, node: Node, b: Builder) -> Sequence[Tensor | None] | None:
        """What stands for the node's outputs, or None if it stays."""
        self._program.inference.visit(node)
        if node.op in READING_OPS:
            result = self._sequences.read(node)
            return None if result is None else [result]
        branch = chosen_branch(node) if node.op == "If" else None
        if branch:
            return self._run_body(branch, ())
        if not self._chosen(node):
            return None
        if node.op not in RECURRENT_LAYERS:
            unroll = loops.unroll_loop if node.op == "Loop" else loops.unroll_scan
            return unroll(node, self._iterator(node, b), b)
        length = lengths.known_length(node, self._program)
        if length == 0:
            raise SurgeryError(f"{node} is given an empty sequence", "fix a length of 1 or more")
        added = lengths.least_nodes(node, self._program, self._chosen)
        if len(self._graph.nodes) + added > lengths.MOST_NODES:
            raise lengths.too_long(node)
        return unroll_layer(Layer(node), length, self._form, b)

    def _iterator(self, loop: Node, b: Builder) -> loops.RunBody:
        """It refuses as soon as the iterations so far show where the rest would lead."""
        body, length = loop.attrs["body"], lengths.length_of(loop, self._program)
        sizes: list[int] = []

        def iterate(arguments: Sequence[Tensor]) -> list[Tensor]:
            if not sizes:
                arguments = loops.as_single_rows(body, arguments, b)
            results = self._run_body(body, arguments)
            sizes.append(len(self._graph.nodes))
            expected = sizes[-1]
            if isinstance(length, int) and len(sizes) == 3:
                expected += (length - 3) * min(sizes[1] - sizes[0], sizes[2] - sizes[1])
            if max(expected, self._iterations) > lengths.MOST_NODES:
                raise lengths.too_long(loop)
            return results

        return iterate

    def _run_body(self, body: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
        self._iterations += 1
        scope: dict[Tensor, Tensor] = dict(zip(body.inputs, arguments, strict=True))
        for node in body.nodes:
            # What does not change from step to step, such as work on weights, is done once.
            key = node, *(scope.get(tensor, tensor) for tensor in node.reads() if tensor.name)
            if key not in self._invariants or holds_random(node):
                self._invariants[key] = self._add_copy(node, scope)
            results = zip(node.outputs, self._invariants[key], strict=False)
            scope.update((old, new) for old, new in results if new is not None)
        return [scope.get(tensor, tensor) for tensor in body.outputs]

    def _add_copy(self, node: Node, scope: Mapping[Tensor, Tensor]) -> Sequence[Tensor | None]:
        if node.op == "Identity":
            return [scope.get(node.inputs[0], node.inputs[0])]
        copy = self._copy(node, scope)
        results = self._expand(copy, Builder(self._program, copy.name, self._graph))
        if results is None:
            results = self._as_constants(copy)
        if results is None:
            self._keep(copy)
            return copy.outputs
        copy.disconnect()
        return results

    def _as_constants(self, node: Node) -> list[Tensor | None] | None:
        """Counters and conditions are worked out at once, as the next iteration depends on them."""
        values = [tensor.value for tensor in node.outputs]
        if any(value is None for value in values):
            if holds_random(node) or not all(isinstance(t, Constant) for t in node.reads()):
                return None
            values = evaluate(node, self._program, SETTING_BYTES) or []
        pairs = zip(node.outputs, values, strict=False)
        return [None if value is None else Constant(t.name, value) for t, value in pairs] or None

    def _copy(self, node: Node, scope: Mapping[Tensor, Tensor]) -> Node:
        attrs = {
            key: self._copy_graph(value, dict(scope)) if isinstance(value, Graph) else value
            for key, value in node.attrs.items()
        }
        name = self._program.node_names.fresh(copy_name(node, self._iterations))
        inputs = [scope.get(tensor, tensor) for tensor in node.inputs]
        outputs = [self._twin(tensor) for tensor in node.outputs]
        copy = Node(node.op, name, attrs, inputs, outputs, node.domain)
        copy.extras = node.extras
        return copy

    def _copy_graph(self, graph: Graph, scope: dict[Tensor, Tensor]) -> Graph:
        copy = Graph((), map(self._twin, graph.inputs), (), graph.name)
        scope.update(zip(graph.inputs, copy.inputs, strict=True))
        for node in graph.nodes:
            copy.nodes.append(self._copy(node, scope))
            scope.update(zip(node.outputs, copy.nodes[-1].outputs, strict=True))
        copy.outputs = [scope.get(tensor, tensor) for tensor in graph.outputs]
        return copy

    def _twin(self, tensor: Variable) -> Variable:
        name = tensor.name and self._program.tensor_names.fresh(tensor.name)
        twin = Variable(name, tensor.dtype, tensor.shape)
        twin.declared, twin.other_type = tensor.declared, tensor.other_type
        return twin
