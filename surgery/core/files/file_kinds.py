"""Says what a file is when it is not an ONNX model, from its bytes and never from its name."""

import re
import struct
import zipfile
from pathlib import Path

from surgery.core.base.errors import SurgeryError
from surgery.core.files.pytorch_files import old_checkpoint, pytorch_archive, safetensors_file

HEAD_BYTES = 4096
FROM_THE_SOURCE = "it cannot be turned back; use the .onnx or TensorFlow file that it was made from"
UNPACK = "unpack it, and name the model inside"
OLD_CHECKPOINT = rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0al\xfc\x9cF"  # before PyTorch 1.6
# A version, a small count of inputs, and the length and first letter of the first one's name.
BARRACUDA = rb"[\x0b-\x14]\x00{7}.\x00{3}.\x00{3}[ -~]"
TFLITE = rb".{4}TFL3"
SAFETENSORS = rb'.{4}\x00{4}\{\s*"'

# A pattern for the file's first bytes, what the file is, and what to do about it.
SIGNATURES = (
    (
        rb"(\xef\xbb\xbf)?version https://git-lfs",
        "a Git LFS pointer, not the model that it stands for",
        "run `git lfs install` and `git lfs pull` in its repository",
    ),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*(<!--.*?-->\s*|<\?xml.*?>\s*)*<(!doctype html|html|head|body)",
        "a saved HTML web page, not a model",
        'download the file itself, with the page\'s "raw" or "download" link',
    ),
    (TFLITE, "a TensorFlow Lite (.tflite) model", "make an .onnx file of it with `surgery fix`"),
    (rb".{4}(.{4})?STU1", "a Unity Sentis (.sentis) model", FROM_THE_SOURCE),
    (rb".{4}ORTM", "an onnxruntime (.ort) model", FROM_THE_SOURCE),
    (BARRACUDA, "a Unity Barracuda (.nn) model", "make an .onnx file of it with `surgery fix`"),
    (
        rb"\x80[\x02-\x05]",
        "a Python pickle, such as a PyTorch checkpoint",
        "open it with the library that saved it, and export it to ONNX there",
    ),
    (rb"GGUF", "a GGUF model", "use an ONNX export of the model that it was made from"),
    (
        rb"\x00{4}[\x01\x02]\x00{3}.\x00{3}",
        "a Darknet weights file, which holds no graph",
        "convert it to ONNX together with its .cfg file",
    ),
    (rb"\x93NUMPY", "a NumPy array, not a model", "name the model, and samples after --inputs"),
    (rb"\x1f\x8b", "a gzip archive", UNPACK),
    (rb"BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd", "a compressed archive", UNPACK),
    (rb"7z\xbc\xaf|Rar!", "a 7z or RAR archive", UNPACK),
    (rb".{257}ustar", "a tar archive", UNPACK),
)


def head_of(path: Path) -> bytes:
    """A file's first bytes. None of a folder, or of what cannot be read."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(HEAD_BYTES)
    except OSError:
        return b""


def not_a_model(path: Path) -> SurgeryError:
    """The error for a readable file that did not parse as a whole ONNX model."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head:
        return SurgeryError("the file is empty", "download or export it again")
    if head.startswith(b"PK"):
        return _zip_error(path, head)
    if re.match(OLD_CHECKPOINT, head, re.DOTALL):
        return old_checkpoint(path)
    if re.match(SAFETENSORS, head, re.DOTALL):
        return safetensors_file(path)
    for pattern, kind, help in SIGNATURES:
        if re.match(pattern, head, re.DOTALL):
            return SurgeryError(f"this is {kind}", help)
    if _starts_like_onnx(head):
        return SurgeryError(
            "this ONNX file is truncated or damaged",
            "download or copy it again, and compare its size with the source's",
        )
    if re.fullmatch(rb"[\t\n\r -~\x80-\xff]*", head):
        return SurgeryError("this is a text file, not a model", "name a binary .onnx file")
    return SurgeryError("this is not a model of any known kind", "export the model to ONNX")


def _starts_like_onnx(head: bytes) -> bool:
    """Every writer puts `ir_version`, field 1, first."""
    return re.match(rb"\x08([\x01-\x7f]([\x12\x1a\x22\x28\x32\x3a\x42]|\Z)|\Z)", head) is not None


def _zip_error(path: Path, head: bytes) -> SurgeryError:
    """A truncated checkpoint has no list of members, and is told by its first one."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
    except (NotImplementedError, ValueError, struct.error, zipfile.BadZipFile):
        members = ["data.pkl"] if b"data.pkl" in head else []
    if error := pytorch_archive(path, members):
        return error
    if members and all(name.endswith(".npy") for name in members):
        return SurgeryError(
            "this is a NumPy sample file", "name the model, and this after --inputs"
        )
    inside = next((name for name in members if name.lower().endswith(".onnx")), None)
    return SurgeryError(
        "this is a zip archive", f"unpack it, and name {inside}" if inside else UNPACK
    )
