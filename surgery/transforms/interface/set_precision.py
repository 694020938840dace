"""A whole model in float16 or in float32."""

from typing import Literal

import numpy as np

from surgery.core.base.errors import SurgeryError, listing, suggest
from surgery.core.contract.changes import Change
from surgery.core.contract.steps import transform
from surgery.core.graph import (
    Array,
    Constant,
    DType,
    Graph,
    Node,
    Tensor,
    Variable,
    take_over,
    upstream,
)
from surgery.core.graph.ops import SIZE_READERS
from surgery.core.graph.protos import find_schema
from surgery.core.graph.weights import onnx_dtype
from surgery.core.program import Program
from surgery.core.values.bounds import absolute
from surgery.core.values.conditions import Assumption, within
from surgery.rewrite import Builder
from surgery.rewrite.rounding import PERIODIC_OPS, declare_skipped_rounding
from surgery.transforms.interface.change_dtype import ChangeDtype
from surgery.transforms.interface.precision.overflow import HALF_MAX, beyond_half, overflowing_nodes

HALF, SINGLE = np.dtype(np.float16), np.dtype(np.float32)
# These turn a difference between values near 0 into a large one.
MAGNIFIED_OPERAND = {"Div": 1} | dict.fromkeys(
    ("Log", "LpNormalization", "Pow", "Reciprocal", "Sign", "Sqrt"), 0
)
# float16's steps are at most 1/128 below the first, and 1/8 below the second, which pixels need.
FINE_ENOUGH_FOR_A_PERIOD, FINE_ENOUGH_TO_CANCEL = 16, 256
HALF_TINY = float(np.finfo(HALF).tiny)
FITS_HALF = within(-65504, 65504)
CLEAR_OF_ZERO = Assumption(
    f"holds a value within {HALF_TINY:.1e} of 0",
    lambda value: (np.abs(value) >= HALF_TINY).all(),
    lambda _, bounds: bounds.low >= HALF_TINY or bounds.high <= -HALF_TINY,
)
NOT_ALL_TINY = Assumption(
    f"holds only values within {HALF_TINY:.1e} of 0",
    lambda value: (np.abs(value) >= HALF_TINY).any(),
    CLEAR_OF_ZERO.is_certain,
)
FLOAT_BY_DEFAULT = frozenset({"RandomNormal", "RandomUniform"})


@transform("set_precision")
class SetPrecision:
    """Store weights and compute in float16, or in float32.

    Operands that an op takes only as float32, such as Resize's scales, stay so. So does what would
    overflow float16: an attention mask's huge constants up to the Softmax, the sum of squares of a
    normalisation, and nodes that overflow even on inputs within ±3, or within their `--range`.
    Larger inputs can overflow others, or lose their fractions before a difference or a sine. So a
    result in float16 is `conditional` unless ranges rule that out.

    Options:
        dtype: The new precision.
        keep_interface: Leave the inputs and outputs in the types that they have.
        overflowing: Further nodes whose results pass 65504 on your inputs. They stay in float32,
            with all that follows them up to the next normalisation.
    """

    dtype: Literal["float16", "float32"]
    keep_interface: bool = True
    overflowing: tuple[str, ...] = ()

    def apply(self, program: Program) -> Change | None:
        new = np.dtype(self.dtype)
        old = SINGLE if new == HALF else HALF
        program.inline_functions()
        program.tidy()
        for cast in program.nodes("Cast") if new == SINGLE else ():
            if cast.outputs[0].dtype == HALF and cast.inputs[0].dtype in (SINGLE, np.float64):
                declare_skipped_rounding(cast, program)
        change: Change | None = None
        if not self.keep_interface:
            inputs = {t.name: self.dtype for t in program.inputs if t.dtype == old}
            outputs = {t.name: self.dtype for t in program.outputs if t.dtype == old}
            change = ChangeDtype(inputs, outputs).apply(program)
            program.tidy()
        kept: set[Node] = set()
        if new == HALF:
            kept = overflowing_nodes(program, self._named_nodes(program))
            _declare_conditions(program, kept)
        if kept:
            names = listing(node for node in program.nodes() if node in kept)
            program.notes.append(f"these would overflow float16, and stay in float32: {names}")
        _Converter(program, old, new, kept).convert(program.graph)
        if program.tail and any(t.dtype == old for t in program.tail.graph.all_tensors()):
            program.notes.append(f"the tail stays in {old}; put this step before split_tail")
        state = [t for t in program.graph.inputs if t.dtype == old and t not in program.inputs]
        if state and not self.keep_interface:
            program.notes.append(f"the state stays in {old}; put this step before its wiring")
        return change

    def _named_nodes(self, program: Program) -> set[Node]:
        nodes = {node.name: node for node in program.nodes()}
        for name in self.overflowing:
            if name not in nodes:
                raise SurgeryError(f'the model has no node "{name}"', suggest(name, nodes, "nodes"))
        return {nodes[name] for name in self.overflowing}


