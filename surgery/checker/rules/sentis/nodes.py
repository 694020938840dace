"""Ops that Sentis knows, in forms that it does not."""

import math
from collections.abc import Iterator, Mapping

from surgery.checker import Finding, Fix, Target, rule
from surgery.checker.removal import how_to_avoid, must_go, remove_node, rewrite, unroll
from surgery.checker.rules.sentis.numbers import NULL_REFERENCE
from surgery.core.graph import Node, is_float
from surgery.core.graph.ops import SOFTMAXES
from surgery.core.graph.protos import find_schema, read_attribute
from surgery.core.graph.randomness import is_random
from surgery.core.program import Program
from surgery.rewrite.known import is_used
from surgery.transforms.lower.flatten_softmax import SINGLE_AXIS_SINCE, FlattenSoftmax
from surgery.transforms.recurrent.unrolling.activations import PARAMETERS, read_activations
from surgery.transforms.sentis.respell import Respell

LAST_OLD_HAMMING = 27  # the last opset in which HammingWindow has Sentis's coefficients
DFT_AXIS_INPUT_SINCE = 20


@rule("sentis-old-softmax")
def old_softmax(program: Program, target: Target) -> Iterator[Finding]:
    """Before opset 13, Softmax spans every axis from `axis` on, and Sentis gives it just one.

    LogSoftmax and Hardmax are alike. The model imports without a word, and gives wrong values.
    """
    if program.opset >= SINGLE_AXIS_SINCE:
        return
    for node in program.nodes(*SOFTMAXES):
        shape, axis = node.inputs[0].shape, node.attrs.get("axis", 1)
        if shape is None:
            continue
        spanned = {a for a in range(len(shape))[axis:] if shape[a] != 1}
        if spanned - {node.attrs.get("axis", -1) % max(len(shape), 1)}:
            message = f"should span every axis from {axis} on, and Sentis runs it along one"
            yield Finding(node, message, rewrite(FlattenSoftmax, node, program, target))


@rule("sentis-lstm-outputs", errors=["NullReferenceException"])
def lstm_outputs(program: Program, target: Target) -> Iterator[Finding]:
    """Before 2.3, an LSTM has to name both of its state outputs, read or not."""
    for node in program.nodes("LSTM"):
        if len(node.outputs) < 3 or not all(state.name for state in node.outputs[1:]):
            # onnxruntime has no batch-first LSTM, so only its unrolled form can be verified.
            batch_first = node.attrs.get("layout")
            fix = unroll(node, program, target) if batch_first else Fix(Respell((node.name,)))
            yield Finding(node, "leaves out an output", fix, importer_error=NULL_REFERENCE)


@rule("sentis-lstm-activations")
def lstm_activations(
    program: Program, target: Target, *, by_position: bool = False
) -> Iterator[Finding]:
    """An LSTM's `activation_alpha` and `activation_beta` are ignored in 2.4, and misread before.

    ONNX hands them only to the activations that take one, and Sentis to each in turn.
    """
    for node in program.nodes("LSTM"):
        if "activations" in node.attrs and _misreads_parameters(node, by_position):
            fix, help = unroll(node, program, target), how_to_avoid(node, program)
            yield Finding(node, "has activations with parameters", fix, help=help)


