"""Hands a model to onnx2tf in the form that it is least likely to misread."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from surgery.core.base.errors import NativeError
from surgery.core.files.save import to_proto
from surgery.core.graph import Constant, is_float
from surgery.core.graph.ops import RESHAPES
from surgery.core.graph.protos import type_of
from surgery.core.program import Program
from surgery.rewrite import Builder
from surgery.tflite import tools
from surgery.tflite.labels import Labels


class Unconvertible(NativeError):
    """onnx2tf wrote no file."""


def convert(program: Program, outputs: Sequence[str], folder: Path) -> tuple[Path, Labels]:
    """A `.tflite` with the model's inputs, and with these tensors as its first outputs."""
    copy = _with_outputs(program, outputs)
    labels = _relabel(copy)
    model = to_proto(copy)
    del model.graph.value_info[:]
    for node in copy.graph.nodes:
        for tensor in node.outputs:
            if tensor.static_shape is not None and tensor not in copy.graph.outputs:
                model.graph.value_info.add(name=tensor.name, type=type_of(tensor))
    source = folder / "model.onnx"
    source.write_bytes(model.SerializeToString())
    try:
        tools.call(_run_onnx2tf, source, [tensor.name for tensor in copy.graph.inputs])
    except NativeError as error:
        reason = re.sub(r"^.*?: |node=\S+ ", "", error.message)
        raise Unconvertible(f"onnx2tf cannot convert it: {reason}") from None
    return folder / "model_float32.tflite", labels


def _with_outputs(program: Program, outputs: Sequence[str]) -> Program:
    copy = program.copy()
    copy.state, copy.tail, copy.external_data = [], None, False
    tensors = {tensor.name: tensor for tensor in copy.graph.all_tensors()}
    copy.graph.outputs = wanted = [tensors[name] for name in outputs]
    copy.tidy()
    # onnx2tf takes liberties with an output that no node reads: it leaves it channels-last, or
    # gives its name to a tensor that others still need. So each gets a reader, and a Reshape,
    # which it may bypass, does not count.
    builder = Builder(copy, "reader")
    unread = [t for t in wanted if all(node.op in RESHAPES for node in t.consumers)]
    readers = [builder.cast(t, np.int32 if is_float(t.dtype) else np.float32) for t in unread]
    copy.graph.outputs = [*wanted, *readers]
    return copy


def _relabel(program: Program) -> Labels:
    """onnx2tf respells some names, and guesses a tensor's layout from others."""
    labels = Labels()
    for index, tensor in enumerate(program.graph.all_tensors()):
        labels.names[f"t{index}"] = tensor.name
        if tensor.producer:
            labels.layers[f"t{index}"] = str(tensor.producer)
        tensor.name, tensor.declared = f"t{index}", None
        if isinstance(tensor, Constant):
            tensor.saved_node = None
    for index, node in enumerate(program.graph.walk()):
        labels.names[f"n{index}"], labels.layers[f"n{index}"] = node.name, str(node)
        node.name = f"n{index}"
    program.tidy()
    return labels


def _run_onnx2tf(source: Path, inputs: list[str]) -> None:
    import onnx2tf

    try:
        # It loads its schema anew, for half a second, for each spelling of the output folder.
        with contextlib.chdir(source.parent):
            onnx2tf.convert(
                input_onnx_file_path=source.name,
                output_folder_path=".",
                not_use_onnxsim=True,
                not_use_opname_auto_generate=True,
                keep_shape_absolutely_input_names=inputs,
                verbosity="error",
            )
    except SystemExit as stop:
        raise RuntimeError(f"it stopped with status {stop.code}") from None
    except RuntimeError as error:  # it says only that its "fast path" failed
        raise RuntimeError(str(error.__cause__ or error)) from None
