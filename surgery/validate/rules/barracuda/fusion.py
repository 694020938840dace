"""From 1.3 on, the importer merges neighbouring linear layers."""

from collections.abc import Iterator

from surgery.core.graph import Node, Tensor
from surgery.transforms.barracuda.operands import KeepLayersApart
from surgery.validate.findings import Finding
from surgery.validate.rules.barracuda.model.memory import shape_of
from surgery.validate.rules.barracuda.model.reading import Reading
from surgery.validate.rules.barracuda.traps import on, trap


@trap("barracuda-wrong-fusion")
def wrong_fusion(reading: Reading) -> Iterator[Finding]:
    """The importer merges two layers into one that computes something else, or fails trying.

    A number added in front of a Conv then reaches its padding too. A constant that runs along the
    width is taken for one per channel if the sizes agree. `fix` puts an Identity between the two,
    which Barracuda removes once it has done its merging.
    """
    for node in reading.nodes("Add", "Conv", "Mul", "Sub", "Sum"):
        live = [tensor for tensor in node.inputs if tensor.name and tensor not in reading.fixed]
        before = live[0].producer if len(set(live)) == 1 else None
        if before and _merges_wrongly(before, node, reading):
            message = f"is merged with {before} in front of it, which does not give the same result"
            yield Finding(node, message, on(KeepLayersApart, node))


def _merges_wrongly(first: Node, second: Node, reading: Reading) -> bool:
    early, late = _sole_constant(first, reading), _sole_constant(second, reading)
    if _is_conv(first) and _is_conv(second):
        strided_line = first.inputs[0].rank == 3 and max(first.attrs.get("strides", [1])) > 1
        spans = max(shape_of(second.inputs[1])[2:], default=1) > 1
        implied = "SAME" in first.attrs.get("auto_pad", "")
        return not _is_padded(second) and (implied or (strided_line and spans))
    if early and _is_conv(second):
        reaches_padding = first.op != "Mul" and early.size == 1 and _is_padded(second)
        return reaches_padding or _passes_for_channels(early, second)
    if late and _is_conv(first):
        return _passes_for_channels(late, first)
    if early and late and (first.op == "Mul") == (second.op == "Mul"):
        unaligned = (
            early.rank != late.rank and min(early, late, key=lambda t: t.rank or 0).size != 1
        )
        return reading.version == "1.3" and unaligned
    return reading.version == "3.0" and _spoils_dense(first, second, reading)


def _spoils_dense(product: Node, bias: Node, reading: Reading) -> bool:
    """3.0 makes one layer of a rank-3 MatMul and its Add or Sub, and deletes their constants."""
    if product.op != "MatMul" or bias.op not in ("Add", "Sub", "Sum"):
        return False
    x, weights = product.inputs
    if x.rank != 3 or (weights.rank or 0) > 2 or reading.fixed.isdisjoint(product.inputs):
        return False
    if len(product.outputs[0].consumers) > 1 or reading.fixed.isdisjoint(bias.inputs):
        return False
    shown = any(node.outputs[0] in reading.graph.outputs for node in (product, bias))
    return not shown and (bias.op == "Sub" or x in reading.fixed or len(weights.consumers) > 1)


def _sole_constant(node: Node, reading: Reading) -> Tensor | None:
    constants = [tensor for tensor in node.inputs if tensor in reading.fixed]
    linear = node.op in ("Add", "Mul", "Sum") and len(node.inputs) == 2 and len(constants) == 1
    return constants[0] if linear else None


def _is_conv(node: Node) -> bool:
    return node.op == "Conv" and node.attrs.get("group", 1) == 1


def _is_padded(conv: Node) -> bool:
    return any(conv.attrs.get("pads", ())) or "SAME" in conv.attrs.get("auto_pad", "")


def _passes_for_channels(constant: Tensor, conv: Node) -> bool:
    return constant.size != 1 and constant.shape == (1, 1, 1, *shape_of(conv.inputs[1])[:1])
