"""A `.tflite` being read or edited. This runs in the TFLite process, which has the schema."""

import functools
import inspect
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from surgery.core.graph import Array
from surgery.core.graph.names import Names

OMITTED = -1
WEIGHTED_OPS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")  # input, weights, bias
LARGEST_OLD_CODE = 127
# In bits, of the types that NumPy lacks. Strings and handles have no size before they run.
ODD_WIDTHS = {
    "bfloat16": 16,
    "int4": 4,
    "uint4": 4,
    "int2": 2,
    "string": 0,
    "resource": 0,
    "variant": 0,
}


class Flatbuffer:
    """Tensors are known by their index in the first graph, as in the file."""

    def __init__(self, data: bytes | bytearray) -> None:
        self.model = schema().ModelT.InitFromPackedBuf(data, 0)
        self.graph = self.model.subgraphs[0]
        self.external_bytes = 0  # of the weights that `read` brought inside
        self.graph.operators = self.graph.operators or []
        for holder in (self.graph, *self.graph.operators):
            for side in ("inputs", "outputs"):
                indices = getattr(holder, side)
                setattr(holder, side, [] if indices is None else list(map(int, indices)))

    @classmethod
    def read(cls, path: Path) -> "Flatbuffer":
        """Weights that lie behind the flatbuffer come inside: TFLite Micro would read garbage."""
        data = path.read_bytes()
        file = cls(data)
        for buffer in file.model.buffers:
            if buffer.offset > 1:
                buffer.data = np.frombuffer(data, np.uint8, buffer.size, buffer.offset)
                file.external_bytes += buffer.size
                buffer.offset = buffer.size = 0
        return file

    def to_bytes(self) -> bytes:
        import flatbuffers

        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def kind(self, op: Any) -> str:
        code = self.model.operatorCodes[op.opcodeIndex]
        if code.customCode:
            return str(code.customCode.decode())
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        return _names("BuiltinOperator").get(number, f"builtin {number}")

    def name(self, index: int) -> str:
        name = self.graph.tensors[index].name or ""
        return name.decode(errors="replace") if isinstance(name, bytes) else name

    def port_names(self, side: str) -> list[str]:
        """Of the `inputs` or the `outputs`: the tensors' own, made distinct where they are not."""
        taken, names = Names(), dict[int, str]()
        for stem, indices in (("input", self.graph.inputs), ("output", self.graph.outputs)):
            for index in indices:
                names[index] = names.get(index) or taken.fresh(self.name(index) or stem)
        return [names[index] for index in getattr(self.graph, side)]

    def shape(self, index: int) -> tuple[int, ...]:
        shape = self.graph.tensors[index].shape
        return () if shape is None else tuple(map(int, shape))

    def dtype(self, index: int) -> str:
        return _names("TensorType")[self.graph.tensors[index].type].lower()

    def nbytes(self, index: int) -> int:
        dtype = self.dtype(index)
        bits = ODD_WIDTHS[dtype] if dtype in ODD_WIDTHS else np.dtype(dtype).itemsize * 8
        return math.prod(self.shape(index)) * bits // 8

    def is_constant(self, index: int) -> bool:
        if index == OMITTED:
            return False
        return self.model.buffers[self.graph.tensors[index].buffer].data is not None

    def value(self, index: int) -> Array:
        data = np.asarray(self.model.buffers[self.graph.tensors[index].buffer].data, np.uint8)
        return data.view(self.dtype(index)).reshape(self.shape(index))

    def set_value(self, index: int, value: Array) -> None:
        data = np.frombuffer(value.astype(self.dtype(index)).tobytes(), np.uint8)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema().BufferT(data))

    def add_tensor(self, shape: Sequence[int], dtype: str) -> int:
        code = getattr(schema().TensorType, dtype.upper())
        self.graph.tensors.append(schema().TensorT(list(shape), code))
        return len(self.graph.tensors) - 1

    def add_constant(self, value: Array) -> int:
        index = self.add_tensor(value.shape, value.dtype.name)
        self.set_value(index, value)
        return index

    def new_op(self, kind: str, inputs: list[int], outputs: list[int]) -> Any:
        """A built-in one with no options, for the caller to place."""
        return schema().OperatorT(self.code_of(kind), inputs, outputs)

    def code_of(self, kind: str) -> int:
        """The index of a built-in op among the file's codes, to which it is added if need be."""
        codes, number = self.model.operatorCodes, getattr(schema().BuiltinOperator, kind)
        numbers = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in codes]
        if number not in numbers:
            codes.append(schema().OperatorCodeT(min(number, LARGEST_OLD_CODE), builtinCode=number))
            numbers.append(number)
        return numbers.index(number)

    def scales(self, index: int) -> tuple[Array, Array] | None:
        """With the zero points, if the tensor is quantised."""
        rounding = self.graph.tensors[index].quantization
        if rounding is None or rounding.scale is None or not len(rounding.scale):
            return None
        return np.asarray(rounding.scale), np.asarray(rounding.zeroPoint)

    def readers(self) -> dict[int, list[Any]]:
        """An output of the graph has None among its readers."""
        found: dict[int, list[Any]] = defaultdict(list)
        for op in self.graph.operators:
            for index in op.inputs:
                found[index].append(op)
        for index in self.graph.outputs:
            found[index].append(None)
        return found


def schema() -> Any:
    from ai_edge_litert import schema_py_generated

    return schema_py_generated


@functools.cache
def _names(enumeration: str) -> dict[int, str]:
    members = inspect.getmembers(getattr(schema(), enumeration))
    return {value: name for name, value in members if name.isupper()}
