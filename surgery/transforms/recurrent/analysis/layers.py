"""An LSTM, GRU or RNN node, read with the spec's defaults filled in."""

from dataclasses import dataclass

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Dim, Node, Shape
from surgery.core.graph.ops import LOOPS, RECURRENT_LAYERS

GATE_COUNTS = {"LSTM": 4, "GRU": 3, "RNN": 1}
LENGTHS_INPUT, FIRST_STATE_INPUT, PEEPHOLES_INPUT = 4, 5, 7
BACKWARDS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


def is_recurrent(node: Node) -> bool:
    return (node.op in RECURRENT_LAYERS or node.op in LOOPS) and not node.domain


@dataclass(frozen=True)
class Layer:
    node: Node

    @property
    def backwards(self) -> tuple[bool, ...]:
        """For each direction, whether it starts from the last step."""
        direction = self.node.attrs.get("direction", "forward")
        if direction not in BACKWARDS:
            message = f'{self.node} has the direction "{direction}", which ONNX does not define'
            raise SurgeryError(message, "export the model again")
        return BACKWARDS[direction]

    @property
    def time_axis(self) -> int:
        """Of X and Y. It is also the axis of the states that counts directions."""
        return self.node.attrs.get("layout", 0)

    @property
    def length(self) -> Dim | None:
        return self._input_dim(self.time_axis)

    @property
    def state_shape(self) -> Shape:
        """Of one direction: [batch, width]."""
        return self._input_dim(1 - self.time_axis) or "?", self.hidden_size

    @property
    def hidden_size(self) -> int:
        size = self.node.attrs.get("hidden_size") or (self.node.inputs[2].shape or ("?",))[-1]
        if isinstance(size, str):
            raise SurgeryError(f"{self.node} does not state its size", "export the model again")
        return size

    @property
    def state_names(self) -> tuple[str, ...]:
        return ("h", "c") if self.node.op == "LSTM" else ("h",)

    def _input_dim(self, axis: int) -> Dim | None:
        shape = self.node.inputs[0].shape
        return shape[axis] if shape is not None and len(shape) == 3 else None
