"""1.3 and 3.0 move elements as ONNX means them to, except in what they take for an NHWC section."""

from dataclasses import replace

from surgery.checker.rules.barracuda.model.held import (
    C,
    H,
    Held,
    N,
    W,
    channels_last,
    onnx_order,
)
from surgery.checker.rules.barracuda.model.memory import (
    REDUCTIONS,
    Memory,
    Misread,
    shape_of,
)
from surgery.core.graph import Node, Tensor

# These are rewritten for the rank of their input, and leave their result as it should be.
REARRANGING_OPS = ("Expand", "Flatten", "MatMul", "OneHot", "Reshape", "Tile", "Transpose")


class ModernMemory(Memory):
    def usual(self, tensor: Tensor) -> Held:
        shape, sides = shape_of(tensor), self.reading.sides
        if tensor in self.reading.fixed:
            nhwc = any(node.outputs[0] in sides.nhwc for node in tensor.consumers)
        else:
            turned = (
                tensor.producer in sides.dropped and tensor.producer.inputs[0] not in sides.nhwc
            )
            nhwc = turned or tensor in sides.nhwc
        return Held.placed(shape, (onnx_order if nhwc else channels_last)(len(shape)))

    def slot(self, node: Node, axis: int) -> int | None:
        rank = self._source(node.inputs[0]).rank or 1
        if not self._is_nhwc(node) or (node.op == "Gather" and self.reading.version == "1.3"):
            return channels_last(rank)[axis]
        if axis < 0 and rank > 2 and node.op not in ("Slice", "Split"):
            return None  # in an NHWC section, a negative axis is not counted from the end
        return onnx_order(rank)[axis]

    def operand(self, tensor: Tensor, node: Node) -> Held:
        shape, rank = shape_of(tensor), node.outputs[0].rank or 0
        fixed = tensor in self.reading.fixed
        if self._source(tensor).rank != tensor.rank and self.reading.version == "3.0":
            raise Misread(f'takes "{tensor.name}" to have the rank that it had before its Squeeze')
        if len(shape) == rank or (self.reading.version == "1.3" and not fixed):
            return self.held(tensor)
        slots = onnx_order if self._is_nhwc(node) else channels_last
        if not fixed:
            self.require(tensor, slots(len(shape)))
        if rank > 4:
            return self.held(tensor)
        if self.reading.version == "1.3" and len(shape) == 2 and self._is_nhwc(node):
            return Held.placed(shape, [W, H])
        if self.reading.version == "1.3" and len(shape) == 2 and rank == 4:
            return Held.placed(shape, [H, C])
        return Held.placed(shape, slots(rank)[rank - len(shape) :])

    def as_output(self, tensor: Tensor) -> Held:
        """For TensorFlow's sake the axes are put in ONNX's order, as far as their sizes tell."""
        held = self.held(tensor)
        wanted, axes = Held.placed(held.shape, onnx_order(len(held.shape))).dims, held.axes
        if not self.reading.from_tensorflow or held.dims == wanted or axes is None:
            return held
        if sorted(wanted) != sorted(held.dims):
            return held
        # The sizes are matched over Barracuda's eight dimensions, and the match is used backwards.
        have, want = (1, 1, *held.dims), (1, 1, *wanted)
        order = dict.fromkeys(slot for size in have for slot in range(8) if want[slot] == size)
        moved = [[None, None, *axes][slot] for slot in order]
        if moved[:2] != [None, None] or tensor.consumers:
            return replace(held, runs=None)
        return Held.on_axes(held.shape, moved[2:])

    def own_op(self, node: Node) -> Held | None:
        x, shape = self.held(node.inputs[0]), shape_of(node.outputs[0])
        if node in self.reading.sides.dropped:
            return x.transposed(node.attrs["perm"]) if node.op == "Transpose" else x.reshaped(shape)
        if not self._takes_rank(node):
            raise Misread("is not converted correctly for tensors of this rank")
        if node.op == "Gemm" or (node.op == "MatMul" and self._is_dense(node)):
            return self.usual(node.outputs[0]) if node.attrs.get("transA") else self.dense(node)
        if node.op == "LogSoftmax" and self.reading.version == "1.3":
            return x
        if node.op in ("LogSoftmax", "Softmax"):
            self.along(node, [node.attrs.get("axis", 1)] if x.shape[1:] else [])
            return x
        if node.op == "TopK":
            return Held.on_axes(shape, self.along(node, [node.attrs.get("axis", -1)]))
        return self._in_nhwc(node, x) if self._is_nhwc(node) else self._in_nchw(node, x)

    def _in_nchw(self, node: Node, x: Held) -> Held | None:
        shape = shape_of(node.outputs[0])
        if node.op in (*REARRANGING_OPS, *REDUCTIONS, "Gather", "Squeeze", "Unsqueeze"):
            for tensor in node.inputs[: 2 if node.op == "MatMul" else 1]:
                self.require(tensor, channels_last(tensor.rank or 0))
            result = Held.placed(shape, channels_last(len(shape)))
            if node.op in ("Squeeze", "Unsqueeze"):
                seen = self._squeezed(node, x.shape)
                return Held.placed(seen, channels_last(len(seen))).reshaped(shape)
            if node.op == "Flatten" and self.reading.version == "1.3" and len(x.shape) > 1:
                # The worker drops the Flatten itself, and keeps the Transpose in front of it.
                kept = Held.placed(x.shape, [N, H, W, C]).reshaped(shape)
                shown = node.outputs[0] in self.reading.graph.outputs
                return result if shown and not self.reading.from_tensorflow else kept
            return result
        return None

    def _in_nhwc(self, node: Node, x: Held) -> Held | None:
        shape, newest = shape_of(node.outputs[0]), self.reading.version == "3.0"
        in_order = Held.placed(shape, onnx_order(len(shape)))
        if node.op == "Reshape":
            return replace(in_order, runs=x.runs)
        if node.op == "Flatten" or (node.op in ("Squeeze", "Unsqueeze") and not newest):
            return x.reshaped(shape)
        if node.op in ("Expand", "Resize", "Tile", "Upsample") or (
            node.op == "MatMul" and not (newest and len({x.rank for x in node.inputs}) == 1)
        ):
            raise Misread("lies in what is taken for an NHWC section, where it is not converted")
        if node.op == "Transpose" and not newest and len(shape) != 4:
            raise Misread("lies in what is taken for an NHWC section, where it is not converted")
        if node.op in ("MatMul", "Squeeze", "Transpose", "Unsqueeze") or (
            node.op == "Pad" and newest
        ):
            self.require(node.inputs[0], onnx_order(len(x.shape)))
            return in_order
        return None

    def _squeezed(self, node: Node, shape: tuple[int, ...]) -> list[int]:
        """Axes go one by one, with no allowance for those gone. Any negative one is the last."""
        axes, seen = node.operand(1, "axes") or [], list(shape)
        for axis in axes[: 1 if self.reading.version == "1.3" else None]:
            last = len(seen) - (node.op == "Squeeze")
            axis = last if axis < 0 else min(axis, last)
            if node.op == "Unsqueeze" and len(seen) < 5:
                seen.insert(axis, 1)
            elif node.op == "Squeeze" and 0 < len(seen) < 6 and seen[axis] == 1:
                del seen[axis]
            else:
                raise Misread("has axes that Barracuda counts in another way")
        return seen

    def _takes_rank(self, node: Node) -> bool:
        x, result = node.inputs[0], node.outputs[0]
        newest = self.reading.version == "3.0"
        if node.op == "Expand":
            return newest and x.rank == node.inputs[1].size
        if node.op == "Tile":
            return newest or x.rank == 4
        high = max(x.rank or 0, result.rank or 0) > 4
        return not (high and node.op in ("Flatten", "Gather", "MatMul", "OneHot"))

    def _source(self, tensor: Tensor) -> Tensor:
        """What a layer reads once the changes of layout are dropped."""
        node = tensor.producer
        return node.inputs[0] if node and node in self.reading.sides.dropped else tensor

    def _is_dense(self, node: Node) -> bool:
        return node.inputs[1] in self.reading.fixed and all(x.rank == 2 for x in node.inputs)

    def _is_nhwc(self, node: Node) -> bool:
        return node.outputs[0] in self.reading.sides.nhwc
