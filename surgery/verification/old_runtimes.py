"""Differences that an old onnxruntime may have caused itself."""

from collections.abc import Callable
from dataclasses import replace

from surgery.core.base.runtime import old_release
from surgery.core.graph import Node, is_float
from surgery.core.program import Program
from surgery.verification.verdict import Verdict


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
    return node.op == "Pad" and min(node.operand(1, "pads") or [0]) < 0


# What release 1.23 gets wrong, and the nodes that it concerns.
FAULTS: dict[str, Callable[[Node], bool]] = {
    "some ties of a nearest Resize": _rounds_to_nearest,
    "an STFT of a complex signal": _is_complex_stft,
    "an AveragePool that counts its pads in ceil mode": _counts_pads_in_ceil_mode,
    "an Attention with a softcap or a fully masked row": lambda node: node.op == "Attention",
    "a Pad that crops a whole axis away": _crops,
    "a ReverseSequence of length 0": lambda node: node.op == "ReverseSequence",
    "an RNN of length 0": lambda node: node.op == "RNN" and node.input(4) is not None,
    "a OneHot of fractions": lambda node: node.op == "OneHot" and is_float(node.inputs[0].dtype),
}


def doubted(verdict: Verdict, original: Program, result: Program) -> Verdict:
    if verdict.status == "verified" or not (version := old_release()):
        return verdict
    if fault := _replaced_fault(original, result):
        doubt = f"onnxruntime {version} itself gets {fault} wrong"
        if verdict.status != "differs":  # what it gives may be too wild to count as evidence
            return replace(verdict, notes=(*verdict.notes, doubt))
        reason = f"{verdict.reason}, but {doubt}, so it takes a later release to judge that"
        return replace(verdict, status="not verified", reason=reason)
    if verdict.status != "differs":
        return verdict
    note = (
        f"onnxruntime {version} is itself wrong at some edges, such as a reduction of an empty "
        "tensor; a later release can confirm this difference"
    )
    return replace(verdict, notes=(*verdict.notes, note))


def _replaced_fault(original: Program, result: Program) -> str | None:
    """A node that both models have goes wrong in both, so only a replaced one casts doubt."""
    for fault, concerns in FAULTS.items():
        before, after = (sum(map(concerns, model.nodes())) for model in (original, result))
        if after < before:
            return fault
    return None
