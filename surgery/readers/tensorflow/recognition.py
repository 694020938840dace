"""Tells TensorFlow's files by their bytes, without importing it."""

import mmap
import os
import re
import zipfile
from dataclasses import dataclass
from glob import escape
from pathlib import Path
from typing import Literal

from surgery.core.base.errors import SurgeryError

HEAD_BYTES = 4096
LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
# Field 1 of a GraphDef is a node, which opens with its name and its op.
GRAPH = re.compile(rb"\x0a%b\x0a%b[\w./>-]+\x12[\x01-\x7f][A-Z_]" % (LENGTH, LENGTH))
TEXT_GRAPH = re.compile(rb"(\xef\xbb\xbf)?\s*(#.*\s*)*node\s*\{\s*name\s*:")
# A MetaGraphDef opens with its version, or with the list of the ops that it uses.
META_GRAPH = rb"\x0a%b(\x0a[\x00-\x20][ -~]*)?\x12%b\x0a%b\x0a[\x01-\x7f][A-Z_]" % ((LENGTH,) * 3)
SAVED_MODEL = re.compile(rb"(\x08\x01)?\x12%b%b" % (LENGTH, META_GRAPH))
VARIABLE = re.compile(rb'\x12(\x08Variable|\x0aVariableV2|\x0bVarHandleOp)|op: "Var(iable|Handle)')
LATEST_CHECKPOINT = re.compile(rb'(?:\xef\xbb\xbf)?model_checkpoint_path: *"(.*)"')
HDF5 = b"\x89HDF\r\n\x1a\n"
GRAPHS_BESIDE_CHECKPOINTS = ("raw_graph_def.pb", "graph.pbtxt", "graph.pb")


@dataclass(frozen=True)
class SavedFiles:
    """`graph` holds the structure. `weights` is the common prefix of a checkpoint's files."""

    kind: Literal["graph", "meta graph", "SavedModel", "Keras"]
    graph: Path
    weights: Path | None = None

    @property
    def paths(self) -> list[Path]:
        if self.weights is None:
            return [self.graph]
        folder, name = self.weights.parent, escape(self.weights.name)
        return [self.graph, *folder.glob(f"{name}.index"), *sorted(folder.glob(f"{name}.data-*"))]


def recognise(path: Path) -> SavedFiles | None:
    """None unless this is surely TensorFlow's, so that other files get their own messages."""
    try:
        if path.is_dir():
            return _in_folder(path)
        return (_by_content(path) if path.is_file() else None) or _named_checkpoint(path)
    except (OSError, NotImplementedError, ValueError, zipfile.BadZipFile):
        return None


def _in_folder(folder: Path) -> SavedFiles | None:
    for name in ("saved_model.pb", "saved_model.pbtxt"):
        if (folder / name).is_file():
            return _saved_model(folder / name)
    weights = _latest_checkpoint(folder)
    return _checkpoint(weights) if weights else None


def _by_content(path: Path) -> SavedFiles | None:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if SAVED_MODEL.match(head):
        return _saved_model(path)
    if re.match(META_GRAPH, head):
        own = path.with_suffix("")
        return SavedFiles("meta graph", path, own if _has_index(own) else None)
    if GRAPH.match(head) or TEXT_GRAPH.match(head):
        weights = _latest_checkpoint(path.parent) if _holds(path, VARIABLE) else None
        return SavedFiles("graph", path, weights)
    if LATEST_CHECKPOINT.match(head):
        return _in_folder(path.parent)
    if head.startswith(HDF5):
        if _holds(path, re.compile(b"model_config")):
            return SavedFiles("Keras", path)
        raise SurgeryError(
            "this HDF5 file holds no Keras model; at most it holds weights",
            'save the whole model with model.save("model.keras")',
        )
    if head.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            if {"config.json", "metadata.json"} <= set(archive.namelist()):
                return SavedFiles("Keras", path)
    return None


def _saved_model(graph: Path) -> SavedFiles:
    return SavedFiles("SavedModel", graph, graph.parent / "variables" / "variables")


def _named_checkpoint(path: Path) -> SavedFiles | None:
    """A checkpoint goes by its prefix, which is no file, or by any of its files."""
    prefix = Path(re.sub(r"\.(index|data-\d+-of-\d+)$", "", str(path)))
    return _checkpoint(prefix) if _has_index(prefix) and not prefix.exists() else None


def _checkpoint(weights: Path) -> SavedFiles:
    if (meta := Path(f"{weights}.meta")).is_file():
        return SavedFiles("meta graph", meta, weights)
    for name in GRAPHS_BESIDE_CHECKPOINTS:
        if (graph := weights.with_name(name)).is_file():
            return SavedFiles("graph", graph, weights)
    raise SurgeryError(
        "this TensorFlow checkpoint holds weights, and no graph is beside it",
        f"put {meta.name} or raw_graph_def.pb there, or export a SavedModel",
    )


def _latest_checkpoint(folder: Path) -> Path | None:
    """The `checkpoint` file often holds a path on the training machine, so only its name counts."""
    listed = folder / "checkpoint"
    if listed.is_file() and (found := LATEST_CHECKPOINT.match(listed.read_bytes())):
        named = folder / re.split(r"[\\/]", os.fsdecode(found[1]))[-1]
        if _has_index(named):
            return named
    prefixes = sorted(index.with_suffix("") for index in folder.glob("*.index"))
    whole = [prefix for prefix in prefixes if _has_index(prefix)]
    return max(whole, key=lambda p: [int(n) for n in re.findall(r"\d+", p.name)], default=None)


def _has_index(prefix: Path) -> bool:
    """An index is a LevelDB table, which ends in that format's mark."""
    index = Path(f"{prefix}.index")
    return index.is_file() and _holds(index, re.compile(rb"\x57\xfb\x80\x8b\x24\x75\x47\xdb\Z"))


def _holds(path: Path, pattern: re.Pattern[bytes]) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return pattern.search(data) is not None
