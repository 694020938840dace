"""Moves large tensors out of and into a serialised model without parsing their bytes."""

from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeAlias

from google.protobuf.message import DecodeError
from onnx import TensorProto

from surgery.core.base.limits import DEEPEST_SUBGRAPH
from surgery.core.graph.from_proto import nested_too_deeply
from surgery.core.graph.weights import BLOB_KEY, LARGE_BYTES, Blob, FileRange, Skeleton

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
FLOAT_DATA, RAW_DATA = 4, 9
# The fields of onnx.proto that lead from a model to its tensors.
PATH_TO_TENSORS = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
}
DEEPEST_MESSAGE = 3 * (DEEPEST_SUBGRAPH + 2)  # a graph, a node and an attribute per level

Piece: TypeAlias = bytes | Blob


class Field(NamedTuple):
    number: int
    delimited: bool
    start: int
    body: int
    end: int


def read_skeleton(path: Path) -> Skeleton:
    """Parse a model file, leaving each large tensor as a range of that file."""
    skeleton = Skeleton()
    absolute = path.resolve()
    with path.open("rb") as file:

        def lift(tensor: Field) -> list[Piece]:
            fields = list(_fields(file, tensor.body, tensor.end))
            # Packed float_data has the same bytes as raw_data.
            data = [field for field in fields if field.number in (FLOAT_DATA, RAW_DATA)]
            if len(data) != 1 or not _is_large(data[0]):
                return [_read(file, tensor.body, tensor.end)]
            header = TensorProto.FromString(
                _read(file, tensor.body, data[0].start) + _read(file, data[0].end, tensor.end)
            )
            skeleton.attach(header, FileRange(absolute, data[0].body, data[0].end - data[0].body))
            return [header.SerializeToString()]

        pieces = _rewrite(file, 0, path.stat().st_size, "model", _is_large, lift)
    data = b"".join(piece for piece in pieces if isinstance(piece, bytes))
    try:
        skeleton.model.ParseFromString(data)
    except DecodeError:
        # Protobuf says the same of a damaged model and of one that is too deep.
        _rewrite(BytesIO(data), 0, len(data), "model", lambda _: True, lambda _: [])
        raise
    return skeleton


def inline_pieces(skeleton: Skeleton) -> list[Piece]:
    """The bytes of the whole model, in order, with each blob in its tensor's place."""
    data = skeleton.model.SerializeToString()
    marker = BLOB_KEY.encode()

    def holds_blob(field: Field) -> bool:
        return data.find(marker, field.body, field.end) >= 0

    def embed(tensor: Field) -> list[Piece]:
        header = TensorProto.FromString(data[tensor.body : tensor.end])
        blob = skeleton.detach(header)
        assert blob is not None
        return [header.SerializeToString(), _header(RAW_DATA, blob.nbytes), blob]

    return _rewrite(BytesIO(data), 0, len(data), "model", holds_blob, embed)


def total_bytes(pieces: list[Piece]) -> int:
    return sum(len(piece) if isinstance(piece, bytes) else piece.nbytes for piece in pieces)


def _rewrite(
    file: BinaryIO,
    start: int,
    end: int,
    message: str,
    enter: Callable[[Field], bool],
    replace: Callable[[Field], list[Piece]],
    depth: int = 0,
) -> list[Piece]:
    """Copy a message, with a new body for each tensor that `enter` leads to."""
    if depth > DEEPEST_MESSAGE:
        raise nested_too_deeply()
    pieces: list[Piece] = []
    copied = start
    for field in _fields(file, start, end):
        inner = PATH_TO_TENSORS[message].get(field.number)
        if inner is None or not field.delimited or not enter(field):
            continue
        if inner == "tensor":
            body = replace(field)
        else:
            body = _rewrite(file, field.body, field.end, inner, enter, replace, depth + 1)
        pieces += [_read(file, copied, field.start), _header(field.number, total_bytes(body))]
        pieces += body
        copied = field.end
    return [*pieces, _read(file, copied, end)]


def _fields(file: BinaryIO, start: int, end: int) -> Iterator[Field]:
    while start < end:
        file.seek(start)
        number, wire_type = divmod(_read_varint(file), 8)
        if wire_type == VARINT:
            _read_varint(file)
            length = 0
        elif wire_type == DELIMITED:
            length = _read_varint(file)
        elif wire_type in (FIXED32, FIXED64):
            length = 4 if wire_type == FIXED32 else 8
        else:
            raise DecodeError(f"unknown wire type at byte {start}")
        body = file.tell()
        if number == 0 or body + length > end:
            raise DecodeError(f"the field at byte {start} does not fit its message")
        yield Field(number, wire_type == DELIMITED, start, body, body + length)
        start = body + length


def _is_large(field: Field) -> bool:
    return field.end - field.body >= LARGE_BYTES


def _read(file: BinaryIO, start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(end - start)


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)
        if not byte:
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise DecodeError("a number is cut short")


def _header(number: int, length: int) -> bytes:
    encoded = bytearray([number << 3 | DELIMITED])
    while length >= 0x80:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*encoded, length])