def _misreads_parameters(lstm: Node, by_position: bool) -> bool:
    directions = range(len(lstm.attrs["activations"]) // 3)
    activations = (each for direction in directions for each in read_activations(lstm, direction))
    for position, activation in enumerate(activations):
        for key, wanted in activation.parameters.items():
            listed = lstm.attrs.get(f"activation_{key}", []) if by_position else []
            read = listed[position] if position < len(listed) else PARAMETERS[activation.op][key]
            if not math.isclose(read, wanted, rel_tol=1e-6):
                return True
    return False


@rule(
    "sentis-layer-norm",
    errors=["Object reference not set", r"RankError: incorrect rank, expecting \d, got 1"],
)
def layer_norm(program: Program, target: Target) -> Iterator[Finding]:
    """LayerNormalization needs a bias, and works over the last axis alone."""
    for node in program.nodes("LayerNormalization"):
        rank, axis = node.inputs[0].rank, node.attrs.get("axis", -1)
        several = axis != -1 and (rank is None or axis != rank - 1)
        if several or any((tensor.rank or 1) != 1 for tensor in node.inputs[1:]):
            fix = remove_node(node, program, target)
            error = "RankError: incorrect rank"
            yield Finding(node, "spans more than the last axis", fix, importer_error=error)
        elif not node.input(2):
            fix = rewrite(Respell, node, program, target)
            yield Finding(node, "has no bias", fix, importer_error=NULL_REFERENCE)


@rule("sentis-missing-output", errors=["The given key .* was not present in the dictionary"])
def missing_output(program: Program, target: Target) -> Iterator[Finding]:
    """A node's second output, such as a Dropout's mask or a MaxPool's indices, does not exist."""
    for node in program.nodes("BatchNormalization", "Dropout", "LayerNormalization", "MaxPool"):
        for index in range(1, len(node.outputs)):
            if is_used(node, index, program):
                name = node.outputs[index].name
                message = f'never gives its output "{name}"'
                fix = remove_node(node, program, target)
                error = f"The given key '{name}' was not present in the dictionary."
                help = f'export the model without "{name}", or leave it out with --keep NAME'
                yield Finding(node, message, fix, importer_error=error, help=help)


@rule("sentis-ignored-attribute", errors=["is not supported for Scatter"])
def ignored_attribute(
    program: Program, target: Target, *, understood: Mapping[str, tuple[str, ...]]
) -> Iterator[Finding]:
    """An attribute has a value that Sentis ignores, such as a scatter's `mean` reduction."""
    for key, values in understood.items():
        op, _, name = key.partition(".")
        for node in program.nodes(op):
            value = node.attrs.get(name, _default(op, name, program.opset))
            if value is not None and str(value) not in values:
                yield must_go(node, f"has {name}={value}, which is ignored", program, target)


def _default(op: str, attribute: str, opset: int) -> object:
    schema = find_schema(op, "", opset)
    formal = schema.attributes.get(attribute) if schema else None
    return read_attribute(formal.default_value) if formal and formal.default_value.type else None


@rule("sentis-single-operand", errors=["required Input 1 was not found"])
def single_operand(program: Program, target: Target, *, ops: tuple[str, ...]) -> Iterator[Finding]:
    """A Sum of one tensor is doubled in 2.4. Before, it fails to import, and so does a Mean."""
    for node in program.nodes(*ops):
        if len(node.inputs) == 1:
            yield Finding(node, "has just one input", remove_node(node, program, target))


@rule("sentis-one-hot", errors=["Object reference not set"])
def one_hot(program: Program, target: Target) -> Iterator[Finding]:
    """OneHot needs integers for its indices and its depth."""
    for node in program.nodes("OneHot"):
        if any(is_float(tensor.dtype) for tensor in node.inputs[:2]):
            yield Finding(node, "has floats for its indices or depth", Respell((node.name,)))


@rule("sentis-smallest-k")
def smallest_k(program: Program, target: Target) -> Iterator[Finding]:
    """On the CPU, a TopK that looks for the smallest values lets larger ones in."""
    for node in program.nodes("TopK"):
        if not node.attrs.get("largest", 1) and node.inputs[0].shape != node.outputs[0].shape:
            yield Finding(node, "looks for the smallest values", Respell((node.name,)))


@rule("sentis-negative-index")
def negative_index(program: Program, target: Target) -> Iterator[Finding]:
    """Before 2.3, ScatterND does not count a negative index from the end."""
    for node in program.nodes("ScatterND"):
        indices = node.inputs[1].value
        if indices is not None and (indices < 0).any():
            yield Finding(node, "has negative indices", rewrite(Respell, node, program, target))


@rule(
    "sentis-unhandled-form", errors=["Gemm.ShapeError", "IndexOutOfRangeException", "Layer.Signal"]
)
def unhandled_form(
    program: Program, target: Target, *, empty_reductions: bool = True
) -> Iterator[Finding]:
    """A node uses a rare part of its op that Sentis lacks, such as a Gemm of rank 3."""
    for node in program.graph.nodes:
        form = _rare_form(node, program.opset)
        if node.op.startswith("Reduce") and not empty_reductions and _fills_from_nothing(node):
            form = "reduces an empty tensor"
        if form and target.accepts(node.op):
            yield must_go(node, form, program, target)


def _fills_from_nothing(node: Node) -> bool:
    return node.inputs[0].size == 0 and node.outputs[0].size != 0


def _rare_form(node: Node, opset: int) -> str:
    attrs = node.attrs
    match node.op:
        case "Gemm" if any(tensor.rank not in (2, None) for tensor in node.inputs[:2]):
            return "has an operand that is not a matrix"
        case "Dropout" if is_random(node) and node.operand(1, "ratio", 0.5):
            return "is in training mode"
        case "Pad" if attrs.get("mode") == "wrap" and min(node.operand(1, "pads") or [0]) < 0:
            return "crops as well as wraps"
        case "BitwiseNot" if node.inputs[0].dtype and node.inputs[0].dtype.kind == "u":
            return "inverts unsigned integers, and is given 32 signed bits"
        case "DFT" if opset < DFT_AXIS_INPUT_SINCE:
            return "has its axis as an attribute"
        case "DFT" if attrs.get("inverse") and attrs.get("onesided"):
            return "is a one-sided inverse"
        case "STFT" if not node.input(2):
            return "has no window"
        case "HammingWindow" if "alpha" in attrs or opset > LAST_OLD_HAMMING:
            return "has other coefficients than Sentis's"
    return ""
