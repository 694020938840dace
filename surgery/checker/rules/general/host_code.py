"""What generated code cannot compute, where it has to hold the whole model."""

from collections.abc import Iterator

from surgery.checker import Finding, Target, rule
from surgery.checker.remedies import first_of, fold
from surgery.checker.removal import how_to_avoid, must_go, unroll
from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Node
from surgery.core.graph.ops import DRAWS
from surgery.core.program import Program
from surgery.emit.lowering import lower_model
from surgery.emit.lowering.rules import Refusal
from surgery.transforms.recurrent.analysis.layers import is_recurrent


@rule("no-host-code")
def no_host_code(program: Program, target: Target) -> Iterator[Finding]:
    """The model is to become code with no runtime, and a node has no form in that code.

    Most ops are decomposed as the code is written, and need no step. A loop that cannot stay a
    loop is unrolled.
    """
    has_fixed_sizes = all(tensor.static_shape is not None for tensor in program.graph.inputs)
    try:
        lower_model(program)
    except Refusal as refusal:
        if has_fixed_sizes or refusal.is_of_the_op:  # or else another rule fixes them first
            yield from _findings(refusal, program, target)
    except SurgeryError as error:
        yield Finding(None, error.message, help=error.help)


def _findings(refusal: Refusal, program: Program, target: Target) -> Iterator[Finding]:
    nodes = {node.name: node for half in program.halves for node in half.nodes()}
    for name in refusal.nodes:
        node = _origin(name, nodes)
        if node is None:
            yield Finding(None, refusal.message, fold())
        elif node.domain:
            yield must_go(node, "is not one of ONNX's own ops", program, target)
        elif node.op not in DRAWS:  # which random-draw reports
            loops = (n for n in program.graph.nodes if is_recurrent(n) and _is_near(n, node))
            fix = first_of(fold(), *(unroll(loop, program, target) for loop in loops))
            message = f"cannot become code: {refusal.reason}"
            yield Finding(node, message, fix, help=how_to_avoid(node, program))


def _origin(name: str, nodes: dict[str, Node]) -> Node | None:
    """The parts of a decomposed node are named after it."""
    while name and name not in nodes:
        name = name.rpartition("/")[0]
    return nodes.get(name)


def _is_near(loop: Node, node: Node) -> bool:
    """Whether the node is the loop, is in it, or handles a sequence that the loop does."""
    sequences = {tensor for tensor in (*node.inputs, *node.outputs) if tensor.other_type}
    is_inside = any(node in body.walk() for body in loop.bodies)
    return node is loop or is_inside or not sequences.isdisjoint((*loop.reads(), *loop.outputs))
