"""1.0 never moves an element: Reshape relabels the memory, and Transpose does nothing."""

import math

from surgery.checker.rules.barracuda.model.memory import Memory, Misread, lined_up
from surgery.checker.rules.barracuda.model.placement import Placement
from surgery.checker.rules.barracuda.model.reading import REDUCERS, reduced_axes, shape_of
from surgery.checker.rules.barracuda.model.slots import SLOTS, C, H, N, W, channels_last, onnx_order
from surgery.checker.rules.barracuda.model.tracking import shape_as_parsed
from surgery.core.graph import Node, Tensor
from surgery.transforms.lower.flatten_softmax import softmax_axes


class LegacyMemory(Memory):
    def usual(self, tensor: Tensor) -> Placement:
        shape = shape_of(tensor)
        if tensor in self.reading.fixed:
            parsed = shape_as_parsed(tensor)
            slots = channels_last(4) if len(parsed) >= 4 else [C, W, H]
            return Placement.on_slots(parsed, slots).reshaped(shape)
        if tensor.producer and tensor.producer.op == "LSTM":  # built from Dense layers
            return Placement.on_slots((math.prod(shape[:-1]), shape[-1]), [N, C]).reshaped(shape)
        nhwc = tensor in self.reading.nhwc_for_caller and len(shape) > 1
        return Placement.of(shape, onnx_order if nhwc else _legacy_slots)

    def slot(self, node: Node, axis: int) -> int | None:
        rank = self.reading.tracked[node.inputs[0]].rank
        if node.op in REDUCERS:
            rank -= reduced_axes(node).index(axis)
        axis += rank if axis < 0 else 0
        if node.op == "Slice":
            return channels_last(4)[axis] if 0 <= axis < rank <= 4 else None
        if node.op == "Gather" and not 0 <= axis < rank:
            return None
        slot = _legacy_slots(rank)[axis] if 0 <= axis < rank <= 4 else C
        return None if node.op in REDUCERS and slot != C else slot

    def own_op(self, node: Node) -> Placement | None:
        x, shape = self.placement(node.inputs[0]), shape_of(node.outputs[0])
        tracked = self.reading.tracked[node.inputs[0]]
        match node.op:
            case "Flatten" | "Squeeze" | "Unsqueeze":
                flat = node.op == "Flatten" and node.outputs[0] in self.reading.graph.outputs
                return (x.flattened() if flat else x).reshaped(shape)
            case "Reshape":
                return _relabelled(x, node)
            case "Transpose":
                return x.transposed(node.attrs.get("perm", range(len(shape))[::-1]))
            case "Slice":
                rank = tracked.rank
                if any(x.dims[slot] > 1 for slot in channels_last(4)[max(rank, 0) :]):
                    raise Misread(f"is taken to have rank {rank}, so further axes are cut to 1")
            case "MatMul" if node.inputs[1].rank != 2:
                raise Misread("has weights that are not a matrix")
            case "Gemm" | "MatMul" if x.shape and not node.attrs.get("transA"):
                fits = tracked.width > 0 and x.shape[-1] % tracked.width == 0
                # A wrong width on a plain vector is `barracuda-gemm-width`'s to report.
                reorders = fits and not x.is_contiguous and not tracked.channels_last
                return self.dense(node, tracked.width if reorders else 1)
            case "Softmax" | "LogSoftmax":
                return self._softmax(node, x)
            case "OneHot":
                if not x.is_contiguous:
                    raise Misread("gets its indices in another order")
                sizes = x.dims[N], math.prod(x.dims[1:]), shape[-1]
                return Placement.on_slots(sizes, [N, W, C]).reshaped(shape)
            case "Expand":
                target, usual = node.operand(1, "shape") or [], self.usual(node.outputs[0])
                if tuple(target) != shape or max(usual.dims[N], x.dims[N]) > 1:
                    raise Misread("does not spell out its result, or has a batch above 1")
                return lined_up(shape, [usual.axes, x.at_rank(len(shape)).axes])
        return None

    def _softmax(self, node: Node, x: Placement) -> Placement:
        """It always runs over all but the batch, and flattens its result."""
        axes = softmax_axes(node, self.reading.sized.opset)
        length = math.prod(size for axis, size in enumerate(x.shape) if axis in axes)
        others = [size for axis, size in enumerate(x.shape) if axis not in axes]
        on_batch = x.dims[N] == 1 or x.axes is None or x.axes[N] not in axes
        if math.prod(x.dims[1:]) != length or x.dims[N] != math.prod(others) or not on_batch:
            raise Misread("runs over everything but the batch, whatever its axis")
        if x.flattened() != x and node.outputs[0].consumers:
            raise Misread("flattens its result, which the nodes after it do not expect")
        return x.flattened()


def _legacy_slots(rank: int) -> list[int]:
    return [C] if rank == 1 else channels_last(rank)


def _relabelled(x: Placement, node: Node) -> Placement:
    """A 0 in the target copies the size of Barracuda's dimension, and not of ONNX's axis."""
    shape, target = shape_of(node.outputs[0]), node.operand(1, "shape") or []
    dims = [1 for _ in SLOTS]
    for slot, size, wish in zip(_legacy_slots(len(shape)), shape, target, strict=False):
        dims[slot] = x.dims[slot] if wish == 0 else size
    if math.prod(dims) != math.prod(shape):
        raise Misread("copies a size from another axis than ONNX does")
    return Placement(shape, tuple(dims), x.runs)
