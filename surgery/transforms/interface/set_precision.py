"""A whole model in float16 or in float32."""

from typing import Literal

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Change
from surgery.core.contract.steps import transform
from surgery.core.graph import Array, Constant, DType, Graph, Node, Tensor, Variable, take_over
from surgery.core.graph.protos import find_schema
from surgery.core.graph.weights import onnx_dtype
from surgery.core.program import Program
from surgery.rewrite import Builder
from surgery.transforms.interface.change_dtype import ChangeDtype

HALF, SINGLE = np.dtype(np.float16), np.dtype(np.float32)
HALF_MAX = float(np.finfo(HALF).max)
# Their constants are bounds or fillers, for which the largest float16 serves as well.
OPS_WITH_BOUNDS = frozenset({"Clip", "Max", "Min", "Pad", "Where"})
FLOAT_BY_DEFAULT = frozenset({"RandomNormal", "RandomUniform"})


@transform("set_precision")
class SetPrecision:
    """Store weights and compute in float16, or in float32.

    Operands that an op takes only as float32, such as Resize's scales, stay so.

    Options:
        dtype: The new precision.
        keep_interface: Leave the inputs and outputs in the types that they have.
    """

    dtype: Literal["float16", "float32"]
    keep_interface: bool = True

    def apply(self, program: Program) -> Change | None:
        new = np.dtype(self.dtype)
        old = SINGLE if new == HALF else HALF
        program.inline_functions()
        program.tidy()
        change: Change | None = None
        if not self.keep_interface:
            inputs = {t.name: self.dtype for t in program.inputs if t.dtype == old}
            outputs = {t.name: self.dtype for t in program.outputs if t.dtype == old}
            change = ChangeDtype(inputs, outputs).apply(program)
            program.tidy()
        _Converter(program, old, new).convert(program.graph)
        if program.tail and any(t.dtype == old for t in program.tail.graph.all_tensors()):
            program.notes.append(f"the tail stays in {old}; put this step before split_tail")
        state = [t for t in program.graph.inputs if t.dtype == old and t not in program.inputs]
        if state and not self.keep_interface:
            program.notes.append(f"the state stays in {old}; put this step before its wiring")
        return change


class _Converter:
    """Each tensor of the old type gets a twin of the new one, and casts join the two forms.

    Whichever form nothing reads is removed as dead, so inputs and outputs need no special care.
    """

    def __init__(self, program: Program, old: DType, new: DType) -> None:
        self._program, self._old, self._new = program, old, new
        self._twins: dict[Tensor, Tensor] = {}

    def convert(self, graph: Graph) -> None:
        nodes, graph.nodes = graph.nodes, []
        for tensor in graph.inputs:
            self._add_twin(tensor, graph)
        for node in nodes:
            for body in node.bodies:
                self.convert(body)
            graph.nodes.append(node)
            if node.op == "Cast" and not node.domain:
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
        if self._old in (tensor.dtype for tensor in (*node.inputs, *node.outputs)):
            for index, tensor in enumerate(node.inputs):
                if tensor.dtype == self._old and self._accepts_new(node, index):
                    node.inputs[index] = self._twin(tensor, node)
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
            node.attrs["value"] = self._narrow(value, node.name, saturate=True)

    def _accepts_new(self, node: Node, index: int) -> bool:
        schema = find_schema(node.op, node.domain, self._program.opsets.get(node.domain, 1))
        if schema is None or node.bodies or node.op.startswith(("Sequence", "SplitToSequence")):
            return False
        formal = schema.inputs[min(index, len(schema.inputs) - 1)]
        return ("tensor(float16)" if self._new == HALF else "tensor(float)") in formal.types

    def _add_twin(self, tensor: Tensor, graph: Graph) -> None:
        if tensor.dtype == self._old:
            self._twins[tensor] = Builder(self._program, tensor.name, graph).cast(tensor, self._new)

    def _twin(self, tensor: Tensor, reader: Node) -> Tensor:
        if tensor not in self._twins:
            assert isinstance(tensor, Constant)
            value = self._narrow(tensor.value, tensor.name, saturate=reader.op in OPS_WITH_BOUNDS)
            self._twins[tensor] = Constant(f"{tensor.name}/{self._new}", value)
        return self._twins[tensor]

    def _narrow(self, value: Array, name: str, *, saturate: bool) -> Array:
        too_large = np.isfinite(value) & (np.abs(value) > HALF_MAX)
        if too_large.any() and not saturate:
            raise SurgeryError(
                f'"{name}" holds {value[too_large][0]:g}, which float16 cannot',
                "keep this model in float32, or drop the outputs that use that constant",
            )
        return np.where(too_large, np.copysign(HALF_MAX, value), value).astype(self._new)
