"""1.3 and later move elements as ONNX means, except in what they take for an NHWC section."""

import math
from dataclasses import replace

from surgery.checker.rules.barracuda.model.memory import Memory, Misread
from surgery.checker.rules.barracuda.model.placement import Placement
from surgery.checker.rules.barracuda.model.reading import REDUCERS, shape_of
from surgery.checker.rules.barracuda.model.slots import C, H, N, W, channels_last, onnx_order
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import DRAWS, ELEMENTWISE, SOFTMAXES
from surgery.transforms.barracuda.operands import BROADCASTING_OPS

# These are rewritten for the rank of their input, and leave their result as it should be.
CONVERTED_OPS = REDUCERS | {"Expand", "Flatten", "Gather", "MatMul", "OneHot", "Reshape", "Squeeze"}
CONVERTED_OPS |= {"Tile", "Transpose", "Unsqueeze"}
SQUEEZES = ("Squeeze", "Unsqueeze")
# Of ranks above 4, these alone have been seen to work.
HIGH_RANK_OPS = (ELEMENTWISE - DRAWS - {"PRelu"}) | REDUCERS | {"Concat", "Conv", "Reshape"}
HIGH_RANK_OPS |= {"RandomNormalLike", "RandomUniformLike", "Slice", "Split", "Transpose", *SQUEEZES}


