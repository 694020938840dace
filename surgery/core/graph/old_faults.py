"""What onnxruntime 1.23, the last release for Intel Macs, computes wrongly."""

from collections.abc import Callable

import numpy as np

from surgery.core.graph.nodes import Node
from surgery.core.graph.weights import is_float


def old_fault(node: Node) -> str | None:
    """The fault that may concern this node, in words that follow "gets" and precede "wrong"."""
    faults = (fault for fault, concerns in _FAULTS.items() if concerns(node))
    return None if node.domain else next(faults, None)


def _rounds_to_nearest(node: Node) -> bool:
    """Later releases take a position within a rounding error of a tie for one, as we do."""
    is_nearest = node.op == "Resize" and node.attrs.get("mode", "nearest") == "nearest"
    return is_nearest and node.attrs.get("nearest_mode", "round").startswith("round")


def _is_complex_stft(node: Node) -> bool:
    shape = node.inputs[0].shape if node.op == "STFT" else None
    return shape is not None and len(shape) == 3 and shape[2] == 2


def _counts_pads_in_ceil_mode(node: Node) -> bool:
    modes = (node.attrs.get(name) for name in ("ceil_mode", "count_include_pad"))
    return node.op == "AveragePool" and all(modes)


def _crops(node: Node) -> bool:
    return node.op == "Pad" and bool(np.min(node.operand(1, "pads") or 0, initial=0) < 0)


def _wraps(node: Node) -> bool:
    return node.op == "Pad" and node.attrs.get("mode") == "wrap"


_FAULTS: dict[str, Callable[[Node], bool]] = {
    "some ties of a nearest Resize": _rounds_to_nearest,
    "an STFT of a complex signal": _is_complex_stft,
    "an AveragePool that counts its pads in ceil mode": _counts_pads_in_ceil_mode,
    "an Attention with a softcap or a fully masked row": lambda node: node.op == "Attention",
    "a Pad that crops a whole axis away": _crops,
    "a Pad that wraps more than once": _wraps,
    "a ReverseSequence of length 0": lambda node: node.op == "ReverseSequence",
    "an RNN of length 0": lambda node: node.op == "RNN" and node.input(4) is not None,
    "a OneHot of fractions": lambda node: node.op == "OneHot" and is_float(node.inputs[0].dtype),
}
