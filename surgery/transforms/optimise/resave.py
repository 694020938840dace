"""A file spelt the way that every importer reads."""

from surgery.core.contract.steps import transform
from surgery.core.graph import Constant
from surgery.core.program import Program


@transform("resave")
class Resave:
    """Write the same graph in the plainest form.

    Constants become dense initializers that hold raw bytes, nodes are sorted, and those that no
    output needs go. A tail, which no importer reads, keeps its constants as they are.
    """

    def apply(self, program: Program) -> None:
        for tensor in program.graph.all_tensors():
            if isinstance(tensor, Constant):
                tensor.saved_node = None
