"""The toolkit with which steps build and replace nodes."""

from surgery.rewrite.builder import Builder, Operand, rewrite_nodes
from surgery.rewrite.node_rewrite import Declined, NodeRewrite, Results
from surgery.rewrite.ports import adapt_input, adapt_output

__all__ = [
    "Builder",
    "Declined",
    "NodeRewrite",
    "Operand",
    "Results",
    "adapt_input",
    "adapt_output",
    "rewrite_nodes",
]
