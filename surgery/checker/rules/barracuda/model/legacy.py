"""1.0 never moves an element: Reshape relabels the memory, and Transpose does nothing."""

import math

from surgery.checker.rules.barracuda.model.held import (
    C,
    H,
    Held,
    N,
    W,
    channels_last,
    joined,
    onnx_order,
)
from surgery.checker.rules.barracuda.model.memory import (
    REDUCTIONS,
    Memory,
    Misread,
    flattened,
    merged,
    reduced_axes,
    shape_of,
    softmax_axes,
)
from surgery.checker.rules.barracuda.model.tracking import shape_as_parsed
from surgery.core.graph import Node, Tensor


class LegacyMemory(Memory):
    def usual(self, tensor: Tensor) -> Held:
        shape = shape_of(tensor)
        if tensor in self.reading.fixed:
            parsed = shape_as_parsed(tensor)
            slots = channels_last(4) if len(parsed) >= 4 else [C, W, H]
            return Held.placed(parsed, slots).reshaped(shape)
        nhwc = tensor in self.reading.nhwc_for_caller
        return Held.placed(
            shape, (onnx_order if nhwc and len(shape) > 1 else _legacy_slots)(len(shape))
        )

    def slot(self, node: Node, axis: int) -> int | None:
        rank = self.reading.tracked[node.inputs[0]].rank
        if node.op in REDUCTIONS:
            rank -= reduced_axes(node).index(axis)
        axis += rank if axis < 0 else 0
        if node.op == "Slice":
            return channels_last(4)[axis] if 0 <= axis < rank <= 4 else None
        slot = _legacy_slots(rank)[axis] if 0 <= axis < rank <= 4 else C
        return None if node.op in REDUCTIONS and slot != C else slot

    def own_op(self, node: Node) -> Held | None:
        x, shape = self.held(node.inputs[0]), shape_of(node.outputs[0])
        tracked = self.reading.tracked[node.inputs[0]]
        match node.op:
            case "Flatten" | "Squeeze" | "Unsqueeze":
                flat = node.op == "Flatten" and node.outputs[0] in self.reading.graph.outputs
                return (flattened(x) if flat else x).reshaped(shape)
            case "Reshape":
                return _relabelled(x, node)
            case "Transpose":
                return x.transposed(node.attrs.get("perm", range(len(shape))[::-1]))
            case "Slice" if any(
                x.dims[slot] > 1 for slot in channels_last(4)[max(tracked.rank, 0) :]
            ):
                raise Misread(f"is taken to have rank {tracked.rank}, so further axes are cut to 1")
            case "Gemm" | "MatMul" if x.shape and not node.attrs.get("transA"):
                fits = tracked.width > 0 and x.shape[-1] % tracked.width == 0
                plain = x.runs == joined([(math.prod(x.shape), 1)])
                # A wrong width on a plain vector is `barracuda-gemm-width`'s to report.
                return self.dense(
                    node, tracked.width if fits and not (plain or tracked.channels_last) else 1
                )
            case "Softmax" | "LogSoftmax":
                return self._softmax(node, x)
            case "OneHot":
                if x.runs != joined([(math.prod(x.shape), 1)]):
                    raise Misread("gets its indices in another order")
                return Held.placed(
                    (x.dims[N], math.prod(x.dims[1:]), shape[-1]), [N, W, C]
                ).reshaped(shape)
            case "Expand":
                target = node.operand(1, "shape") or []
                if tuple(target) != shape or self.usual(node.outputs[0]).dims[N] != x.dims[N]:
                    raise Misread("does not spell out its result, or repeats along the batch")
                padded = x.reshaped((1,) * (len(shape) - len(x.shape)) + x.shape)
                return Held.on_axes(shape, merged([self.usual(node.outputs[0]).axes, padded.axes]))
        return None

    def _softmax(self, node: Node, x: Held) -> Held:
        """It always runs over all but the batch, and flattens its result."""
        axes = softmax_axes(node, self.reading.sized.opset)
        length = math.prod(x.shape[axis] for axis in axes)
        others = [size for axis, size in enumerate(x.shape) if axis not in axes]
        on_batch = x.dims[N] == 1 or (x.axes or [None])[N] not in axes
        if math.prod(x.dims[1:]) != length or x.dims[N] != math.prod(others) or not on_batch:
            raise Misread("runs over everything but the batch, whatever its axis")
        if flattened(x) != x and node.outputs[0].consumers:
            raise Misread("flattens its result, which the nodes after it do not expect")
        return flattened(x)


def _legacy_slots(rank: int) -> list[int]:
    return [C] if rank == 1 else channels_last(rank)


def _relabelled(x: Held, node: Node) -> Held:
    """A 0 in the target copies the size of Barracuda's dimension, and not of ONNX's axis."""
    shape, target = shape_of(node.outputs[0]), node.operand(1, "shape") or []
    dims = [1] * 6
    for slot, size, wish in zip(_legacy_slots(len(shape)), shape, target, strict=False):
        dims[slot] = x.dims[slot] if wish == 0 else size
    if math.prod(dims) != math.prod(shape):
        raise Misread("copies a size from another axis than ONNX does")
    return Held(shape, tuple(dims), x.runs)