def _declare_conditions(program: Program, kept: set[Node]) -> None:
    for node in (node for node in program.nodes() if node not in kept):
        if node.op in SIZE_READERS:
            continue
        tensors = (*node.inputs, *node.outputs)
        computed = [t for t in tensors if t.dtype == SINGLE and not isinstance(t, Constant)]
        for tensor in computed:
            program.assume(node.name, tensor, FITS_HALF)
        for tensor in (t for t in node.inputs if t in computed):
            if limit := _fine_enough_up_to(node, program):
                program.assume(node.name, tensor, within(-limit, limit))
        index = MAGNIFIED_OPERAND.get(node.op)
        if index is not None and node.inputs[index] in computed:
            program.assume(node.name, node.inputs[index], CLEAR_OF_ZERO)
    magnified = (n.inputs[MAGNIFIED_OPERAND[n.op]] for n in program.nodes(*MAGNIFIED_OPERAND))
    _, sources = upstream(magnified)
    for tensor in (t for t in program.graph.inputs if t in sources and t.dtype == SINGLE):
        program.assume(tensor.consumers[0].name, tensor, NOT_ALL_TINY)


def _fine_enough_up_to(node: Node, program: Program) -> int | None:
    """For a node that passes on the absolute error of large operands, however small its result."""
    if node.op in PERIODIC_OPS:
        return FINE_ENOUGH_FOR_A_PERIOD
    if node.op in ("Add", "Sub"):
        first, second, result = map(program.bounds_of, (*node.inputs, *node.outputs))
        are_large = min(first.magnitude, second.magnitude) > FINE_ENOUGH_TO_CANCEL
        if are_large and absolute(result).low < FINE_ENOUGH_TO_CANCEL:
            return FINE_ENOUGH_TO_CANCEL
    return None


class _Converter:
    """Each tensor of the old type gets a twin of the new one, and casts join the two forms.

    Whichever form nothing reads is removed as dead, so inputs and outputs need no special care.
    """

    def __init__(self, program: Program, old: DType, new: DType, kept: set[Node]) -> None:
        self._program, self._old, self._new, self._kept = program, old, new, kept
        self._twins: dict[Tensor, Tensor] = {}

    def convert(self, graph: Graph) -> None:
        nodes, graph.nodes = graph.nodes, []
        for tensor in graph.inputs:
            self._add_twin(tensor, graph)
        for node in nodes:
            for body in node.bodies:
                self.convert(body)
            graph.nodes.append(node)
            if node.op == "Cast" and not node.domain and node not in self._kept:
                self._convert_cast(node, graph)
            else:
                self._convert_node(node, graph)

    def _convert_cast(self, node: Node, graph: Graph) -> None:
        source = node.inputs[0]
        node.inputs[0] = source = self._twins.get(source, source)
        output = node.outputs[0]
        if output.dtype == self._old:
            self._twins[output] = Builder(self._program, node.name, graph).cast(source, self._new)
        elif source.dtype != output.dtype:
            return
        elif output not in graph.outputs:
            Builder(self._program, node.name, graph).replace(node, [source])
        elif source.producer in graph.nodes and source not in graph.outputs:
            node.disconnect()
            take_over(output, source)
            self._twins |= {old: output for old, twin in self._twins.items() if twin is source}

    def _convert_node(self, node: Node, graph: Graph) -> None:
        dtypes = [tensor.dtype for tensor in (*node.inputs, *node.outputs)]
        if self._old in dtypes and node not in self._kept:
            for index, tensor in enumerate(node.inputs):
                if tensor.dtype == self._old and self._accepts_new(node, index):
                    node.inputs[index] = self._twin(tensor)
            self._convert_attributes(node)
        outputs = [tensor for tensor in node.outputs if tensor.name and tensor.dtype == self._old]
        if not node.bodies:
            self._program.inference.visit(node)
        for output in outputs:
            if output.dtype != self._new:
                output.dtype = self._old
                self._add_twin(output, graph)
                continue
            twin = Variable(self._program.tensor_names.fresh(output.name), self._new, output.shape)
            if output not in graph.outputs:
                twin.name, output.name = output.name, twin.name
            node.outputs[node.outputs.index(output)] = self._twins[output] = twin
            output.dtype = self._old
            graph.nodes.append(Node("Cast", "", {"to": onnx_dtype(self._old)}, [twin], [output]))

    def _convert_attributes(self, node: Node) -> None:
        if node.outputs[0].dtype != self._old:
            return
        if "dtype" in node.attrs or node.op in FLOAT_BY_DEFAULT:
            node.attrs["dtype"] = onnx_dtype(self._new)
        if node.op == "ConstantOfShape":
            value = node.attrs.get("value", np.zeros(1, SINGLE))
            node.attrs["value"] = _saturated(value, self._new)

    def _accepts_new(self, node: Node, index: int) -> bool:
        schema = find_schema(node.op, node.domain, self._program.opsets.get(node.domain, 1))
        if schema is None or node.bodies or node.op.startswith(("Sequence", "SplitToSequence")):
            return False
        formal = schema.inputs[min(index, len(schema.inputs) - 1)]
        return ("tensor(float16)" if self._new == HALF else "tensor(float)") in formal.types

    def _add_twin(self, tensor: Tensor, graph: Graph) -> None:
        if tensor.dtype == self._old:
            self._twins[tensor] = Builder(self._program, tensor.name, graph).cast(tensor, self._new)

    def _twin(self, tensor: Tensor) -> Tensor:
        if tensor not in self._twins:
            assert isinstance(tensor, Constant)
            value = _saturated(tensor.value, self._new)
            self._twins[tensor] = Constant(f"{tensor.name}/{self._new}", value)
        return self._twins[tensor]


def _saturated(value: Array, dtype: DType) -> Array:
    """What is still too large here is a bound or a filler."""
    return np.where(beyond_half(value), np.copysign(HALF_MAX, value), value).astype(dtype)
