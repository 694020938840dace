"""Nodes that draw random numbers. They are never folded or merged.

Verification gives the original's and the result's draws the same numbers by node name. A step
that respells a random node therefore keeps its name, and one that copies it, as unrolling does,
names the copies with `copy_name`.
"""

from surgery.core.graph.nodes import Node
from surgery.core.graph.ops import DRAWS

COPY_MARK = "#copy"
DRAW_PREFIX = "draw of "


def is_random(node: Node) -> bool:
    if node.op == "Dropout":
        return node.operand(2, "training_mode", False) is not False
    return node.op in DRAWS


def holds_random(node: Node) -> bool:
    return is_random(node) or any(is_random(inner) for body in node.bodies for inner in body.walk())


def copy_name(node: Node, index: int) -> str:
    return f"{node.name}{COPY_MARK}{index}"


def draw_key(node: Node) -> str:
    """The key under which an oracle takes this node's numbers.

    They are standard normal for `NORMAL_DRAWS`, and uniform in [0, 1) for the others.
    """
    return DRAW_PREFIX + node.name.partition(COPY_MARK)[0]
