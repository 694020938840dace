"""Ops that stay as they are, and get their operand in the shape that ONNX gave it."""

from surgery.core.graph import Node
from surgery.core.graph.ops import CONVOLUTIONS
from surgery.core.graph.protos import find_schema
from surgery.transforms.barracuda.layout.scene import Scene, lowers
from surgery.transforms.barracuda.layout.views import Unfit, View

OPSET = 9  # the last in which every setting that all three importers read is an attribute

NORMS = ("BatchNormalization", "InstanceNormalization", "LRN")
LATER_DEFAULTS = {"ceil_mode": 0, "dilations": [1, 1], "training_mode": 0}


@lowers(*CONVOLUTIONS, *NORMS, "AveragePool", "MaxPool")
def layer(node: Node, scene: Scene) -> View:
    x, schema = scene.view(node.inputs[0]), find_schema(node.op, "", OPSET)
    assert schema
    if x.places.ndim != 4:
        raise Unfit("does not work on a height and a width")
    attrs = {name: value for name, value in node.attrs.items() if name in schema.attributes}
    for name in node.attrs.keys() - attrs.keys():
        if name in LATER_DEFAULTS and node.attrs[name] != LATER_DEFAULTS[name]:
            raise Unfit(f"sets {name}")
    weights = [scene.canvas.constant(scene.fixed(t)) for t in node.inputs[1:] if t.name]
    operand = scene.present(x)
    result = scene.canvas.b.op(node.op, operand, *weights, **attrs)
    scene.namesakes |= {operand: node.inputs[0], result: node.outputs[0]}
    return scene.admit(result, scene.shape(node.outputs[0]), batched=x.sheet.batched)
