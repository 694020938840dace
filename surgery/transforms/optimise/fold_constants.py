"""Computes once, in a single pass, whatever does not depend on the inputs' values."""

from collections.abc import Hashable, Sequence

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.base.limits import LARGEST_CONSTANT_BYTES
from surgery.core.contract.steps import transform
from surgery.core.graph import Array, Constant, Graph, Node, Tensor, redirect, take_over
from surgery.core.graph.conventions import is_policy_constant
from surgery.core.graph.ops import QUANTISERS
from surgery.core.graph.randomness import holds_random, is_random
from surgery.core.graph.symbols import own_symbols
from surgery.core.program import Program
from surgery.core.shapes.control_flow import chosen_branch
from surgery.rewrite import Builder
from surgery.rewrite.evaluation import evaluate

NO_OP_AT_SAME_SHAPE = frozenset({"Expand", "Flatten", "Reshape", "Squeeze", "Tile"})


@transform("fold_constants")
class FoldConstants:
    """Replace shape arithmetic and other fixed computations by their values.

    Functions, and any If whose condition is known, are inlined, and nodes that do nothing go.
    A free batch stays free. Random nodes and quantised weights are left alone. A tail is
    folded too.

    Options:
        max_growth: The most bytes that one folded node may add to the file.
    """

    max_growth: int = 32 * 1024

    def __post_init__(self) -> None:
        if not 0 <= self.max_growth <= LARGEST_CONSTANT_BYTES:
            raise SurgeryError(
                "max_growth is past the limit for a folded constant",
                f"give 0 to {LARGEST_CONSTANT_BYTES} bytes",
            )

    def apply(self, program: Program) -> None:
        for half in program.halves:
            if half is program.tail:
                _carry_across(program, half)
            half.inline_functions()
            _Folder(half, self.max_growth).fold(half.graph)
            _store_plainly(half.graph)


class _Folder:
    def __init__(self, program: Program, max_growth: int) -> None:
        self._program = program
        self._max_growth = max_growth
        self._folded: dict[Hashable, Sequence[Tensor]] = {}

    def fold(self, graph: Graph) -> None:
        waiting, graph.nodes = graph.nodes[::-1], []
        outputs = set(graph.outputs)
        while waiting:
            node = waiting.pop()
            branch = chosen_branch(node) if node.op == "If" and not node.domain else None
            if branch:
                waiting += _inline(node, branch)[::-1]
                continue
            # A loop's shapes have to settle before anything inside it is taken as known.
            self._program.inference.visit(node)
            builder = Builder(self._program, node.name, graph)
            results = self._constants(node) or _passed_through(node)
            if results and (node.op != "Identity" or node.outputs[0] not in outputs):
                builder.replace(node, results)
                continue
            for body in node.bodies:
                self.fold(body)
            _fix_reshape_target(node, builder)
            graph.nodes.append(node)

    def _constants(self, node: Node) -> Sequence[Tensor] | None:
        if node.op == "Identity" or _is_quantised(node) or holds_random(node):
            return None
        known = [output.value for output in node.outputs]
        if all(value is not None for value in known):
            return _named(node, known)
        inputs = node.reads()
        if not all(isinstance(tensor, Constant) for tensor in inputs):
            return None
        key = node.op, node.domain, node.attribute_key(), len(node.outputs), *node.inputs
        if key not in self._folded:
            # An input that other nodes will go on reading stays in the file.
            freed = sum(t.nbytes for t in set(inputs) if all(map(_will_fold, t.consumers)))
            values = evaluate(node, self._program, freed + self._max_growth)
            if values is None:
                return None
            self._folded[key] = _named(node, values)
        return self._folded[key]


def _carry_across(program: Program, tail: Program) -> None:
    """Tell the tail what folding has settled about the tensors that the model hands it."""
    sources = {tensor.name: tensor for tensor in program.graph.outputs}
    for tensor in tail.graph.inputs:
        source = sources.get(tensor.name)
        if source and source.value is not None:
            redirect(tensor, Constant(tensor.name, source.value))
        elif source and source.shape is not None:
            tensor.shape = own_symbols(source.shape, source.name)


def _named(node: Node, values: Sequence[Array | None]) -> list[Tensor]:
    pairs = zip(node.outputs, values, strict=True)
    return [tensor if value is None else Constant(tensor.name, value) for tensor, value in pairs]


