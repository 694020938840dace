"""Programs to model files."""

from pathlib import Path

from onnx import ModelProto, TensorProto

from surgery.core.files.framing import inline_pieces, total_bytes
from surgery.core.graph.protos import tensor_protos
from surgery.core.graph.weights import Skeleton, read_blob, write_blob
from surgery.core.program import Program

LARGEST_MESSAGE_BYTES = 2**31 - 1


def save(program: Program, path: Path) -> list[Path]:
    """Write the model without its tail, and return the files written."""
    skeleton = program.to_skeleton()
    pieces = inline_pieces(skeleton)
    if skeleton.blobs and (program.external_data or total_bytes(pieces) > LARGEST_MESSAGE_BYTES):
        return _save_with_data_file(skeleton, path)
    with path.open("wb") as file:
        for piece in pieces:
            write_blob(memoryview(piece) if isinstance(piece, bytes) else piece, file)
    return [path]


def to_proto(program: Program) -> ModelProto:
    return whole_model(program.to_skeleton())


def whole_model(skeleton: Skeleton) -> ModelProto:
    """Read every blob into the skeleton's model."""
    for tensor in tensor_protos(skeleton.model.graph) if skeleton.blobs else ():
        blob = skeleton.detach(tensor)
        if blob is not None:
            tensor.raw_data = bytes(read_blob(blob))
    return skeleton.model


def _save_with_data_file(skeleton: Skeleton, path: Path) -> list[Path]:
    """Tensors are packed in the model's order, because Sentis ignores their offsets."""
    data_path = path.with_name(f"{path.name}.data")
    with data_path.open("wb") as file:
        for tensor in tensor_protos(skeleton.model.graph):
            blob = skeleton.detach(tensor)
            if blob is None:
                continue
            tensor.data_location = TensorProto.EXTERNAL
            place = {"location": data_path.name, "offset": file.tell(), "length": blob.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            write_blob(blob, file)
    path.write_bytes(skeleton.model.SerializeToString())
    return [path, data_path]
