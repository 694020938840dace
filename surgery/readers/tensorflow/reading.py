"""Each kind of file as one GraphDef. Runs in the child process."""

import contextlib
import importlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2
from tf2onnx import tf_loader

from surgery.core.base.errors import SurgeryError, suggest
from surgery.readers.tensorflow.ports import tensor_name
from surgery.readers.tensorflow.recognition import HDF5, TEXT_GRAPH, SavedFiles

DEFAULT_SIGNATURE = "serving_default"


@dataclass(frozen=True)
class TensorFlowModel:
    """`inputs` and `outputs` map public names to tensors, where the file declares any."""

    graph: Any
    inputs: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)


def read(files: SavedFiles, signature: str) -> TensorFlowModel:
    if files.kind == "SavedModel":
        return _saved_model(files.graph, signature)
    if signature:
        raise SurgeryError("only a SavedModel has signatures", "leave the signature out")
    if files.kind == "Keras":
        return _keras_model(files.graph)
    data = files.graph.read_bytes()
    if files.kind == "meta graph":
        return TensorFlowModel(tf.compat.v1.MetaGraphDef.FromString(data).graph_def)
    if TEXT_GRAPH.match(data):
        return TensorFlowModel(text_format.Parse(data.decode("utf-8-sig"), tf.compat.v1.GraphDef()))
    return TensorFlowModel(tf.compat.v1.GraphDef.FromString(data))


def _saved_model(path: Path, wanted: str) -> TensorFlowModel:
    saved = saved_model_pb2.SavedModel()
    if path.suffix == ".pbtxt":
        text_format.Parse(path.read_bytes(), saved)
    else:
        saved.ParseFromString(path.read_bytes())
    meta = min(saved.meta_graphs, key=lambda graph: "serve" not in graph.meta_info_def.tags)
    signatures = sorted(name for name in meta.signature_def if not name.startswith("_"))
    if not meta.HasField("object_graph_def") and not signatures:
        return TensorFlowModel(meta.graph_def)
    name = _chosen_signature(signatures, wanted)
    if not meta.HasField("object_graph_def"):  # TensorFlow 1's kind: a graph and a checkpoint
        sides = meta.signature_def[name].inputs, meta.signature_def[name].outputs
        return TensorFlowModel(meta.graph_def, *({k: s[k].name for k in sorted(s)} for s in sides))
    with _without_slots(saved, path.parent) as folder:
        loaded = tf.saved_model.load(str(folder), tags=list(meta.meta_info_def.tags))
    function = loaded.signatures[name]
    specs = tf.nest.flatten(function.structured_input_signature)
    return _frozen(function, [spec.name for spec in specs], sorted(function.structured_outputs))


@contextlib.contextmanager
def _without_slots(saved: Any, folder: Path) -> Iterator[Path]:
    """Only Keras 2 can load an optimiser's slots, such as Adam's moments. Inference reads none."""
    objects = (node for meta in saved.meta_graphs for node in meta.object_graph_def.nodes)
    optimisers = [node for node in objects if node.slot_variables]
    if not optimisers:
        yield folder
        return
    for optimiser in optimisers:
        optimiser.ClearField("slot_variables")
    with tempfile.TemporaryDirectory(prefix="surgery-") as copy:
        Path(copy, "saved_model.pb").write_bytes(saved.SerializeToString())
        for part in filter(Path.is_dir, (folder / "variables", folder / "assets")):
            Path(copy, part.name).mkdir()
            for file in filter(Path.is_file, part.iterdir()):
                shutil.copyfile(file, Path(copy, part.name, file.name))
        yield Path(copy)


def _chosen_signature(signatures: list[str], wanted: str) -> str:
    name = wanted or (signatures[0] if len(signatures) == 1 else DEFAULT_SIGNATURE)
    if not signatures:
        help = "save it again with tf.saved_model.save(model, path, signatures=...)"
        raise SurgeryError("this SavedModel has no signature, so nothing says how to call it", help)
    if name not in signatures:
        help = f"choose one with --tf-signature. {suggest(name, signatures, 'signatures')}"
        raise SurgeryError(f'this SavedModel has no signature "{name}"', help)
    return name


def _keras_model(path: Path) -> TensorFlowModel:
    model = _load_keras(path)
    names = [tensor.name.partition(":")[0] for tensor in model.inputs]
    specs = [tf.TensorSpec(t.shape, t.dtype, n) for t, n in zip(model.inputs, names, strict=True)]
    nest = getattr(model, "input", None)

    def infer(*inputs: Any) -> Any:
        if isinstance(nest, dict):
            return model(tf.nest.pack_sequence_as(nest, inputs), training=False)
        return model(inputs[0] if len(inputs) == 1 else list(inputs), training=False)

    function = tf.function(infer, autograph=False).get_concrete_function(*specs)
    results = function.structured_outputs
    if isinstance(results, dict) and len(results) == len(function.outputs):
        return _frozen(function, names, sorted(results))
    layers = getattr(model, "output_names", None) or [model.layers[-1].name]
    return _frozen(function, names, _distinct(layers, len(function.outputs)))


def _distinct(layers: list[str], count: int) -> Iterator[str]:
    """A layer with several results, such as an LSTM that returns its state, is named for each."""
    for index in range(count):
        name = layers[min(index, len(layers) - 1)]
        yield f"{name}_{index}" if index >= len(layers) or name in layers[:index] else name


def _load_keras(path: Path) -> Any:
    """Keras 3 reads only some of Keras 2's files. Both go by the suffix, so a copy supplies it."""
    with path.open("rb") as file:
        suffix = ".h5" if file.read(len(HDF5)) == HDF5 else ".keras"
    failures = []
    with tempfile.TemporaryDirectory(prefix="surgery-") as folder:
        copy = shutil.copyfile(path, Path(folder, f"model{suffix}"))
        for package in ("keras", "tf_keras"):
            try:
                return importlib.import_module(package).models.load_model(str(copy), compile=False)
            except Exception as error:
                failures.append(error)
    help = "export it as a SavedModel, where its own layers are defined"
    if isinstance(failures[-1], ModuleNotFoundError):
        help = f"if Keras 2 saved it, run `pip install --no-deps tf-keras`; or {help}"
    raise SurgeryError(f"Keras cannot load it: {str(failures[0]).splitlines()[0][:200]}", help)


def _frozen(function: Any, input_names: list[str], output_names: Iterable[str]) -> TensorFlowModel:
    """A function's own inputs come before the variables that it captures."""
    inputs = {n: tensor_name(t.name) for n, t in zip(input_names, function.inputs, strict=False)}
    outputs = dict(zip(output_names, (tensor.name for tensor in function.outputs), strict=True))
    graph = tf_loader.from_function(function, [*inputs.values()], [*outputs.values()])
    return TensorFlowModel(graph, inputs, outputs)
