"""The activations that a recurrent node can name, as ordinary ops."""

from dataclasses import dataclass
from typing import Any

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.graph import Node, Tensor
from surgery.rewrite import Builder
from surgery.rewrite.blocks import scale, shift
from surgery.transforms.lower.decompositions.table import expand

USUAL = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
# The parameters that each takes from the node's lists, with their defaults.
PARAMETERS: dict[str, dict[str, float]] = {
    "Affine": {"alpha": 1.0, "beta": 0.0},
    "Elu": {"alpha": 1.0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LeakyRelu": {"alpha": 0.01},
    "Relu": {},
    "ScaledTanh": {"alpha": 1.0, "beta": 1.0},
    "Sigmoid": {},
    "Softplus": {},
    "Softsign": {},
    "Tanh": {},
    "ThresholdedRelu": {"alpha": 1.0},
}


@dataclass(frozen=True)
class Activation:
    op: str
    parameters: dict[str, Any]

    def __call__(self, x: Tensor, b: Builder) -> Tensor:
        match self.op:
            case "Affine":
                return shift(b, scale(b, x, self.parameters["alpha"]), self.parameters["beta"])
            case "ScaledTanh":
                squashed = b.op("Tanh", scale(b, x, self.parameters["beta"]))
                return scale(b, squashed, self.parameters["alpha"])
        node = b.node(self.op, x, **self.parameters)
        if self.op != "ThresholdedRelu":
            return node.outputs[0]
        (result,) = expand(node, b, lambda _: False)  # an op of its own only since opset 10
        assert result
        return result


def read_activations(node: Node, direction: int) -> list[Activation]:
    """Only the activations that have an alpha or a beta take one from the node's lists."""
    usual = USUAL[node.op]
    spellings = {op.lower(): op for op in PARAMETERS}
    given = {key: iter(node.attrs.get(f"activation_{key}", ())) for key in ("alpha", "beta")}
    found = []
    for name in node.attrs.get("activations") or usual * 2:
        op = spellings.get(name.lower())
        if op is None:
            message = f'{node} has the activation "{name}", which ONNX does not define'
            raise SurgeryError(message, f"export it with one of {listing(PARAMETERS)}")
        parameters = {key: next(given[key], value) for key, value in PARAMETERS[op].items()}
        found.append(Activation(op, parameters))
    if len(found) < len(usual) * (direction + 1):
        raise SurgeryError(f"{node} names too few activations", "export the model again")
    return found[len(usual) * direction : len(usual) * (direction + 1)]
