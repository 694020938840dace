"""Damaged model files, and what has to hold for each."""

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from surgery.core.base.errors import SurgeryError
from surgery.core.files.framing import inline_pieces, read_skeleton
from surgery.core.graph.protos import graph_protos, tensor_protos
from surgery.core.graph.weights import read_blob
from surgery.describe.inspection import inspect_model
from surgery.pipeline.runner import Settings, apply_recipe
from surgery.recipe import load_recipe
from tests.robustness.graphs import GraphMaker

EVERY_OP = sorted(schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain)


def mangled(seed, *, large):
    """A generated model with a few bytes changed, cut, moved or added."""
    maker = GraphMaker(seed)
    model, rng = maker.model(), maker.rng
    for tensor in list(tensor_protos(model.graph))[:: maker.pick([5, 9])] if large else ():
        tensor.CopyFrom(numpy_helper.from_array(np.zeros(4100, np.float32), tensor.name))
    data = bytearray(model.SerializeToString())
    structure = np.flatnonzero(np.frombuffer(bytes(data), np.uint8))
    for _ in range(maker.pick([0, 1, 1, 2, 4])):
        place = min(maker.pick(structure) + maker.pick([0, 0, 1]), len(data) - 1)
        match maker.pick(["set", "set", "nudge", "nudge", "nudge", "nudge", "cut", "copy"]):
            case "set":
                data[place] = maker.pick([0, 1, 0x7F, 0xFF, rng.integers(256)])
            case "nudge":
                data[place] = (data[place] + maker.pick([-1, 1, 8, -8])) % 256
            case "cut":
                del data[place + 1 : place + maker.pick([2, 20, len(data)])]
            case "copy":
                data[place:place] = data[: maker.pick([2, 20, len(data)])]
    return bytes(data)


def miswired(seed):
    """A generated model that parses, with a wrong op, attribute, operand or constant."""
    maker = GraphMaker(seed)
    model, odd = maker.model(), [-9, -1, 0, 0, 1, 2, 7, 2**40]
    nodes = [node for graph in graph_protos(model.graph) for node in graph.node]
    for node in (maker.pick(nodes) for _ in range(2)):
        match maker.pick(["op", "op", "attribute", "attribute", "operand", "constant"]):
            case "op":
                node.op_type = maker.pick(EVERY_OP)
            case "attribute":
                known = onnx.defs.get_schema(node.op_type).attributes
                name = maker.pick(known or ["axis"])
                value = maker.pick([maker.pick(odd), [maker.pick(odd)] * maker.pick([1, 2, 4])])
                node.attribute.append(onnx.helper.make_attribute(name, value))
            case "operand" if node.input:
                node.input[maker.rng.integers(len(node.input))] = maker.pick(nodes).output[0]
            case _:
                tensor = maker.pick([*tensor_protos(model.graph), onnx.TensorProto()])
                value = np.full(maker.pick([(), (0,), (1,), (2,), (2, 2)]), maker.pick(odd))
                tensor.CopyFrom(numpy_helper.from_array(value, tensor.name))
    return model.SerializeToString()


def check_range_reader(seed, folder):
    """Our reader and protobuf's agree on whether a file parses, and on what it holds."""
    path = folder / "model.onnx"
    path.write_bytes(mangled(seed, large=True))
    try:
        theirs = onnx.load(path, load_external_data=False)
    except DecodeError:
        theirs = None
    try:
        pieces = inline_pieces(read_skeleton(path))
    except (DecodeError, SurgeryError):
        assert theirs is None
        return "refused"
    data = b"".join(p if isinstance(p, bytes) else read_blob(p) for p in pieces)
    assert onnx.ModelProto.FromString(data) == theirs
    return "matched"


def check_damaged_model(seed, folder):
    """A damaged model is refused or processed, and never ends in a traceback."""
    path = folder / "model.onnx"
    path.write_bytes(miswired(seed) if seed % 3 else mangled(seed, large=False))
    try:
        inspect_model(path)
        apply_recipe(load_recipe("static"), path, folder / "out", Settings(verify=seed % 4 == 0))
    except SurgeryError:
        return "refused"
    return "processed"
