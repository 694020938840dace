"""The thin C# classes that run a model in one of Unity's engines."""

import re
from typing import Any

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.emitters import CSharpEngine
from surgery.core.graph import Constant, Tensor
from surgery.core.program import Program
from surgery.emit.csharp.names import CSharpNames
from surgery.emit.lowering.values import kind_of
from surgery.emit.shared.naming import describe_tensor, quoted
from surgery.emit.shared.printing import fill
from surgery.transforms.barracuda.layout.importers import nhwc_by_convention

FREE = -1
MOST_INPUT_AXES = 4
# 1.0 declares another shape than it reads for many inputs near a Transpose.
SETTLE_INPUTS = [
    "foreach (Port port in inputs)",
    "    foreach (Model.Input input in model.inputs)",
    "        if (input.name == port.Name) port.Settle(input.shape[input.shape.Length - 1]);",
]
# 1.0 takes a vector for channels, and later versions for a batch.
VECTOR_ON_CHANNELS = ["if (rank == 1) shape = new TensorShape(1, 1, 1, values.Size(0));"]


def driver_name(names: CSharpNames, engine: CSharpEngine) -> str:
    return names.class_name + engine.partition("-")[0].capitalize()


def driver(program: Program, names: CSharpNames, engine: CSharpEngine, model_file: str) -> str:
    parts: dict[str, Any] = {
        "model": quoted(model_file),
        "name": names.class_name,
        "driver": driver_name(names, engine),
        "finish": [],
    }
    if program.state:
        parts["finish"].append("Carry();")
    if program.tail:
        parts["finish"].append("RunTail();")
    if engine.startswith("barracuda"):
        return _barracuda(program, names, engine, parts)
    return fill(
        "sentis.cs.in",
        namespace="Unity.Sentis" if engine == "sentis-2.1" else "Unity.InferenceEngine",
        feed=[f"Feed({quoted(t.name)}, {names.field(t)});" for t in program.graph.inputs],
        read=[f"Read({quoted(t.name)}, {names.field(t)});" for t in program.graph.outputs],
        **parts,
    )


def _barracuda(
    program: Program, names: CSharpNames, engine: CSharpEngine, parts: dict[str, Any]
) -> str:
    inputs, outputs = program.graph.inputs, program.graph.outputs
    tensors = program.graph.all_tensors()
    fixed = {t for t in tensors if isinstance(t, Constant) or t.value is not None}
    kept = nhwc_by_convention(program.graph, fixed)
    is_from_tensorflow = re.search("tf2onnx|keras2onnx", program.header.producer_name)
    if is_from_tensorflow and engine != "barracuda-1.0":
        # The importer puts an output back in ONNX's order where its sizes show the difference.
        kept.update(tensor for tensor in outputs if len(set((tensor.shape or ())[1:])) > 1)

    def find(tensor: Tensor) -> str:
        sizes = _barracuda_sizes(tensor, tensor in inputs)
        moved = "false" if tensor in kept else "true"
        return f"Find({', '.join([quoted(tensor.name), moved, *map(str, sizes)])}),"

    def to_own(tensor: Tensor) -> str:
        return "x => x" if kind_of(tensor.dtype) == "float" else "x => (int)Math.Round(x)"

    return fill(
        "barracuda.cs.in",
        inputs=list(map(find, inputs)),
        outputs=list(map(find, outputs)),
        settle_inputs=[] if engine == "barracuda-1.0" else SETTLE_INPUTS,
        place_vector=VECTOR_ON_CHANNELS if engine == "barracuda-1.0" else [],
        feed=[f"Feed(inputs[{i}], {names.field(t)}, x => x);" for i, t in enumerate(inputs)],
        read=[f"Read(outputs[{i}], {names.field(t)}, {to_own(t)});" for i, t in enumerate(outputs)],
        **parts,
    )


def _barracuda_sizes(tensor: Tensor, is_input: bool) -> list[int]:
    """An output's one free size follows from its length."""
    sizes = [dim if isinstance(dim, int) else FREE for dim in tensor.shape or ()]
    fits = len(sizes) <= MOST_INPUT_AXES if is_input else sizes.count(FREE) <= 1
    if tensor.shape is None or not fits:
        raise SurgeryError(
            f"the Barracuda driver cannot pass {describe_tensor(tensor)}",
            "give inputs up to 4 axes, and leave at most one size of an output free (fix_shapes)",
        )
    return sizes
