"""Tells a fault from a value that two runtimes rounded to either side of a step.

One such flip spreads through all later layers, so the outputs cannot tell. Here each layer of the
ONNX file reads the other runtime's integers, and has to come out at that runtime's next ones.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from surgery.core.graph import Array, Node
from surgery.transforms.quantise.rounding.pairs import is_fixed
from surgery.verification.comparison import compare
from surgery.verification.executor import ModelFile
from surgery.verification.tolerance import Tolerance

# Half a step, and what float32 loses in a long sum of products.
FARTHEST_FROM_A_LEVEL = 0.51
CHANNELS_FIRST = (0, 3, 1, 2)


def agrees_but_for_rounding(
    file: ModelFile,
    feeds: Mapping[str, Array],
    outputs: Mapping[str, Array],
    integers: Sequence[tuple[float, Array]],
) -> bool:
    """`outputs` are the other runtime's, and `integers` all that it computed, with their scales."""
    lent = twins(file, feeds, integers)
    if lent is None:
        return False
    given = {**feeds, **{node.outputs[0].name: levels for node, levels in lent.items()}}
    unrounded = [node.inputs[0].name for node in lent]
    values = given | file.run(given, [name for name in (*unrounded, *outputs) if name not in given])
    return all(
        (
            np.abs(in_steps(node, values[node.inputs[0].name]) - levels) <= FARTHEST_FROM_A_LEVEL
        ).all()
        for node, levels in lent.items()
    ) and not any(compare(outputs[name], values[name], Tolerance()).problem for name in outputs)


def twins(
    file: ModelFile, feeds: Mapping[str, Array], integers: Sequence[tuple[float, Array]]
) -> dict[Node, Array] | None:
    """The other runtime's result for each of the file's roundings. None if it has lost them all."""
    nodes = [n for n in file.program.graph.nodes if n.op == "QuantizeLinear"]
    levels = {node: node.outputs[0].name for node in nodes if not is_fixed(node.outputs[0])}
    if not levels:
        return None
    own, found = file.run(feeds, list(levels.values())), {}
    for node, name in levels.items():
        # tf2onnx renames and transposes tensors, so each is known again by its values.
        candidates = list(_shaped_like(own[name], float(node.operand(1, "scale")), integers))
        if candidates:
            distances = [np.abs(each.astype(int) - own[name]).sum() for each in candidates]
            found[node] = candidates[int(np.argmin(distances))]
    return found


def in_steps(node: Node, value: Array) -> Array:
    """What a QuantizeLinear makes of the value, short of rounding it."""
    limits = np.iinfo(node.outputs[0].dtype or np.uint8)
    exact = value.astype(float) / node.operand(1, "scale") + node.operand(2, "zero_point", 0)
    return np.asarray(exact.clip(limits.min, limits.max))


def _shaped_like(
    own: Array, scale: float, integers: Sequence[tuple[float, Array]]
) -> Iterator[Array]:
    for other_scale, other in integers:
        if (other_scale, other.dtype, other.size) == (scale, own.dtype, own.size):
            yield other.reshape(own.shape)
            if other.ndim == len(CHANNELS_FIRST):
                yield other.transpose(CHANNELS_FIRST).reshape(own.shape)
