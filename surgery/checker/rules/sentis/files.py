"""How the file is spelt."""

from collections.abc import Iterator

from onnx import AttributeProto, GraphProto, TensorProto

from surgery.checker import Finding, Fix, Target, rule, saved_model
from surgery.checker.remedies import resave
from surgery.core.graph import Constant
from surgery.core.graph.names import bare
from surgery.core.graph.weights import LARGE_BYTES, numpy_dtype
from surgery.core.program import Program
from surgery.transforms.interface.select_outputs import CopyEchoedInputs
from surgery.transforms.lower.element_types import STORED_AS, WidenConstants
from surgery.transforms.optimise.storage import EmbedWeights

ASSUMED_OPSET = 15
# The opset from which the importer looks for an op's settings in its inputs.
INPUTS_SINCE = {"Reshape": 5, "Upsample": 9, "Slice": 10, "TopK": 10, "Clip": 11, "Pad": 11}
INPUTS_SINCE |= {"Resize": 11, "ReduceSum": 13, "Squeeze": 13, "Unsqueeze": 13}


@rule("sentis-opset-domain")
def opset_domain(program: Program, target: Target) -> Iterator[Finding]:
    """The opset is listed under `ai.onnx`, so Sentis misses it and assumes opset 15."""
    if any(not entry.domain for entry in saved_model(program).opset_import):
        return
    for node in program.nodes(*INPUTS_SINCE, "RoiAlign"):
        older = program.opset < INPUTS_SINCE.get(node.op, 0) and (node.attrs or node.op == "Resize")
        if older or (node.op == "RoiAlign" and program.opset > ASSUMED_OPSET):
            message = f"is read as opset {ASSUMED_OPSET} spells it, and not as {program.opset} does"
            yield Finding(node, message, resave())


@rule(
    "sentis-constant-form",
    errors=["Couldn't find attribute value of type Tensor", "Missing inputs to node"],
)
def constant_form(
    program: Program, target: Target, *, plain_numbers: bool = True
) -> Iterator[Finding]:
    """A constant is sparse or, before 2.3, is a Constant node with `value_ints` or the like."""
    graph = saved_model(program).graph
    for sparse in graph.sparse_initializer:
        yield Finding(sparse.values.name, "is a sparse initializer", resave())
    for node in (node for node in graph.node if node.op_type == "Constant"):
        form = node.attribute[0].name
        if form != "value" and not (plain_numbers and form.startswith(("value_f", "value_i"))):
            error = "" if plain_numbers else "Couldn't find attribute value of type Tensor"
            message = f"is a Constant node that holds `{form}`, and not a tensor"
            yield Finding(node.output[0], message, resave(), importer_error=error)


@rule("sentis-typed-field", errors=["Could not read tensor data for constant tensor"])
def typed_field(
    program: Program, target: Target, *, readable: frozenset[str] = frozenset()
) -> Iterator[Finding]:
    """A constant is stored as a list of numbers, which Sentis reads for a few types only.

    Before 2.3 float16 imports without a word, with wrong values. `onnx.helper.make_tensor` writes
    such lists. Raw bytes work in every version.
    """
    for name, tensor in _stored_tensors(saved_model(program).graph):
        dtype = numpy_dtype(tensor.data_type).name
        listed = tensor.int32_data or tensor.double_data or tensor.uint64_data
        if listed and dtype not in readable:
            yield Finding(name, f"stores its {dtype} values as a list, not as bytes", resave())


@rule("sentis-constant-type", errors=[r"Tensor data type \w+ is not supported"])
def constant_type(
    program: Program, target: Target, *, listed_too: bool = True
) -> Iterator[Finding]:
    """A constant is of a type, such as int16 or uint32, that Sentis cannot load."""
    for name, tensor in _stored_tensors(saved_model(program).graph):
        dtype = numpy_dtype(tensor.data_type).name
        if dtype in STORED_AS and (listed_too or not tensor.int32_data):
            error = f"Tensor data type {dtype.capitalize()} is not supported."
            yield Finding(name, f"is stored as {dtype}", WidenConstants(), importer_error=error)


@rule("sentis-external-data", errors=["External Weights file not found"])
def external_data(program: Program, target: Target) -> Iterator[Finding]:
    """Sentis reads a weights file from start to end, and ignores where each tensor says it is.

    Tensors that are out of order, or have gaps between them, import silently with wrong values.
    """
    initializers = {tensor.name for tensor in saved_model(program).graph.initializer}
    reached: dict[object, int] = {}
    for name, stored in program.saved_outside:
        read_at = reached.get(stored.path, 0) if name in initializers else 0
        if stored.offset != read_at:
            message = f"is at byte {stored.offset} of its file, and is read from byte {read_at}"
            yield Finding(name, message, EmbedWeights())
        if name in initializers:
            reached[stored.path] = read_at + stored.nbytes
    if program.external_data and not program.saved_outside:  # it has yet to be written
        for tensor in program.graph.all_tensors():
            if isinstance(tensor, Constant) and tensor.saved_node and tensor.nbytes >= LARGE_BYTES:
                yield Finding(tensor, "is a Constant node whose data is in another file", resave())


@rule("sentis-echoed-input", errors=["unexpected broken links"])
def echoed_input(program: Program, target: Target) -> Iterator[Finding]:
    """An input is listed as an output too, with no node between."""
    for tensor in program.graph.outputs:
        if tensor in program.graph.inputs:
            effect = f"the output {tensor.name} is called {tensor.name}_out"
            fix = Fix(CopyEchoedInputs(), safety="interface", effect=effect)
            error = "unexpected broken links"
            yield Finding(tensor, "is both an input and an output", fix, importer_error=error)


@rule("sentis-name-suffix", severity="note")
def name_suffix(program: Program, target: Target) -> Iterator[Finding]:
    """Before 2.4, a `:0` at the end of an input's or output's name is cut off."""
    for tensor in (*program.graph.inputs, *program.graph.outputs):
        if tensor.name.endswith(":0"):
            yield Finding(tensor, f'is called "{bare(tensor.name)}" in Unity')


def _stored_tensors(graph: GraphProto) -> Iterator[tuple[str, TensorProto]]:
    """Initializers, and the values of Constant and ConstantOfShape nodes."""
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        tensors = (a.t for a in node.attribute if a.type == AttributeProto.TENSOR)
        yield from ((node.output[0], tensor) for tensor in tensors)