def _will_fold(node: Node) -> bool:
    return all(isinstance(t, Constant) or t.value is not None for t in node.reads())


def _is_quantised(node: Node) -> bool:
    """Also a Cast of 8-bit weights, which is how old opsets spell dequantising."""
    if node.op == "Cast" and isinstance(node.inputs[0], Constant):
        weights = node.inputs[0]
        return weights.dtype.name in ("int8", "uint8") and len(weights.shape) > 1
    return node.op in QUANTISERS


def _inline(node: Node, branch: Graph) -> list[Node]:
    nodes, branch.nodes = branch.nodes, []
    outputs = list(node.outputs)
    node.disconnect()
    pairs = zip(branch.outputs, outputs, strict=True)
    return nodes + [Node("Identity", "", {}, [inner], [outer]) for inner, outer in pairs]


def _store_plainly(graph: Graph) -> None:
    """Constant nodes become initializers, and an output's Identity goes where it can."""
    for scope in graph.graphs():
        for constant in scope.constants:
            # Barracuda 1.0 finds an unread constant only in the form that it was saved in.
            if constant.consumers or not is_policy_constant(constant.name):
                constant.saved_node = None
        for index, output in enumerate(scope.outputs):
            node = output.producer
            if node and node.op == "Identity" and node in scope.nodes:
                scope.outputs[index] = _without_identity(node, scope, graph)


def _without_identity(node: Node, scope: Graph, top: Graph) -> Tensor:
    source, output = node.inputs[0], node.outputs[0]
    if scope.outputs.count(output) > 1:
        return output
    if isinstance(source, Constant) and scope is top and not output.consumers:
        constant = Constant(output.name, source.contents)
        constant.declared = output.declared
        return constant
    maker = source.producer
    if maker and maker in scope.nodes and source not in scope.outputs:
        node.disconnect()
        scope.nodes.remove(node)
        take_over(output, source)
    return output


def _passed_through(node: Node) -> list[Tensor] | None:
    """The node's input, if its output is always just that."""
    if node.domain or not node.inputs or any(tensor.name for tensor in node.outputs[1:]):
        return None
    source, output = node.inputs[0], node.outputs[0]
    same_shape = source.shape is not None and source.shape == output.shape
    match node.op:
        case "Identity":
            same = True
        case "Concat" | "Max" | "Mean" | "Min" | "Sum":
            same = len(node.inputs) == 1
        case "Cast" | "CastLike":
            typed = source.dtype is not None and output.dtype is not None
            same = typed and source.dtype == output.dtype
        case "Dropout":
            same = not is_random(node) and len(node.outputs) == 1
        case "Split":
            same = len(node.outputs) == 1
        case "Slice":
            steps = node.operand(4, "steps", [1])
            same = same_shape and steps is not None and set(steps) == {1}
        case "Transpose":
            same = node.attrs.get("perm") == list(range(source.rank or 0))
        case _:
            same = same_shape and node.op in NO_OP_AT_SAME_SHAPE
    return [source] if same else None


def _fix_reshape_target(node: Node, builder: Builder) -> None:
    """Spell a computed Reshape target as a constant, with 0 and -1 for the free sizes."""
    if node.op != "Reshape" or node.domain or len(node.inputs) < 2:
        return
    source, dims = node.inputs[0].shape or (), node.outputs[0].shape
    if node.inputs[1].value is not None or dims is None or 0 in dims:
        return
    target = [dim if isinstance(dim, int) else -1 for dim in dims]
    if target.count(-1) > 1:
        pairs = enumerate(zip(dims, source, strict=False))
        copied = [axis for axis, (new, old) in pairs if new == old and isinstance(new, str)]
        for axis in copied:
            target[axis] = 0
        # Beside a size that can be 0, as a count of detections can, -1 has no solution.
        _, factors = builder.program.inference.symbols.factors(dims[axis] for axis in copied)
        fed = {dim for tensor in builder.program.graph.inputs for dim in tensor.shape or ()}
        inferable_axes = 1 if factors.keys() <= fed else 0
        if target.count(-1) > inferable_axes:
            return
    node.inputs[1] = builder.constant(target, np.int64, "shape")
    node.attrs.pop("allowzero", None)
