"""Model files to programs."""

import contextlib
import os
from pathlib import Path, PureWindowsPath

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

from surgery.core.base.errors import SurgeryError, located
from surgery.core.files.file_kinds import not_a_model
from surgery.core.files.framing import read_skeleton
from surgery.core.graph.from_proto import EXPORT_AGAIN
from surgery.core.graph.protos import repair_text, tensor_protos
from surgery.core.graph.weights import LARGE_BYTES, FileRange, Skeleton, stored_bytes
from surgery.core.program import Program

MEND_THE_LINK = "download it again, or copy it out of its cache with the links followed (cp -L)"


def load(path: Path) -> Program:
    with located(path):
        skeleton = _read(path)
        outside = _attach_external_data(skeleton, path)
        program = Program.from_skeleton(skeleton)
    program.external_data = bool(outside)
    program.saved_outside = outside
    program.source_files = {path.resolve(), *(stored.path for _, stored in outside)}
    return program


def from_proto(model: ModelProto) -> Program:
    skeleton = Skeleton()
    skeleton.model.CopyFrom(model)
    return Program.from_skeleton(skeleton)


def weights_files(model: Path) -> dict[str, Path]:
    """By where the model says they are, from its own folder."""
    tensors = tensor_protos(_read(model).model.graph)
    stored = (tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL)
    places = {
        str(e.value) for tensor in stored for e in tensor.external_data if e.key == "location"
    }
    return {place: _data_file(place, model) for place in sorted(places)}


def _read(path: Path) -> Skeleton:
    try:
        if path.is_dir():
            raise SurgeryError("this folder holds no model", "name the model's file")
        if path.exists() and not path.is_file():
            raise SurgeryError("this is not a regular file", "save the model to a file first")
        with contextlib.suppress(DecodeError):
            skeleton = read_skeleton(path)
            if _is_whole(skeleton.model):
                repair_text(skeleton.model)
                return skeleton
        raise not_a_model(path)
    except FileNotFoundError:
        if path.is_symlink():
            raise SurgeryError("this is a link to a file that is gone", MEND_THE_LINK) from None
        raise SurgeryError("no such file", "check the path and the working folder") from None
    except OSError as error:
        raise SurgeryError(
            f"the file cannot be read: {error.strerror}",
            "check its permissions, and that no other program holds it",
        ) from None


def _is_whole(model: ModelProto) -> bool:
    """The opsets follow the graph in a file, so one that is cut between them still parses."""
    has_opsets = bool(model.opset_import) or model.ir_version < 3
    return model.ir_version > 0 and model.HasField("graph") and has_opsets


def _attach_external_data(skeleton: Skeleton, model: Path) -> list[tuple[str, FileRange]]:
    outside = []
    for tensor in tensor_protos(skeleton.model.graph):
        if tensor.data_location != TensorProto.EXTERNAL:
            continue
        stored = _locate(tensor, model)
        outside.append((tensor.name, stored))
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
        if stored.nbytes >= LARGE_BYTES:
            skeleton.attach(tensor, stored)
        else:
            tensor.raw_data = stored.read()
    return outside


def _locate(tensor: TensorProto, model: Path) -> FileRange:
    entries = {entry.key: str(entry.value) for entry in tensor.external_data}
    location = entries.get("location", "")
    path = _data_file(location, model)
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
        offset = int(entries.get("offset") or 0)
        length = int(entries.get("length") or stored_bytes(tensor))
    except OSError as error:
        message = f'its weights file "{location}" cannot be read: {error.strerror}'
        raise SurgeryError(message, "check that file's permissions") from None
    except ValueError:
        raise SurgeryError(f'the place of "{tensor.name}" is not a number', EXPORT_AGAIN) from None
    if not 0 <= offset <= offset + length <= size:
        raise SurgeryError(
            f'its weights file "{location}" is too short to hold "{tensor.name}"',
            "copy or download that file again; if it is in Git LFS, run `git lfs pull`",
        )
    return FileRange(path, offset, length)


def _data_file(location: str, model: Path) -> Path:
    """A location written on Windows is understood everywhere, and judged the same.

    A link may lead out of the folder only to where the model's own does, as into a download cache.
    """
    spelt, folder = PureWindowsPath(location.replace("\0", "")), model.parent.resolve()
    entry = folder / spelt.as_posix()
    path = Path(os.path.realpath(entry))
    is_inside = not spelt.anchor and ".." not in spelt.parts
    is_cached = is_inside and path.parent == model.resolve().parent
    if is_inside and os.path.lexists(entry) and not os.path.exists(entry):  # noqa: PTH110
        message = f'its weights file "{location}" is a link to a file that is gone'
        raise SurgeryError(message, MEND_THE_LINK)
    if spelt.anchor or not (path.is_relative_to(folder) or is_cached):
        raise SurgeryError(
            f'its weights are at "{location}", which leads out of the model\'s folder',
            "copy the data file itself beside the model, or export with the weights embedded",
        )
    if not os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on an overlong name)
        raise SurgeryError(
            f'its weights are in "{location}", which is missing', "put that file beside the model"
        )
    return path
