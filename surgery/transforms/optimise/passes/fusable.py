"""Whether onnxsim would find anything to fuse. Starting it costs more than most whole runs."""

from surgery.core.graph import Constant, Node
from surgery.core.program import Program

CONVOLUTIONS = ("Conv", "ConvTranspose")
RESHAPES = {"Flatten", "Reshape", "Squeeze", "Unsqueeze"}
# For each op, the ops in front of it that it can merge with.
MERGES_WITH = {
    "Ceil": {"Ceil"},
    "Conv": {"Pad"},
    "Floor": {"Floor"},
    "Gemm": {"Transpose"},
    "Relu": {"Relu"},
    "Reshape": RESHAPES,
    "Slice": {"Slice"},
    "Squeeze": {"Squeeze", "Unsqueeze"},
    "Transpose": {"Transpose"},
    "Where": {"Not"},
    "Unsqueeze": {"Squeeze"}
    | {f"Reduce{kind}" for kind in ("L1", "L2", "Max", "Mean", "Min", "Prod", "Sum")},
}
NEUTRAL_OPERAND = {"Add": 0, "And": 1, "Div": 1, "Mul": 1, "Or": 0, "Pow": 1, "Sub": 0}


def has_fusable_nodes(program: Program) -> bool:
    nodes = program.graph.nodes
    return any(can_absorb(node) or _merges(node) or _does_nothing(node) for node in nodes)


def can_absorb(node: Node) -> bool:
    """Whether the node's weights could take in the scaling that follows it."""
    if node.op not in CONVOLUTIONS or len(followers := node.outputs[0].consumers) != 1:
        return False
    constants = sum(isinstance(tensor, Constant) for tensor in followers[0].inputs)
    return followers[0].op in ("Add", "BatchNormalization", "Mul") and constants > 0


def _merges(node: Node) -> bool:
    makers = [tensor.producer for tensor in node.inputs if tensor.producer]
    if node.op == "Concat":
        return any(maker.op == "Concat" and maker.attrs == node.attrs for maker in makers)
    return any(maker.op in MERGES_WITH.get(node.op, ()) for maker in makers)


def _does_nothing(node: Node) -> bool:
    if node.op in ("Dropout", "Pad", "Split"):
        return node.inputs[0].shape == node.outputs[0].shape
    if node.op not in NEUTRAL_OPERAND:
        return False
    operands = node.inputs[1:] if node.op in ("Div", "Pow", "Sub") else node.inputs
    small = (t.value for t in operands if isinstance(t, Constant) and t.size == 1)
    return any(value.item() == NEUTRAL_OPERAND[node.op] for value in small)
