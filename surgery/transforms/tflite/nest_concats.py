"""Wide Concats as trees of narrow ones."""

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor
from surgery.rewrite import Builder, NodeRewrite


@transform("nest_concats")
class NestConcats(NodeRewrite):
    """Replace a Concat of many inputs by a tree of smaller ones.

    Options:
        nodes: The nodes to rewrite. By default, all that need it.
        most: The most inputs that a Concat may have.
    """

    most: int = 10

    ops = ("Concat",)

    def __post_init__(self) -> None:
        if self.most < 2:
            raise SurgeryError(f"no tree can join {self.most} at a time", "set most to 2 or more")

    def rewrite(self, node: Node, b: Builder) -> Tensor | None:
        parts, axis = list(node.inputs), node.attrs["axis"]
        if len(parts) <= self.most:
            return None
        while len(parts) > 1:
            starts = range(0, len(parts), self.most)
            parts = [b.concat(parts[start : start + self.most], axis) for start in starts]
        return parts[0]
