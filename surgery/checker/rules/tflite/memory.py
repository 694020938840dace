"""What runs, but takes RAM that it need not."""

from collections.abc import Iterator

from surgery.checker import Finding, Target, rule
from surgery.checker.remedies import fold
from surgery.core.graph import Constant
from surgery.core.program import Program
from surgery.transforms.lower.matmul_to_gemm import MatmulToGemm


@rule("matmul-in-ram", severity="warning")
def matmul_in_ram(program: Program, target: Target) -> Iterator[Finding]:
    """MatMul copies its weights into the arena, where Gemm reads them from flash."""
    for node in program.nodes("MatMul"):
        weights = node.inputs[1]
        if isinstance(weights, Constant) and MatmulToGemm().can_rewrite(program, node):
            message = f"needs {weights.nbytes:,} bytes of RAM for a copy of its weights"
            yield Finding(node, message, MatmulToGemm((node.name,)))


@rule("weights-in-ram", severity="warning")
def weights_in_ram(program: Program, target: Target) -> Iterator[Finding]:
    """A node computes from constants alone, at every call and into RAM."""
    for node in program.graph.nodes:
        if node.inputs and all(isinstance(tensor, Constant) for tensor in node.reads()):
            yield Finding(node, "computes the same at every call", fold())
