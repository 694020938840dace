"""What can be told of a user's `.tflite` by reading it, and by trying it in an interpreter."""

import copy
import re
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from surgery.core.base.errors import NativeError, SurgeryError
from surgery.tflite import tools
from surgery.tflite.contents import Contents, describe
from surgery.tflite.flatbuffer import OMITTED, Flatbuffer
from surgery.tflite.interpreters import Interpreter
from surgery.tflite.labels import Labels
from surgery.tflite.without_micro import MicroStandIn

NO_KERNEL = re.compile(r"Didn't find op|get registration|unresolved custom op|Select TensorFlow op")
LAYERS = re.compile(r".*(CONV|FULLY_CONNECTED|MATMUL|LSTM|RNN|SVDF).*")


@dataclass(frozen=True)
class Examination:
    path: Path
    contents: Contents
    hybrid_ops: tuple[int, ...]  # by position: those with integer weights that read floats
    external_bytes: int  # of weights that lie behind the flatbuffer
    quantised_types: frozenset[str]  # biases left out


def examine(path: Path) -> Examination:
    try:
        examination: Examination = tools.call(_examine, path)
    except NativeError:
        help = "download or copy it again, and compare its size with the source's"
        raise SurgeryError("this .tflite file is truncated or damaged", help) from None
    return examination


def _examine(path: Path) -> Examination:
    file = Flatbuffer.read(path)
    ops = file.graph.operators
    types = {file.dtype(i) for i in range(len(file.graph.tensors)) if file.scales(i)}
    return Examination(
        path,
        describe(file, file.port_names("inputs"), file.port_names("outputs"), Labels()),
        tuple(position for position, op in enumerate(ops) if _is_hybrid(file, op)),
        file.external_bytes,
        frozenset(name for name in types - {"int32", "int64"} if "int" in name),
    )


def _is_hybrid(file: Flatbuffer, op: Any) -> bool:
    operands = [index for index in op.inputs if index != OMITTED]
    computed = {file.dtype(index) for index in operands if not file.is_constant(index)}
    weights = {file.dtype(index) for index in operands if file.is_constant(index)}
    is_layer = bool(LAYERS.fullmatch(file.kind(op)))
    return is_layer and "float32" in computed and bool(weights & {"int4", "int8", "uint8"})


@dataclass(frozen=True)
class Attempt:
    """A file in an interpreter."""

    file: Examination
    interpreter: Interpreter

    @cached_property
    def refusal(self) -> str:
        """Why it does not load and run, if it does not. Some kernels object only when they run."""
        inputs = self.file.contents.inputs
        try:
            self.interpreter.load()
            if all(re.match(r"float|u?int(?!4)|bool", port.dtype) for port in inputs):
                self.interpreter.run([{port.name: np.ones(port.shape) for port in inputs}])
        except NativeError as error:
            return error.message
        return ""

    @cached_property
    def missing_kernels(self) -> dict[str, str]:
        """With the interpreter's words. It stops at the first, so each kind is tried alone."""
        missing: dict[str, str] = {}
        if not self.refusal:
            return missing
        if isinstance(self.interpreter, MicroStandIn):
            return dict.fromkeys(self.interpreter.missing_kernels, "")
        nameless = replace(self.file.contents, inputs=(), operators=())
        with tempfile.TemporaryDirectory(prefix="surgery-") as folder:
            for kind, path in tools.call(_write_lone_ops, self.file.path, Path(folder)):
                try:
                    replace(self.interpreter, path=path, contents=nameless).load()
                except NativeError as error:
                    if NO_KERNEL.search(error.message):
                        missing[kind] = error.message.partition("cannot run it: ")[2]
        return missing


def _write_lone_ops(path: Path, folder: Path) -> list[tuple[str, Path]]:
    """A file for each op code, with just the first op that has it."""
    file, written = Flatbuffer.read(path), []
    firsts: dict[int, tuple[Any, Any]] = {}
    for graph in file.model.subgraphs:
        for op in graph.operators or ():
            firsts.setdefault(op.opcodeIndex, (graph, op))
    for number, (graph, op) in firsts.items():
        lone = copy.copy(file)
        lone.model, lone.graph, lone_op = copy.copy(file.model), copy.copy(graph), copy.copy(op)
        lone.model.subgraphs, lone.model.signatureDefs = [lone.graph], None
        lone.model.operatorCodes, lone_op.opcodeIndex = [file.model.operatorCodes[number]], 0
        lone.graph.operators, lone.graph.outputs = [lone_op], op.outputs
        operands = () if op.inputs is None else op.inputs
        lone.graph.inputs = [i for i in operands if i != OMITTED and not lone.is_constant(i)]
        written.append((file.kind(op), folder / f"{number}.tflite"))
        written[-1][1].write_bytes(lone.to_bytes())
    return written
