"""From what a converter wrote to the file that ships. This runs in the TFLite process."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from surgery.core.graph.names import Names
from surgery.emit.tflite import repairs
from surgery.tflite.contents import Contents, describe
from surgery.tflite.flatbuffer import Flatbuffer, schema
from surgery.tflite.labels import Labels


def trim(
    source: Path,
    path: Path,
    inputs: Sequence[str],
    outputs: Mapping[int, str],
    labels: Labels | None = None,
    keep_names: bool = False,
) -> Contents:
    """Write a copy with the outputs at these positions and what they need, and name its ports."""
    labels = labels or Labels()
    file = repaired(source, len(inputs), list(outputs))
    repairs.share_constants(file)
    repairs.drop_unread(file)
    contents = describe(file, inputs, list(outputs.values()), labels)
    ports = {"inputs": list(inputs), "outputs": list(outputs.values())}
    _name_tensors(file, ports, labels if keep_names else None)
    for tensor in file.graph.tensors:
        tensor.shapeSignature = None  # every size is fixed
    path.write_bytes(file.to_bytes())
    return contents


def repaired(source: Path, input_count: int, outputs: Sequence[int]) -> Flatbuffer:
    file = Flatbuffer.read(source)
    graph = file.graph
    if len(graph.inputs) != input_count or len(graph.outputs) <= max(outputs):
        raise ValueError("onnx2tf changed the number of inputs or outputs")
    graph.outputs = [graph.outputs[position] for position in outputs]
    repairs.nest_concats(file)
    repairs.fold_padding(file)
    repairs.drop_unread(file)
    repairs.fuse_activations(file)
    repairs.drop_unread(file)
    computed = {*graph.inputs, *(index for op in graph.operators for index in op.outputs)}
    for index, tensor in enumerate(graph.tensors):
        filled = index in computed or tensor.isVariable or 0 in file.shape(index)
        if not filled and not file.is_constant(index):
            # TFLite Micro would read whatever the arena holds there.
            raise ValueError("onnx2tf left a tensor that nothing computes")
    return file


def sign(file: Flatbuffer, ports: Mapping[str, Sequence[str]]) -> None:
    """Make the signature list the graph's inputs and outputs, under these names."""
    for side, names in ports.items():
        entries = list(zip(names, getattr(file.graph, side), strict=True))
        for signature in file.model.signatureDefs or ():
            setattr(signature, side, [schema().TensorMapT(*entry) for entry in entries])


def _name_tensors(
    file: Flatbuffer, ports: Mapping[str, Sequence[str]], labels: Labels | None
) -> None:
    """Without `labels` only the ports have names, as names cost flash."""
    named: dict[int, str] = {}
    taken = Names()
    for side, names in ports.items():
        for name, index in zip(names, getattr(file.graph, side), strict=True):
            named.setdefault(index, name)
            taken.fresh(name)
    for index, tensor in enumerate(file.graph.tensors):
        if labels and index not in named:
            named[index] = taken.fresh(labels.readable(file.name(index)) or "tensor")
        tensor.name = named.get(index)
    sign(file, ports)
