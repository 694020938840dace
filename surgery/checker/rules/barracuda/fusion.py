"""From 1.3 on, the importer merges neighbouring linear layers."""

from collections.abc import Iterator

from surgery.checker import Finding
from surgery.checker.rules.barracuda.declaring import barracuda_rule
from surgery.checker.rules.barracuda.model.reading import Reading, shape_of, source_of
from surgery.core.graph import Node, Tensor
from surgery.transforms.barracuda.operands import KeepLayersApart
from surgery.transforms.sentis.barriers import BlockFusion


@barracuda_rule("barracuda-wrong-fusion")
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
            yield Finding(node, message, KeepLayersApart((node.name,)))


@barracuda_rule("barracuda-merged-transposes")
def merged_transposes(reading: Reading) -> Iterator[Finding]:
    """The importer merges two Transposes although the first one's result is needed as it is.

    It wraps Reshape, Flatten, Squeeze and others in Transposes of its own. Version 3.0 does this
    to an output with one reader, and 1.3 and 2.0 to any tensor.
    """
    for node in reading.nodes():
        if not node.inputs or not _starts_by_transposing(node, reading):
            continue
        source = source_of(node.inputs[0])
        if not source.producer or not _ends_by_transposing(source.producer, reading):
            continue
        readers, is_output = _readers(source, reading), source in reading.graph.outputs
        if reading.newest:
            wrong = is_output and readers == 1
        else:
            wrong = not is_output and (readers > 1 or _is_missed_when_gone(node, reading))
        if wrong:
            message = f'is merged with {source.producer}, which changes "{source.name}"'
            yield Finding(node, message, BlockFusion((node.name,)))


def _starts_by_transposing(node: Node, reading: Reading) -> bool:
    if node.op in ("Flatten", "Reshape"):
        return node.inputs[0].rank != 1 and node.outputs[0] not in reading.sides.nhwc
    return _is_transposing(node, reading)


def _ends_by_transposing(node: Node, reading: Reading) -> bool:
    squeezes = node.op == "Gather" and node.inputs[1].rank == 0
    if node.op == "Reshape" or squeezes or not node.attrs.get("keepdims", 1):
        converted = node.outputs[0] not in reading.sides.nhwc and node not in reading.sides.dropped
        return converted and node.outputs[0] not in reading.fixed and node.outputs[0].rank != 1
    return _is_transposing(node, reading)


def _is_transposing(node: Node, reading: Reading) -> bool:
    if node.outputs[0] in reading.fixed or node in reading.sides.dropped:
        return False
    if node.op == "Softmax" and not reading.newest:
        return node.attrs.get("axis", 1) % (node.inputs[0].rank or 1) != 1
    return node.op in ("Squeeze", "Transpose", "Unsqueeze")


def _is_missed_when_gone(node: Node, reading: Reading) -> bool:
    """1.3 drops the second Transpose, and does not redirect outputs or its last layer."""
    result, outputs = node.outputs[0], reading.graph.outputs
    if node.op in ("Flatten", "Reshape"):
        return node.op == "Flatten" and result in outputs and len(outputs) > 1
    readers = [n for n in result.consumers if not _starts_by_transposing(n, reading)]
    feeds_output = any(reader.outputs[0] in outputs for reader in readers)
    several = len(outputs) > 1 or len(result.consumers) > 1
    return (result in outputs and bool(result.consumers)) or (feeds_output and several)


def _readers(tensor: Tensor, reading: Reading) -> int:
    """How many layers read the tensor, through any nodes that the importer removes."""
    count = 0
    for result in (node.outputs[0] for node in tensor.consumers):
        removed = source_of(result) is not result and result not in reading.graph.outputs
        count += _readers(result, reading) if removed else 1
    return count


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
    same_kind = first.op == second.op or "Mul" not in (first.op, second.op)
    if early and late and same_kind:
        lower = min(early, late, key=lambda constant: constant.rank or 0)
        return not reading.newest and early.rank != late.rank and lower.size != 1
    return reading.version >= "2.0" and _spoils_dense(first, second, reading)


def _spoils_dense(product: Node, bias: Node, reading: Reading) -> bool:
    """A rank-3 MatMul and its Add or Sub become one layer, and their constants are deleted."""
    if product.op != "MatMul" or bias.op not in ("Add", "Sub", "Sum"):
        return False
    x, weights = product.inputs
    if x.rank != 3 or (weights.rank or 0) > 2 or reading.fixed.isdisjoint(product.inputs):
        return False
    if len(product.outputs[0].consumers) > 1 or reading.fixed.isdisjoint(bias.inputs):
        return False
    is_output = any(node.outputs[0] in reading.graph.outputs for node in (product, bias))
    return not is_output and (bias.op == "Sub" or x in reading.fixed or len(weights.consumers) > 1)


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
