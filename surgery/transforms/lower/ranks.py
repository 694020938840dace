"""Tensors of a high rank, held with fewer axes."""

from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.core.graph.ops import ELEMENTWISE, RESHAPES
from surgery.rewrite import Builder, Declined, NodeRewrite, Results
from surgery.rewrite.blocks import variant
from surgery.rewrite.known import rank_of, sizes_of
from surgery.transforms.tflite.oversized import MERGED_RANK, MergeAxes


@transform("lower_rank")
class LowerRank(NodeRewrite):
    """Do as `merge_axes` does, to activations too, and join the reshapes that this leaves.

    So a stretch of a high rank between two reshapes goes altogether. The sizes have to be fixed.
    """

    ops = RESHAPES | ELEMENTWISE | set(MergeAxes.ops)

    def rewrite(self, node: Node, b: Builder) -> Results | None:
        if node.op in MergeAxes.ops:
            return MergeAxes().rewrite(node, b)
        x, *others = node.inputs
        if rank_of(x) <= MERGED_RANK or not (x.producer and x.producer.op in RESHAPES):
            return None
        sizes = sizes_of(node.outputs[0])
        if 0 in sizes:
            raise Declined("it works on an empty tensor", "run fold_constants first")
        while x.producer and x.producer.op in RESHAPES:
            x = x.producer.inputs[0]
        if node.op in RESHAPES:
            return b.reshape(x, sizes)
        if any(other.rank for other in others) or len(node.outputs) > 1:
            raise Declined("it has several operands or results")
        result: Tensor = variant(b, node, x, *others)[0]
        return b.reshape(result, sizes)
