"""The pass itself. It trusts the inputs' shapes and nothing else that a file declares."""

from collections.abc import Hashable, Mapping

import numpy as np

from surgery.core.graph import Array, Constant, Dim, Graph, Node, Tensor, Variable
from surgery.core.graph.functions import Functions, called_function
from surgery.core.graph.ops import SIZE_READERS
from surgery.core.graph.protos import read_type
from surgery.core.graph.symbols import Symbols
from surgery.core.graph.weights import is_native, numpy_dtype
from surgery.core.shapes import control_flow, values
from surgery.core.shapes.onnx_rules import SIZED_BY_FLOATS, Inferred, OnnxRules
from surgery.core.shapes.rules import SHAPE_RULES, Dims, ShapeConflict, disputed_axes

MOST_TRACED_ENTRIES = 1024
CONTROL_FLOW = {
    "If": control_flow.infer_if,
    "Loop": control_flow.infer_loop,
    "Scan": control_flow.infer_scan,
}


class Inference:
    """Sets `dtype`, `shape` and, where it is small and known, `value` on each node's outputs."""

    def __init__(self, opsets: Mapping[str, int], functions: Functions) -> None:
        self.opsets = opsets
        self.functions = functions
        self.symbols = Symbols()
        self.conflicts: dict[Node, str] = {}  # nodes that cannot run on their inputs' shapes
        self._onnx = OnnxRules(opsets)
        self._partial: dict[Tensor, Array] = {}
        self._outcomes: dict[Hashable, list[tuple[Inferred, Array | None]]] = {}

    def run(self, graph: Graph) -> None:
        self.conflicts.clear()
        self._partial.clear()
        self.visit_all(graph)

    def visit_all(self, graph: Graph) -> None:
        for node in graph.nodes:
            self.visit(node)

    def visit(self, node: Node) -> None:
        """Most nodes are like one seen before, in this pass or an earlier one."""
        self.conflicts.pop(node, None)
        key = self._situation(node)
        if key in self._outcomes:
            for output, (inferred, traced) in zip(node.outputs, self._outcomes[key], strict=True):
                self.assign(output, inferred, inferred.shape)
                if traced is not None:
                    self._remember(output, traced)
            return
        symbol_count = self.symbols.count
        self._infer(node)
        # A new symbol belongs to its node alone: two NonZeros find different counts.
        repeatable = self.symbols.count == symbol_count and node not in self.conflicts
        if key and repeatable and all(output.dtype is not None for output in node.outputs):
            self._outcomes[key] = [
                (Inferred(t.dtype, t.shape, t.other_type), self._traced(t)) for t in node.outputs
            ]
        for output in node.outputs:
            if output.dtype is None and output.declared:
                output.dtype = read_type(output.declared.type)[0]

    def _situation(self, node: Node) -> Hashable:
        """All that a standard op's outputs depend on, or None for any other node."""
        if node.domain or self.functions or node.bodies or any(t.other_type for t in node.inputs):
            return None
        key: list[Hashable] = [node.op, self.opsets[""], node.attribute_key()]
        key += [not output.name for output in node.outputs]
        reads_floats = node.op in ("Concat", *SIZED_BY_FLOATS) or all(
            isinstance(t, Constant) or t.value is not None or t in self._partial or not t.name
            for t in node.inputs
        )
        for tensor in node.inputs:
            dtype = tensor.dtype
            read = reads_floats or (dtype is not None and dtype.kind != "f")
            traced = self._traced(tensor) if read else None
            # NumPy takes None for float64, so a dtype alone would not tell them apart.
            key += dtype is None, dtype, tensor.shape, not tensor.name, _contents(traced)
        return tuple(key)

    def _infer(self, node: Node) -> None:
        for output in node.outputs:
            self.assign(output, Inferred(), None)
        try:
            if self.functions and called_function(node, self.functions):
                control_flow.infer_call(node, self)
            elif self._is_control_flow(node):
                CONTROL_FLOW[node.op](node, self)
            elif not node.bodies:
                self._infer_shapes(node)
                self._infer_values(node)
        except ShapeConflict as conflict:
            self.conflicts[node] = str(conflict)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            self.conflicts[node] = "its inputs, outputs and attributes do not fit together"

    def assign(self, tensor: Variable, like: Tensor | Inferred, dims: Dims | None) -> None:
        """Give a tensor the type of `like` and these dimensions, each None a new symbol."""
        tensor.dtype, tensor.other_type, tensor.value = like.dtype, like.other_type, None
        self._partial.pop(tensor, None)
        if dims is None or None not in dims:
            tensor.shape = None if dims is None else tuple(dims)  # type: ignore[arg-type]
        else:
            tensor.shape = tuple(self.symbols.fresh() if dim is None else dim for dim in dims)

    def entries(self, tensor: Tensor | None) -> list[Dim | None] | None:
        """The entries of a small tensor, with None for each that is unknown."""
        if tensor is None or tensor.size is None or tensor.size > MOST_TRACED_ENTRIES:
            return None
        traced = self._traced(tensor)
        return [None] * tensor.size if traced is None else traced.ravel().tolist()

    def share_value(self, source: Tensor, destination: Variable) -> None:
        traced = self._traced(source)
        if traced is not None:
            self._remember(destination, traced)

    def _is_control_flow(self, node: Node) -> bool:
        # Opset 8's Scan has a batch axis and a lengths input that later ones lack.
        old_scan = node.op == "Scan" and self.opsets[""] < 9
        return node.op in CONTROL_FLOW and not node.domain and not old_scan

    def _infer_shapes(self, node: Node) -> None:
        rule = None if node.domain else SHAPE_RULES.get(node.op)
        ours = rule(node, self.entries, self.symbols) if rule else None
        for output, inferred in zip(node.outputs, self._onnx.infer(node), strict=True):
            dims = _merge(inferred.shape, ours)
            if dims and node.attrs.get("ceil_mode"):
                disputed = disputed_axes(node, dims)
                dims = [None if axis in disputed else dim for axis, dim in enumerate(dims)]
            self.assign(output, inferred, dims)
        if node.op == "Cast" and not node.domain:
            node.outputs[0].dtype = numpy_dtype(node.attrs["to"])
        elif rule and node.outputs[0].dtype is None and not node.op.startswith("Non"):
            node.outputs[0].dtype = node.inputs[0].dtype

    def _infer_values(self, node: Node) -> None:
        if node.domain:
            return
        if node.op in SIZE_READERS:
            self._read_shape(node)
        elif node.op in values.KERNELS and all(_is_small(output) for output in node.outputs):
            operands = [self._traced(tensor) for tensor in node.inputs]
            missing = [i for i, value in enumerate(operands) if value is None and node.input(i)]
            if missing and (node.op != "Concat" or len(missing) == len(operands)):
                return
            for index in missing:
                operands[index] = np.full(node.inputs[index].static_shape or (), None)
            results = values.evaluate(node, operands, self.symbols)
            for output, result in zip(node.outputs, results or (), strict=False):
                self._remember(output, result)

    def _read_shape(self, node: Node) -> None:
        shape, output = node.inputs[0].shape, node.outputs[0]
        output.dtype = control_flow.INT64
        if shape is None:
            return
        part = shape[node.attrs.get("start", 0) : node.attrs.get("end")]
        entries = np.array(part if node.op == "Shape" else self.symbols.product(shape), object)
        output.shape = entries.shape
        self._remember(output, values.settle(entries, np.int64))

    def _traced(self, tensor: Tensor) -> Array | None:
        if tensor in self._partial:
            return self._partial[tensor]
        if not isinstance(tensor, Constant):
            return tensor.value
        return tensor.value if is_native(tensor.dtype) and _is_small(tensor) else None

    def _remember(self, tensor: Variable, value: Array) -> None:
        if value.dtype == object:
            self._partial[tensor] = value
        else:
            tensor.value = value


def _contents(value: Array | None) -> Hashable:
    if value is None:
        return None
    return tuple(value.flat) if value.dtype == object else value.tobytes()


def _is_small(tensor: Tensor) -> bool:
    size = tensor.size
    return size is not None and size <= MOST_TRACED_ENTRIES


def _merge(theirs: Dims | None, ours: Dims | None) -> Dims | None:
    if theirs is None or ours is None or len(theirs) != len(ours):
        dims = ours if theirs is None else theirs
    else:
        dims = [
            a if isinstance(a, int) or b is None else b for a, b in zip(theirs, ours, strict=True)
        ]
    if dims is not None and any(isinstance(dim, int) and dim < 0 for dim in dims):
        raise ShapeConflict("its input is too small")
    return dims
