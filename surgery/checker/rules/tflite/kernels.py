"""Limits of the interpreters' kernels, and the RAM that they take needlessly."""

from collections.abc import Iterator

from surgery.checker import Finding, Fix, Target, rule
from surgery.checker.remedies import MERGE_AXES, first_of, fold
from surgery.checker.removal import avoid, move_to_host
from surgery.core.graph import Constant, Node, is_float
from surgery.core.graph.ops import COMPARISONS, QUANTISERS
from surgery.core.program import Program
from surgery.transforms.lower.matmul_to_gemm import MatmulToGemm
from surgery.transforms.lower.set_opset import SetOpset
from surgery.transforms.tflite.gathers import GATHER_ND_SINCE, PlainGathers
from surgery.transforms.tflite.oversized import MergeAxes, NestConcats

BROADCAST_AT_RANK_4 = COMPARISONS | {"And", "Max", "Min", "Or", "Pow", "Xor"}
NO_SELECT = "Didn't find op for builtin opcode 'SELECT'"


@rule("concat-limit", errors=[r"kMaxInputNum"])
def concat_limit(program: Program, target: Target, *, most: int = 10) -> Iterator[Finding]:
    """A Concat has more inputs than the kernel has room for."""
    for node in program.nodes("Concat"):
        if len(node.inputs) > most:
            message = f"joins {len(node.inputs)} tensors, and the limit is {most}"
            yield Finding(node, message, NestConcats((node.name,), most))


@rule("kernel-rank", errors=[r"only supports 1D-\dD input"])
def kernel_rank(program: Program, target: Target) -> Iterator[Finding]:
    """A node works on more dimensions than its kernel does.

    Most kernels take 5. Strided slices, and comparisons that broadcast, take 4.
    """
    for node in program.graph.nodes:
        rank = max((tensor.rank or 0 for tensor in (*node.inputs, *node.outputs)), default=0)
        limit = _most_axes(node)
        if rank > limit and node.op in (*MergeAxes.ops, "Expand", "Pad", "Split"):
            mergeable = node.op in MergeAxes.ops
            fix = MergeAxes((node.name,)) if mergeable else avoid(node, program, target)
            message = f"works at rank {rank}, and its kernel's limit is {limit}"
            yield Finding(node, message, fix, help=MERGE_AXES)


def _most_axes(node: Node) -> int:
    strided = node.op == "Slice" and set(node.operand(4, "steps") or ()) - {1}
    broadcasts = node.op in BROADCAST_AT_RANK_4 and len({t.shape for t in node.inputs}) > 1
    return 4 if strided or broadcasts else 5


@rule("where-as-select", errors=[r"builtin opcode 'SELECT'"])
def where_as_select(
    program: Program, target: Target, *, has_select: bool = True
) -> Iterator[Finding]:
    """Some Wheres become SELECT, which cannot broadcast and which TFLite Micro lacks."""
    for node in program.nodes("Where"):
        condition, x, y = (tensor.shape or (1,) for tensor in node.inputs)
        selects = condition in (x, x[:1])
        if not has_select and (selects or not is_float(node.inputs[1].dtype)):
            fix = avoid(node, program, target)
            yield Finding(node, "has no kernel in this form", fix, importer_error=NO_SELECT)
        elif selects and not condition == x == y:
            yield Finding(node, "would not broadcast", avoid(node, program, target))


@rule("wrapped-index")
def wrapped_index(program: Program, target: Target) -> Iterator[Finding]:
    """A Gather's indices may be negative, and onnx2tf wraps them with an op that is missing."""
    for node in program.nodes("Gather"):
        indices, plain = node.inputs[1].value, PlainGathers((node.name,))
        if indices is None:
            newer = [SetOpset(13)] if program.opset < GATHER_ND_SINCE else []
            fix = first_of(Fix(*newer, plain), move_to_host(node, program, target))
            yield Finding(node, "has computed indices", fix, importer_error=NO_SELECT)
        elif indices.min(initial=0) < 0:
            yield Finding(node, "has negative indices", plain, importer_error=NO_SELECT)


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
        if node.op in QUANTISERS:  # the .tflite holds the integers themselves
            continue
        if node.inputs and all(isinstance(tensor, Constant) for tensor in node.reads()):
            yield Finding(node, "computes the same at every call", fold())
