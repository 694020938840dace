"""onnxsim's fusions, under guard.

onnxsim sees large weights as typed inputs, except those that it can fuse. Its result is discarded
if it adds an unusual op or changes a random node.
"""

from collections.abc import Callable, Collection

from onnx import ModelProto, ValueInfoProto, helper

from surgery.core.base.errors import NativeError, SurgeryError, listing
from surgery.core.contract.steps import transform
from surgery.core.files.save import whole_model
from surgery.core.graph import Constant, Graph, Tensor
from surgery.core.graph.conventions import is_policy_constant
from surgery.core.graph.from_proto import Importer
from surgery.core.graph.ops import CONVOLUTIONS, PRODUCTS, RECURRENT_LAYERS
from surgery.core.graph.protos import graph_protos
from surgery.core.graph.randomness import is_random
from surgery.core.graph.weights import LARGE_BYTES, Skeleton
from surgery.core.program import Program
from surgery.rewrite.biases import absorb_biases
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.optimise.passes import fusable, fusions, onnxsim_passes

MOST_FUSING_ROUNDS = 4
# What fusions turn nodes into, and the arithmetic that they leave on weights for us to fold.
FUSED_OPS = frozenset({"Concat", "Gemm", "Identity", "Reshape", "Slice", "Squeeze", "Transpose"})
OWN_STAGES: dict[str, Callable[[Program], object]] = {
    "folding": FoldConstants().apply,
    "dropping zero states": fusions.drop_zero_states,
    "merging constants": fusions.merge_constants,
    "merging duplicates": fusions.merge_duplicates,
    "fusing Gemms": lambda program: absorb_biases(program, PRODUCTS),
    "fusing Unsqueezes": fusions.fuse_unsqueezes,
}


@transform("simplify")
class Simplify:
    """Fold and merge constants, then fuse neighbouring nodes, such as Conv and BatchNormalization.

    onnxsim does most of the fusing. It is not allowed to add an unusual op, merge random draws, or
    make weights that float16 cannot hold. If it fails, the model stays as it was, with a note. In a
    recipe with a `target`, it adds nothing that the importer rejects and undoes no fix. A tail is
    only folded.

    Options:
        skip: Names of onnxsim passes to leave out.
    """

    skip: tuple[str, ...] = ()

    def apply(self, program: Program) -> None:
        for stage in self.stages().values():
            stage(program)

    def stages(self) -> dict[str, Callable[[Program], object]]:
        """The work in parts, any of which a target's guard may take back."""
        fusing = {**OWN_STAGES, "fusing with onnxsim": self._fuse_in_rounds}
        return {**fusing, "separating constants": _separate_repeated_constants}

    def _fuse_in_rounds(self, program: Program) -> None:
        """Each round folds what the fusions leave on the weights, which may allow further ones."""
        program.tidy()
        for _ in range(MOST_FUSING_ROUNDS):
            if not fusable.has_fusable_nodes(program):
                break
            before = _wiring(program)
            try:
                _fuse(program, fusable.PASSES.keys() - self.skip)
            except SurgeryError as error:
                program.notes.append(f"fusions were skipped: {error.message}")
                break
            if _wiring(program) == before:
                break


def _wiring(program: Program) -> set[tuple[str, ...]]:
    return {(node.op, *(tensor.name for tensor in node.inputs)) for node in program.nodes()}


def _fuse(program: Program, passes: Collection[str]) -> None:
    hidden = _hidden_constants(program)
    model = whole_model(program.to_skeleton(as_inputs=hidden))
    _insert_barriers(model, program)
    fused = ModelProto.FromString(onnxsim_passes.fuse(model.SerializeToString(), passes))
    candidate = Program(_reattach(fused, program.graph, hidden), program.opsets, program.header)
    for stage in OWN_STAGES.values():
        stage(candidate)
    candidate.tidy()
    old_ops, new_ops = ({node.op for node in p.nodes()} for p in (program, candidate))
    if added := new_ops - old_ops - FUSED_OPS:
        raise NativeError(f"onnxsim added {listing(sorted(added))}")
    if _draws(candidate) != _draws(program):
        raise NativeError("onnxsim changed the random nodes")
    program.graph = candidate.graph
    program.tidy()