class ModernMemory(Memory):
    def usual(self, tensor: Tensor) -> Placement:
        shape, sides = shape_of(tensor), self.reading.sides
        if tensor in self.reading.fixed:
            nhwc = any(node.outputs[0] in sides.nhwc for node in tensor.consumers)
        else:
            source = self._source(tensor)
            nhwc = tensor in sides.nhwc or (source is not tensor and source not in sides.nhwc)
        return Placement.of(shape, onnx_order if nhwc else channels_last)

    def slot(self, node: Node, axis: int) -> int | None:
        rank = self._source(node.inputs[0]).rank or 1
        if not self._is_nhwc(node) or (node.op == "Gather" and self.reading.version == "1.3"):
            return channels_last(rank)[axis]
        if axis < 0 and rank > 2 and node.op not in ("Slice", "Split"):
            return None  # in an NHWC section, a negative axis is not counted from the end
        return onnx_order(rank)[axis]

    def operand(self, tensor: Tensor, node: Node) -> Placement:
        shape, rank = shape_of(tensor), node.outputs[0].rank or 0
        fixed = tensor in self.reading.fixed
        self._require_own_rank(tensor)
        if len(shape) == rank or (self.reading.version == "1.3" and not fixed):
            return self.placement(tensor)
        slots = onnx_order if self._is_nhwc(node) else channels_last
        if not fixed:
            self.require(tensor, slots)
        if rank > 4:
            return self.placement(tensor)
        if not self.reading.newest and len(shape) == 2 and self._is_nhwc(node):
            return Placement.on_slots(shape, [W, H])
        if not self.reading.newest and len(shape) == 2 and rank == 4:
            return Placement.on_slots(shape, [H, C])
        return Placement.on_slots(shape, slots(rank)[rank - len(shape) :])

    def as_output(self, tensor: Tensor) -> Placement:
        """For TensorFlow's sake the axes are put in ONNX's order, as far as their sizes tell."""
        x = self.placement(tensor)
        held = self._at_import(x.dims, tensor)
        wanted, axes = self._at_import(Placement.of(x.shape, onnx_order).dims, tensor), x.axes
        turnable = held != wanted and sorted(held) == sorted(wanted)
        if self.reading.from_tensorflow and not self._knows_shape(tensor):
            return replace(x, runs=None)
        if not self.reading.from_tensorflow or not turnable or axes is None:
            return x
        # The sizes are matched over Barracuda's eight dimensions, and the match is used backwards.
        have, want = (1, 1, *held), (1, 1, *wanted)
        order = dict.fromkeys(slot for size in have for slot in range(8) if want[slot] == size)
        moved = [[None, None, *axes][slot] for slot in order]
        if moved[:2] != [None, None] or tensor.consumers:
            return replace(x, runs=None)
        return Placement.on_axes(x.shape, moved[2:])

    def own_op(self, node: Node) -> Placement | None:
        x, shape = self.placement(node.inputs[0]), shape_of(node.outputs[0])
        if node in self.reading.sides.dropped:
            return x.transposed(node.attrs["perm"]) if node.op == "Transpose" else x.reshaped(shape)
        if not self._takes_rank(node):
            raise Misread("is not converted correctly for tensors of this rank")
        for part in node.inputs if node.op == "Concat" else ():
            self._require_own_rank(part)
        if node.op == "Gemm" or (node.op == "MatMul" and self._is_dense(node)):
            return self.usual(node.outputs[0]) if node.attrs.get("transA") else self.dense(node)
        if node.op == "LogSoftmax" and not self.reading.newest:
            return x
        if node.op in ("LogSoftmax", "Softmax"):
            self.along(node, [node.attrs.get("axis", 1)] if len(x.shape) > 1 else [])
            return x
        if node.op == "TopK":
            return Placement.on_axes(shape, self.along(node, [node.attrs.get("axis", -1)]))
        return self._in_nhwc(node, x) if self._is_nhwc(node) else self._in_nchw(node, x)

    def _in_nchw(self, node: Node, x: Placement) -> Placement | None:
        if node.op not in CONVERTED_OPS:
            return None
        for tensor in node.inputs if node.op == "MatMul" else node.inputs[:1]:
            self.require(tensor, channels_last)
        shape, reading = shape_of(node.outputs[0]), self.reading
        if node.op == "OneHot" and not reading.newest and x.shape[1:] == (1,):
            return Placement.of(shape, onnx_order)  # a column of indices is taken for a vector
        if node.op in SQUEEZES:
            return Placement.of(self._squeezed(node, x.shape), channels_last).reshaped(shape)
        # Before 3.0 the worker drops an inner Flatten, and keeps the Transpose in front of it.
        dropped = reading.from_tensorflow or node.outputs[0] not in reading.graph.outputs
        if node.op == "Flatten" and not reading.newest and len(x.shape) > 1 and dropped:
            return Placement.on_slots(x.shape, [N, H, W, C]).reshaped(shape)
        return Placement.of(shape, channels_last)

    def _in_nhwc(self, node: Node, x: Placement) -> Placement | None:
        shape, newest = shape_of(node.outputs[0]), self.reading.newest
        in_order = Placement.of(shape, onnx_order)
        if node.op == "Reshape":
            return replace(in_order, runs=x.runs)
        if node.op == "Flatten" or (node.op in SQUEEZES and not newest):
            return x.reshaped(shape)
        if not self._converts_in_nhwc(node):
            raise Misread("lies in what is taken for an NHWC section, where it is not converted")
        pads = node.op == "Pad" and newest
        if pads or node.op in ("MatMul", "Squeeze", "Transpose", "Unsqueeze"):
            self.require(node.inputs[0], onnx_order)
            return in_order
        return None

    def _converts_in_nhwc(self, node: Node) -> bool:
        if node.op == "MatMul":
            return self.reading.newest and node.inputs[0].rank == node.inputs[1].rank
        if node.op == "Transpose":
            return self.reading.version >= "2.0" or node.outputs[0].rank == 4
        return node.op not in ("Expand", "Resize", "Tile", "Upsample")

    def _squeezed(self, node: Node, shape: tuple[int, ...]) -> list[int]:
        """Axes go one by one, with no allowance for those gone. Any negative one is the last."""
        axes, seen = node.operand(1, "axes") or [], list(shape)
        if node.op == "Unsqueeze" and axes != sorted(axes):
            raise Misread("has axes that Barracuda counts in another way")
        for axis in axes if self.reading.newest else axes[:1]:
            last = len(seen) - 1 if node.op == "Squeeze" else len(seen)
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
        is_high = max(x.rank or 0, result.rank or 0) > 4
        is_early = self.reading.version == "1.3"
        is_known = node.op in HIGH_RANK_OPS or (self.reading.newest and node.op in SOFTMAXES)
        if is_high and (not is_known or (is_early and node.op in SQUEEZES)):
            return False
        if node.op == "Expand":  # the worker plans its memory by the shape that the node spells
            spelt = node.operand(1, "shape") == list(shape_of(result))
            is_converted = self.reading.newest or (not is_early and result.rank != 3)
            return is_converted and x.rank == result.rank and spelt
        if node.op == "Reshape" and is_high and x.rank != result.rank:
            # A 0 copies the size in its own slot, which held another axis at the other rank.
            return 0 not in (node.operand(1, "shape") or [])[1:]
        if node.op == "Transpose" and (x.rank or 0) < 2:
            return False
        if node.op == "Tile":
            return self.reading.version >= "2.0" or x.rank == 4
        if node.op == "MatMul":
            return self._multiplies(shape_of(x), shape_of(node.inputs[1]))
        if node.op == "OneHot":
            return 1 <= (x.rank or 0) <= (3 if self.reading.newest else 2)
        if is_high and node.op in BROADCASTING_OPS:
            operands = [tensor for tensor in node.inputs if tensor.size != 1]
            repeats = any(tensor.shape != result.shape for tensor in operands)
            misplaced = is_early and (repeats or not self.reading.fixed.isdisjoint(operands))
            return not misplaced and all(tensor.rank == result.rank for tensor in operands)
        return True

    def _at_import(self, dims: tuple[int, ...], tensor: Tensor) -> tuple[int, ...]:
        """The importer takes a free batch to be 1."""
        declared = self.reading.declared[tensor.name].shape or (1,)
        grows = isinstance(declared[0], str) and dims[N] % self.reading.batch == 0
        return (dims[N] // self.reading.batch, *dims[1:]) if grows else dims

    def _knows_shape(self, output: Tensor) -> bool:
        declared = self.reading.declared[output.name].shape or ()
        batches = {t.shape[0] for t in self.reading.program.graph.inputs if t.shape}
        has_moved_batch = any(isinstance(dim, str) and dim in batches for dim in declared[1:])
        return output not in self.reading.uncertain and not has_moved_batch

    def _multiplies(self, x: tuple[int, ...], y: tuple[int, ...]) -> bool:
        if not {len(x), len(y)} <= {2, 3, 4}:
            return False
        if self.reading.version == "1.3":  # which joins a stack's products by Concats of its own
            return math.prod(x[:-2] + y[:-2]) == 1
        broadcasts = len({x[:-2], y[:-2]} - {()}) > 1
        return self.reading.newest or not broadcasts or len(x) == len(y) == 4

    def _require_own_rank(self, tensor: Tensor) -> None:
        """From 2.0 on, operands are lined up by the rank that they had before a dropped turn."""
        if self._source(tensor).rank != tensor.rank and self.reading.version >= "2.0":
            raise Misread(f'takes "{tensor.name}" to have a rank that it no longer has')

    def _source(self, tensor: Tensor) -> Tensor:
        """What a layer reads once the changes of layout are dropped."""
        node = tensor.producer
        return node.inputs[0] if node and node in self.reading.sides.dropped else tensor

    def _is_dense(self, node: Node) -> bool:
        return node.inputs[1] in self.reading.fixed and all(x.rank == 2 for x in node.inputs)

    def _is_nhwc(self, node: Node) -> bool:
        return node.outputs[0] in self.reading.sides.nhwc
