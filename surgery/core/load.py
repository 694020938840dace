"""Model files to programs."""

from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

from surgery.core.errors import SurgeryError
from surgery.core.framing import read_skeleton
from surgery.core.program import Program
from surgery.core.protos import tensor_protos
from surgery.core.weights import LARGE_BYTES, FileRange, Skeleton


def load(path: Path) -> Program:
    try:
        skeleton = _read(path)
        data_files = _attach_external_data(skeleton, path.parent)
        program = Program.from_skeleton(skeleton)
    except SurgeryError as error:
        raise error.at(path) from None
    program.external_data = bool(data_files)
    program.source_files = {path.resolve(), *data_files}
    return program


def from_proto(model: ModelProto) -> Program:
    skeleton = Skeleton()
    skeleton.model.CopyFrom(model)
    return Program.from_skeleton(skeleton)


def _read(path: Path) -> Skeleton:
    try:
        skeleton = read_skeleton(path)
    except FileNotFoundError:
        raise SurgeryError("no such file", "check the path and the working folder") from None
    except OSError as error:
        raise SurgeryError(f"cannot be read: {error.strerror}", "name a readable file") from None
    except DecodeError:
        skeleton = Skeleton()
    if not skeleton.model.ir_version or not skeleton.model.HasField("graph"):
        raise SurgeryError("this is not a whole ONNX model", "download or export it again")
    return skeleton


def _attach_external_data(skeleton: Skeleton, folder: Path) -> set[Path]:
    files = set()
    for tensor in tensor_protos(skeleton.model.graph):
        if tensor.data_location != TensorProto.EXTERNAL:
            continue
        stored = _locate(tensor, folder.resolve())
        files.add(stored.path)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
        if stored.nbytes >= LARGE_BYTES:
            skeleton.attach(tensor, stored)
        else:
            tensor.raw_data = stored.read()
    return files


def _locate(tensor: TensorProto, folder: Path) -> FileRange:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    path = (folder / location).resolve()
    if not path.is_relative_to(folder):
        raise SurgeryError(
            f'its weights are at "{location}", which leads out of the model\'s folder',
            "copy the data file beside the model, or export with the weights embedded",
        )
    if not path.is_file():
        raise SurgeryError(
            f'its weights are in "{location}", which is missing', "put that file beside the model"
        )
    size, offset = path.stat().st_size, int(entries.get("offset") or 0)
    length = int(entries.get("length") or size - offset)
    if not 0 <= offset <= offset + length <= size:
        raise SurgeryError(
            f'its weights file "{location}" is too short to hold "{tensor.name}"',
            "copy or download that file again",
        )
    return FileRange(path, offset, length)