def _draws(program: Program) -> list[str]:
    return sorted(node.name for node in program.nodes() if is_random(node))


def _hidden_constants(program: Program) -> dict[Constant, None]:
    """What onnxsim sees as typed inputs, and so can neither read, merge nor delete."""
    absorbable: set[Tensor] = set()
    protected = set(program.graph.outputs)
    for conv in program.nodes(*CONVOLUTIONS):
        for neighbour in fusable.absorbable_neighbours(conv):
            absorbable.update(conv.inputs, neighbour.inputs)
        if not fusable.has_scalable_weights(conv):
            protected.add(conv.inputs[1])
    constants = [tensor for tensor in program.graph.all_tensors() if isinstance(tensor, Constant)]
    protected |= {c for c in constants if c.nbytes >= LARGE_BYTES and c not in absorbable}
    return dict.fromkeys(c for c in constants if c in protected or is_policy_constant(c.name))


def _insert_barriers(model: ModelProto, program: Program) -> None:
    """Put a Sum of one term, which folding removes, in front of what onnxsim must not recognise.

    It would make an input that is added to a Conv its bias. And whichever passes it is given, it
    drops a recurrent layer's initial states if they are zeros.
    """
    fed = {tensor.name for tensor in program.graph.inputs}
    convolved = {conv.outputs[0].name for conv in program.nodes(*CONVOLUTIONS)}
    for graph in list(graph_protos(model.graph)):
        for position, node in reversed(list(enumerate(graph.node))):
            for index, name in enumerate(node.input):
                is_state = node.op_type in RECURRENT_LAYERS and index in fusions.INITIAL_STATES
                is_bias = node.op_type == "Add" and node.input[0] in convolved and name in fed
                if name and (is_state or is_bias):
                    node.input[index] = alias = program.tensor_names.fresh(name)
                    graph.node.insert(position, helper.make_node("Sum", [name], [alias]))


def _reattach(fused: ModelProto, old: Graph, hidden: dict[Constant, None]) -> Graph:
    """The fused graph with our constants, our interface and our nodes' metadata."""
    twins = {constant.name: Constant(constant.name, constant.contents) for constant in hidden}
    for constant in hidden:
        twins[constant.name].saved_node = constant.saved_node
    del fused.graph.input[:], fused.graph.value_info[:]
    fused.graph.input.extend(ValueInfoProto(name=tensor.name) for tensor in old.inputs)
    graph = Importer(Skeleton(fused)).graph(fused.graph, twins)
    graph.name, graph.extras = old.name, old.extras
    graph.constants += twins.values()
    if [t.name for t in graph.outputs] != [t.name for t in old.outputs]:
        raise NativeError("onnxsim changed the outputs")
    for new, kept in zip((*graph.inputs, *graph.outputs), (*old.inputs, *old.outputs), strict=True):
        new.declared = kept.declared
    for fed, source in zip(graph.inputs, old.inputs, strict=True):
        fed.dtype, fed.shape, fed.other_type = source.dtype, source.shape, source.other_type
    extras = {node.name: node.extras for node in old.walk()}
    for node in graph.walk():
        node.extras = extras.get(node.name)
    return graph


def _separate_repeated_constants(program: Program) -> None:
    """Equal constants are shared, and Barracuda 1.0 refuses a Concat that names one twice."""
    for node in program.nodes("Concat"):
        for index, tensor in enumerate(node.inputs):
            repeated = isinstance(tensor, Constant) and tensor in node.inputs[:index]
            if repeated and tensor.nbytes < LARGE_BYTES:
                node.inputs[index] = Constant(tensor.name, tensor.contents)
