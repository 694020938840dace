"""Constants: how they are stored, and what the importer computes from them and from shapes."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from onnx import TensorProto

from surgery.checker import Finding, Fix, Phase, saved_model
from surgery.checker.remedies import fold, resave
from surgery.checker.rules.barracuda.declaring import barracuda_rule
from surgery.checker.rules.barracuda.model.reading import Reading, shape_of
from surgery.checker.rules.barracuda.model.tracking import NEVER_BAKED, shape_as_parsed
from surgery.core.graph import Array, Node, Tensor, downstream
from surgery.core.graph.names import bare
from surgery.core.graph.ops import CONVOLUTIONS, ELEMENTWISE, PRODUCTS
from surgery.core.graph.protos import tensor_protos
from surgery.core.shapes import values
from surgery.transforms.barracuda.buffers import SKIPPED_OPS
from surgery.transforms.barracuda.layout.batch import SHAPED_OPS
from surgery.transforms.barracuda.operands import BROADCASTING_OPS
from surgery.transforms.interface.rename import Rename
from surgery.transforms.optimise.storage import EmbedWeights

SIZE_ARITHMETIC = ("Concat", "Gather", "Slice", "Squeeze", "Unsqueeze")
WEIGHTED_OPS = CONVOLUTIONS | PRODUCTS


@barracuda_rule(
    "barracuda-repeated-constant", errors=[r"An item with the same key has already been added"]
)
def repeated_constant(reading: Reading) -> Iterator[Finding]:
    """A node whose inputs are all constant names one of them twice.

    Barracuda 1.0 computes such a node as it imports, and keys its inputs by name. What Shape gives
    counts as a constant.
    """
    for node in reading.folded_nodes():
        for tensor, count in Counter(node.inputs).items():
            if count > 1 and tensor.name and node.op not in NEVER_BAKED:
                error = f"An item with the same key has already been added. Key: {tensor.name}"
                yield Finding(node, f'reads "{tensor.name}" twice', fold(), importer_error=error)


@barracuda_rule("barracuda-constant-arithmetic")
def constant_arithmetic(reading: Reading) -> Iterator[Finding]:
    """The importer computes a node whose inputs are all constant, and loses track of its axes."""
    for node in reading.folded_nodes():
        if node.op == "Shape":
            if node.attrs:
                yield Finding(node, "sets start or end, which Barracuda ignores", fold())
            elif node.inputs[0] in reading.parsed and not reading.legacy:
                yield Finding(node, "reads a constant, and then gives nothing", fold())
            elif node.inputs[0] in reading.uncertain:
                yield Finding(node, "gives sizes that the importer may have got wrong", fold())
        elif _is_misfolded(node, reading):
            yield Finding(node, "is computed at import, with its axes mixed up", fold())


@barracuda_rule("barracuda-free-size-read")
def free_size_read(reading: Reading) -> Iterator[Finding]:
    """A node works with what Shape gives, and the importer has put a guess in its place.

    From 1.3 on a free batch becomes 1. On 1.0 every size but the tracked width becomes -1, which
    only a Reshape can make sense of, and only once.
    """
    guesses = _legacy_guesses(reading) if reading.legacy else {}
    from_free_sizes = _made_from_free_sizes(reading)
    sizes = [node for node in reading.folded_nodes() if node.op == "Shape"]
    behind_sizes = downstream(reading.graph, sizes).union(sizes)
    for output in reading.graph.outputs:
        if output in reading.fixed and output.producer in behind_sizes:
            yield Finding(output, "is made from sizes, which the importer guesses or pads", fold())
    for node in reading.nodes():
        for tensor in (t for t in node.inputs if t in reading.fixed and t.producer):
            declared = reading.declared[tensor.name]
            if tensor in guesses:
                wrong = not _is_good_guess(guesses[tensor], tensor, node)
            else:
                wrong = declared.static_shape is None or tensor in from_free_sizes
            if wrong:
                message = f'reads "{tensor.name}", which the importer makes from guessed sizes'
                yield Finding(node, message, fold())


@barracuda_rule("barracuda-early-rank")
def early_rank(reading: Reading) -> Iterator[Finding]:
    """2.0 gives a node the rank of its first operand, if another waits for a computed shape.

    It keeps that rank once the shape is known, and the nodes behind it count their axes by it.
    """
    shaped = [n for n in reading.nodes("Expand", "Reshape") if n.inputs[-1] not in reading.parsed]
    waiting = downstream(reading.graph, shaped).union(shaped)
    for node in reading.nodes(*BROADCASTING_OPS):
        first, result = node.inputs[0], node.outputs[0]
        is_early = node in waiting and first.producer not in waiting
        if is_early and first.rank != result.rank and result.consumers:
            yield Finding(node, f'is taken to have the rank of "{first.name}"', fold())


@barracuda_rule(
    "barracuda-stored-form",
    errors=[
        r"Could not read tensor data for constant tensor",
        r"Couldn't find attribute value of type Tensor",
    ],
)
def stored_form(reading: Reading) -> Iterator[Finding]:
    """The file stores something in a valid way that the importer does not read.

    It needs the weights inside the file, float16 and float64 values as raw bytes, and a Constant
    node's value as a tensor. Before 2.0 it needs the nodes in order.
    """
    graph = saved_model(reading.program).graph
    if reading.program.external_data:
        embed = Fix(EmbedWeights(), phase=Phase.FOLD)
        error = "Could not read tensor data for constant tensor."
        yield Finding(None, "the weights are in a separate file", embed, importer_error=error)
    for tensor in tensor_protos(graph):
        typed = tensor.double_data or tensor.uint64_data
        if typed or (tensor.data_type == TensorProto.FLOAT16 and tensor.int32_data):
            message = "is stored as a list of numbers, and not as raw bytes"
            yield Finding(tensor.name, message, resave())
    later = {name for node in graph.node for name in node.output if name}
    for node in graph.node:
        if node.op_type == "Constant" and all(a.name != "value" for a in node.attribute):
            yield Finding(node.output[0], "is a Constant with no `value` tensor", resave())
        if reading.version < "2.0" and not later.isdisjoint(node.input):
            yield Finding(node.output[0], "is computed before its inputs are", resave())
        later.difference_update(node.output)


@barracuda_rule("barracuda-reserved-input")
def reserved_input(reading: Reading) -> Iterator[Finding]:
    """Before 2.0, the importer replaces an input called `sequence_length` by the constant 1."""
    for tensor in reading.graph.inputs:
        if bare(tensor.name) == "sequence_length" and tensor.consumers:
            rename = Rename({tensor.name: "sequence_steps"})
            fix = Fix(rename, safety="interface", effect=f"{tensor.name} is called sequence_steps")
            help = f"if one step a call is what you want, add --pin {tensor.name}=1"
            yield Finding(tensor, "is replaced by the constant 1", fix, help=help)


def _made_from_free_sizes(reading: Reading) -> set[Tensor]:
    made: set[Tensor] = set()
    for node in reading.folded_nodes():
        for tensor in (t for t in node.outputs if t.name):
            if tensor.value is None:  # inference computes few ops, so the operands must tell
                is_free = not made.isdisjoint(node.inputs)
            else:
                is_free = reading.declared[tensor.name].value is None
            if is_free:
                made.add(tensor)
    return made


def _is_misfolded(node: Node, reading: Reading) -> bool:
    operands, result = [tensor for tensor in node.inputs if tensor.name], node.outputs[0]
    if not _is_seen_to_fold(node, reading):
        return True
    if not reading.legacy:
        if node.op == "Concat" and _is_scalars_as_data(node, reading):
            return True
        # A computed constant of one element has lost its rank, and an output is not folded.
        is_output = result in reading.graph.outputs and result not in reading.parsed
        return is_output and node.op in NEVER_BAKED
    is_weights = any(n.op in WEIGHTED_OPS and result is n.inputs[1] for n in result.consumers)
    if is_weights and shape_as_parsed(result) != shape_of(result):
        return True
    if node.op in NEVER_BAKED:
        reshaped = shape_as_parsed(operands[0]) != shape_of(operands[0])
        return node.op != "Reshape" and reshaped and operands[0].size != 1
    others = operands if node.op == "Concat" else operands[1:]
    return any(len(shape_as_parsed(t)) > 1 and t.size != 1 and t.rank != 4 for t in others)


def _is_seen_to_fold(node: Node, reading: Reading) -> bool:
    """Whether it is one of the few forms that the importers are known to compute rightly."""
    tensors = [tensor for tensor in (*node.inputs, *node.outputs) if tensor.name]
    rank = node.outputs[0].rank or 0
    if not all(tensor.size for tensor in tensors):  # an empty one is lost, or taken for the whole
        return False
    if node.op in SKIPPED_OPS and reading.version == "2.0":
        return _survives_miscounted_rank(node.outputs[0])
    if node.op in ELEMENTWISE:
        return rank <= 4 and all(tensor.rank == rank or tensor.size == 1 for tensor in tensors)
    if node.op == "ConstantOfShape":
        is_like = reading.version == "2.0" and node.inputs[0] not in reading.parsed
        return (reading.newest or is_like) and 1 <= rank <= 4
    if node.op == "Expand":
        return reading.version >= "2.0" and node.inputs[0].rank == rank and rank <= 4
    if not reading.legacy and _needs_lost_rank(node, reading):
        return False
    if node.op == "Reshape" and 0 in (node.operand(1, "shape") or ()):
        return False
    if node.op == "Transpose" and reading.legacy and "perm" not in node.attrs:
        return False
    if node.op == "Gather" and reading.legacy and node.attrs.get("axis", 0) < 0:
        return False
    if node.op == "Slice" and any(step != 1 for step in node.operand(4, "steps") or ()):
        return False
    if node.op == "Gather" and node.inputs[1].size != 1 and node.outputs[0] in reading.parsed:
        return False
    if node.op in ("Concat", "Slice") and not reading.legacy:
        miscounts = reading.version == "1.3" and rank > 1 and node.attrs.get("axis", 0) < 0
        return rank <= 4 and not miscounts
    if node.op in ("Concat", "Reshape", "Transpose") and reading.legacy:
        return rank <= 4
    if node.op in ("Reshape", "Transpose") and node.outputs[0] in reading.parsed:
        return rank <= 4
    if node.op in ("Squeeze", "Unsqueeze") and node.outputs[0] in reading.parsed:
        axes = node.operand(1, "axes") or []
        is_padded = node.op == "Squeeze" and node.outputs[0].size != 1  # with 1s, to four axes
        return rank <= 4 and len(axes) == 1 and axes[0] >= 0 and not is_padded
    is_on_vectors = all((tensor.rank or 0) <= 1 for tensor in tensors)
    return is_on_vectors and node.op in SIZE_ARITHMETIC


def _survives_miscounted_rank(result: Tensor) -> bool:
    """2.0 gives the copy of a constant as many axes as it has sizes above 1."""
    shape = shape_of(result)
    if result.consumers:
        return len(shape) < 2 or 1 not in shape
    return len(shape) < 4 or (len(shape) == 4 and shape.count(1) != 1)


def _needs_lost_rank(node: Node, reading: Reading) -> bool:
    """Whether it works along an axis of a constant [1], which 1.3 and later take for a scalar."""
    counts_from_end = node.op == "Concat" and node.attrs["axis"] < 0
    needs_axis = counts_from_end or node.op in ("Gather", "Slice", "Squeeze")
    is_layer = node.outputs[0] not in reading.parsed
    return needs_axis and is_layer and _is_taken_for_scalar(node.inputs[0], reading)


def _is_scalars_as_data(concat: Node, reading: Reading) -> bool:
    """A list of constants [1] is taken for a scalar too. That harms no shape that is made of it."""
    result = concat.outputs[0]
    is_shape = all(n.op in SHAPED_OPS and result is not n.inputs[0] for n in result.consumers)
    return not is_shape and all(_is_taken_for_scalar(x, reading) for x in concat.inputs)


def _is_taken_for_scalar(tensor: Tensor, reading: Reading) -> bool:
    node = tensor.producer
    if shape_of(tensor) not in ((), (1,)) or node is None or tensor in reading.parsed:
        return shape_of(tensor) in ((), (1,))
    operands = (_is_taken_for_scalar(x, reading) for x in node.inputs if x.name)
    return not tensor.rank or (node.op in ELEMENTWISE | {"Concat"} and all(operands))


def _legacy_guesses(reading: Reading) -> dict[Tensor, Array | None]:
    """What 1.0 has for each tensor that comes of a Shape. None where that cannot be followed."""
    guesses: dict[Tensor, Array | None] = {}
    for node in reading.folded_nodes():
        if node.op == "Shape" and node.inputs[0] not in reading.fixed:
            x = reading.tracked[node.inputs[0]]
            sizes = [-1, x.width, -1, -1][: x.rank] if x.rank > 1 else [x.width]
            guesses[node.outputs[0]] = np.array(sizes)
        elif not guesses.keys().isdisjoint(node.inputs):
            operands = [guesses.get(tensor, tensor.value) for tensor in node.inputs]
            known = node.op in values.KERNELS and all(x is not None for x in operands)
            try:
                results = known and values.evaluate(node, operands, reading.sized.inference.symbols)
            except (IndexError, ValueError):
                results = None
            guesses[node.outputs[0]] = results[0] if results else None
    return guesses


def _is_good_guess(guess: Array | None, tensor: Tensor, reader: Node) -> bool:
    if guess is None or tensor.value is None or guess.size != tensor.value.size:
        return False
    if reader.op != "Reshape" or tensor is not reader.inputs[1]:
        return np.array_equal(guess.ravel(), tensor.value.ravel())
    if reader.outputs[0].static_shape is None:
        return False
    whole_shape = tensor.producer is not None and tensor.producer.op == "Shape"
    wrong = (guess.ravel() != shape_of(reader.outputs[0])) & (guess.ravel() != 0)
    return bool((guess.ravel()[wrong] == -1).all()) and (wrong.sum() <= 1 or whole_shape)
