"""Tensor contents, left in their file until something asks for the values."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper, numpy_helper
from onnx_graphsurgeon.ir.tensor import LazyValues

from surgery.core.base.errors import SurgeryError

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

LARGE_BYTES = 16 * 1024
COPY_CHUNK_BYTES = 1024 * 1024
# Random, so that no file can forge a reference to a blob. It is never written out.
BLOB_KEY = f"blob-{uuid4().hex}"


@dataclass(frozen=True)
class FileRange:
    path: Path
    offset: int
    nbytes: int

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.nbytes)

    def copy_to(self, destination: BinaryIO) -> None:
        buffer = memoryview(bytearray(min(self.nbytes, COPY_CHUNK_BYTES)))
        with self.path.open("rb", buffering=0) as file:
            file.seek(self.offset)
            left = self.nbytes
            while left:
                count = file.readinto(buffer[:left])
                if not count:
                    raise SurgeryError(f"{self.path} changed while in use", "run the command again")
                destination.write(buffer[:count])
                left -= count


Blob: TypeAlias = FileRange | memoryview


def read_blob(blob: Blob) -> bytes | memoryview:
    return blob.read() if isinstance(blob, FileRange) else blob


def write_blob(blob: Blob, file: BinaryIO) -> None:
    if isinstance(blob, FileRange):
        blob.copy_to(file)
    else:
        file.write(blob)


@dataclass
class Skeleton:
    """A model whose large tensors hold an index into `blobs` in place of their bytes."""

    model: ModelProto = field(default_factory=ModelProto)
    blobs: list[Blob] = field(default_factory=list)

    def attach(self, tensor: TensorProto, blob: Blob) -> None:
        tensor.external_data.add(key=BLOB_KEY, value=str(len(self.blobs)))
        self.blobs.append(blob)

    def detach(self, tensor: TensorProto) -> Blob | None:
        """Remove the tensor's reference to its blob, if it has one, and return that blob."""
        if not tensor.external_data or tensor.external_data[-1].key != BLOB_KEY:
            return None
        return self.blobs[int(tensor.external_data.pop().value)]


class StoredValues(LazyValues):
    """A tensor as its file spells it, which is written back untouched whatever its type."""

    def __init__(self, tensor: TensorProto, blob: Blob | None = None) -> None:
        self.tensor = tensor
        self.blob = blob
        self.shape = tuple(tensor.dims)
        self.dtype = numpy_dtype(tensor.data_type)
        self.nbytes = blob.nbytes if blob else math.prod(self.shape) * self.dtype.itemsize

    def load(self) -> Array:
        if self.blob is None:
            return numpy_helper.to_array(self.tensor)
        raw = read_blob(self.blob)
        if len(raw) == math.prod(self.shape) * self.dtype.itemsize:
            return np.frombuffer(raw, self.dtype).reshape(self.shape)
        packed = TensorProto(dims=self.shape, data_type=self.tensor.data_type, raw_data=bytes(raw))
        return numpy_helper.to_array(packed)


def numpy_dtype(element_type: int) -> DType:
    try:
        return helper.tensor_dtype_to_np_dtype(element_type)
    except KeyError:
        raise SurgeryError(
            f"a tensor has element type {element_type}, which ONNX does not define",
            "export the model again, or upgrade the onnx package",
        ) from None


def onnx_dtype(dtype: DType | type | str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def is_native(dtype: DType | None) -> bool:
    """Whether NumPy itself computes in this type, as it does not for bfloat16, float8 or int4."""
    return dtype is not None and dtype.isbuiltin != 2 and dtype.kind in "biuf"


def is_float(dtype: DType | None) -> bool:
    return dtype is not None and "float" in dtype.name


def stored_bytes(tensor: TensorProto) -> int:
    """The length of a tensor's raw data. Types narrower than a byte are packed."""
    dtype = numpy_dtype(tensor.data_type)
    narrow = re.fullmatch(r"u?int([24])|float([46])_.*", dtype.name)
    bits = int(narrow[1] or narrow[2]) if narrow else 8 * dtype.itemsize
    return (math.prod(tensor.dims) * bits + 7) // 8
