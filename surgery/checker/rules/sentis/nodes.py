"""Ops that Sentis knows, in forms that it does not."""

import math
from collections.abc import Iterator, Mapping

from surgery.checker import Finding, Fix, Target, rule
from surgery.checker.remedies import first_of
from surgery.checker.removal import how_to_avoid, remove_node, rewrite, unroll
from surgery.checker.rules.sentis.formulas import spans_last_axis
from surgery.checker.rules.sentis.neighbours import is_fixed
from surgery.checker.rules.sentis.numbers import NULL_REFERENCE
from surgery.core.graph import Node, is_float
from surgery.core.graph.ops import SOFTMAXES
from surgery.core.graph.protos import find_schema, read_attribute
from surgery.core.program import Program
from surgery.rewrite.known import is_used
from surgery.transforms.lower.flatten_softmax import SINGLE_AXIS_SINCE, FlattenSoftmax
from surgery.transforms.recurrent.unrolling.activations import PARAMETERS, read_activations
from surgery.transforms.sentis.respell import Respell
from surgery.transforms.sentis.spellings.indices import has_inner_axis, may_count_back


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

    ONNX hands them only to the activations that take one, and Sentis to each in turn. Its Softsign
    lacks the numerator, too.
    """
    for node in program.nodes("LSTM"):
        names = [name.lower() for name in node.attrs.get("activations", ())]
        if "softsign" in names or (names and _misreads_parameters(node, by_position)):
            fix, help = unroll(node, program, target), how_to_avoid(node, program)
            yield Finding(node, "has activations that Sentis computes wrongly", fix, help=help)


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
    """LayerNormalization needs a full scale and bias, and works over the last axis alone."""
    for node in program.nodes("LayerNormalization"):
        rank, axis = node.inputs[0].rank, node.attrs.get("axis", -1)
        several = axis != -1 and (rank is None or axis != rank - 1)
        vectors = (tensor for tensor in node.inputs[1:] if tensor.name)
        if several or not all(spans_last_axis(vector, node.inputs[0]) for vector in vectors):
            fix = remove_node(node, program, target)
            error = "RankError: incorrect rank"
            message = "spans more than the last axis" if several else "broadcasts its scale or bias"
            yield Finding(node, message, fix, importer_error=error)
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
                respelt = Fix(Respell((node.name,))) if op == "RoiAlign" else None
                fix = first_of(respelt, remove_node(node, program, target))
                message = f"has {name}={value}, which is ignored"
                yield Finding(node, message, fix, help=how_to_avoid(node, program))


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
def one_hot(program: Program, target: Target, *, any_axis: bool = True) -> Iterator[Finding]:
    """OneHot needs integers for its indices and its depth. In 2.1 it needs the last axis too."""
    for node in program.nodes("OneHot"):
        if any(is_float(tensor.dtype) for tensor in node.inputs[:2]):
            yield Finding(node, "has floats for its indices or depth", Respell((node.name,)))
        elif not any_axis and has_inner_axis(node):
            yield Finding(node, "puts its new axis before others", Respell((node.name,)))


@rule("sentis-smallest-k")
def smallest_k(program: Program, target: Target) -> Iterator[Finding]:
    """On the CPU, a TopK that looks for the smallest values lets larger ones in."""
    for node in program.nodes("TopK"):
        if not node.attrs.get("largest", 1) and node.inputs[0].shape != node.outputs[0].shape:
            yield Finding(node, "looks for the smallest values", Respell((node.name,)))


@rule("sentis-negative-index")
def negative_index(program: Program, target: Target) -> Iterator[Finding]:
    """Before 2.3, ScatterND does not count a negative index from the end.

    It is a warning where the indices are computed.
    """
    for node in program.nodes("ScatterND"):
        indices = node.inputs[1]
        if may_count_back(indices, program):
            fix = rewrite(Respell, node, program, target)
            if is_fixed(indices):
                yield Finding(node, "has negative indices", fix)
            else:
                yield Finding(node, "is right only for indices from 0 up", fix, severity="warning")
