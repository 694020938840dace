"""An LSTM, GRU or RNN as a Scan over its cell, one for each direction."""

import numpy as np

from surgery.core.graph import Graph, Node, Tensor, Variable
from surgery.emit.lowering.rules import Refusal
from surgery.rewrite import Builder
from surgery.transforms.recurrent.analysis.layers import FIRST_STATE_INPUT, LENGTHS_INPUT, Layer
from surgery.transforms.recurrent.unrolling.cells import Cell, CellForm
from surgery.transforms.recurrent.unrolling.stacking import pick, stack

FIRST_OPSET_WITH_SCAN = 9  # opset 8's has a batch axis


def as_scans(node: Node, b: Builder) -> list[Tensor]:
    """Y, then the final states."""
    layer, x = Layer(node), node.inputs[0]
    if x.static_shape is None or not x.size or b.program.opset < FIRST_OPSET_WITH_SCAN:
        reason = f"it needs fixed sizes above 0, and opset {FIRST_OPSET_WITH_SCAN} or later"
        raise Refusal(f"{node}: {reason}", [node], reason)
    frames = b.transpose(x, [1, 0, 2]) if layer.time_axis else x
    lengths = node.input(LENGTHS_INPUT)
    # [time, batch, 1]: whether a row has not ended yet.
    times = np.arange(x.static_shape[layer.time_axis], dtype=np.int32).reshape(-1, 1, 1)
    running = lengths and b.op("Less", times, b.unsqueeze(lengths, [1]))
    sides = [_direction(layer, index, frames, running, b) for index in range(len(layer.backwards))]
    *finals, sequences = zip(*sides, strict=True)
    whole = stack(sequences, 1, b)
    whole = b.transpose(whole, [2, 0, 1, 3]) if layer.time_axis else whole
    return [whole, *(stack(parts, layer.time_axis, b) for parts in finals)]


def _direction(
    layer: Layer, direction: int, frames: Tensor, running: Tensor | None, b: Builder
) -> list[Tensor]:
    """The final states, then the output at every step."""
    zeros = np.zeros(np.array(layer.state_shape), frames.dtype)
    given = (layer.node.input(FIRST_STATE_INPUT + i) for i in range(len(layer.state_names)))
    initial = [pick(s, layer.time_axis, direction, b) if s else b.constant(zeros) for s in given]
    scanned = [frames, running] if running else [frames]
    backwards = int(layer.backwards[direction])
    *finals, sequence = b.node(
        "Scan",
        *initial,
        *scanned,
        outputs=len(initial) + 1,
        body=_body(layer, direction, scanned, b),
        num_scan_inputs=len(scanned),
        scan_input_directions=[backwards] * len(scanned),
        scan_output_directions=[backwards],
    ).outputs
    if running:  # as in onnxruntime, a row of length 0 ends with zeros
        finals = [b.op("Where", pick(running, 0, 0, b), final, 0) for final in finals]
    return [*finals, sequence]


def _body(layer: Layer, direction: int, scanned: list[Tensor], outer: Builder) -> Graph:
    def port(name: str, like: Tensor, shape: tuple[int | str, ...]) -> Variable:
        fresh = outer.program.tensor_names.fresh(f"{outer.prefix}/{name}")
        return Variable(fresh, like.dtype, shape)

    state = [port(name, scanned[0], layer.state_shape) for name in layer.state_names]
    frame, *running = (port("frame", each, (each.shape or ())[1:]) for each in scanned)
    body = Graph(inputs=[*state, frame, *running], name="cell")
    b = Builder(outer.program, outer.prefix, body)
    new = Cell(layer, direction, CellForm(fused=True), b).step(frame, state)
    if not running:
        body.outputs = [*new, b.op("Identity", new[0])]
        return body
    kept = (b.op("Where", running[0], *pair) for pair in zip(new, state, strict=True))
    body.outputs = [*kept, b.op("Where", running[0], new[0], 0)]
    return body
