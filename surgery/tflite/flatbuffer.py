"""A `.tflite` being read or edited. This runs in the TFLite process, which has the schema."""

import functools
import inspect
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from surgery.core.graph import Array

OMITTED = -1
WEIGHTED_OPS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")  # input, weights, bias


class Flatbuffer:
    """Tensors are known by their index in the first graph, as in the file."""

    def __init__(self, data: bytes | bytearray) -> None:
        self.model = schema().ModelT.InitFromPackedBuf(data, 0)
        self.graph = self.model.subgraphs[0]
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
        return _names("BuiltinOperator")[max(code.builtinCode, code.deprecatedBuiltinCode)]

    def name(self, index: int) -> str:
        name = self.graph.tensors[index].name or ""
        return name.decode() if isinstance(name, bytes) else name

    def shape(self, index: int) -> tuple[int, ...]:
        shape = self.graph.tensors[index].shape
        return () if shape is None else tuple(map(int, shape))

    def dtype(self, index: int) -> str:
        return _names("TensorType")[self.graph.tensors[index].type].lower()

    def nbytes(self, index: int) -> int:
        return math.prod(self.shape(index)) * np.dtype(self.dtype(index)).itemsize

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
