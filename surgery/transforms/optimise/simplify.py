"""onnxsim's fusions, under guard."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from onnx import ModelProto, ValueInfoProto

from surgery.core.base.errors import NativeError, SurgeryError, listing
from surgery.core.contract.steps import transform
from surgery.core.files.save import whole_model
from surgery.core.graph import Constant, Graph, Tensor
from surgery.core.graph.conventions import is_policy_constant
from surgery.core.graph.from_proto import Importer
from surgery.core.graph.randomness import is_random
from surgery.core.graph.traversal import remove_dead_nodes
from surgery.core.graph.weights import LARGE_BYTES, Skeleton
from surgery.core.program import Program
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.optimise.passes import onnxsim_passes
from surgery.transforms.optimise.passes.fusable import can_absorb, has_fusable_nodes
from surgery.transforms.optimise.passes.fusions import fuse_gemms, fuse_unsqueezes, merge_duplicates

MOST_ROUNDS = 3
# What fusions turn nodes into, and the arithmetic that they leave on weights for us to fold.
FUSED_OPS = frozenset({"Concat", "Gemm", "Identity", "Reshape", "Slice", "Squeeze", "Transpose"})


@transform("simplify")
class Simplify:
    """Fold constants, then fuse neighbouring nodes, such as Conv with BatchNormalization.

    onnxsim does the fusing. It is not allowed to add an unusual op, merge random draws, or make
    weights that float16 cannot hold. If it fails, the model stays as it was, with a note. In a
    recipe with a `target`, it adds nothing that the importer rejects and undoes no fix.

    Options:
        skip: Names of further onnxsim passes to leave out.
    """

    skip: tuple[str, ...] = ()

    def apply(self, program: Program) -> None:
        for stage in self.stages().values():
            stage(program)

    def stages(self) -> dict[str, Callable[[Program], object]]:
        """The work in parts, any of which a target's guard may take back."""
        return {
            "folding": FoldConstants().apply,
            "merging duplicates": _merge_duplicates,
            "fusing Gemms": fuse_gemms,
            "fusing Unsqueezes": fuse_unsqueezes,
            "fusing with onnxsim": self._fuse_in_rounds,
        }

    def _fuse_in_rounds(self, program: Program) -> None:
        program.tidy()
        for _ in range(MOST_ROUNDS if has_fusable_nodes(program) else 0):
            try:
                more_to_fuse = self._fuse(program)
            except SurgeryError as error:
                program.notes.append(f"fusions were skipped: {error.message}")
                break
            if not more_to_fuse:
                break
        _separate_repeated_constants(program)

    def _fuse(self, program: Program) -> bool:
        """Tell whether folding has since uncovered weights that another round could use."""
        hidden = _hidden_constants(program)
        draws = Counter(node.name for node in program.nodes() if is_random(node))
        skip = [*self.skip, *(["eliminate_common_subexpression"] if draws else [])]
        model = whole_model(program.to_skeleton(as_inputs=hidden))
        fused = ModelProto.FromString(onnxsim_passes.fuse(model.SerializeToString(), skip))
        before, old_graph = {node.op for node in program.nodes()}, program.graph
        candidate = Program(_reattach(fused, old_graph, hidden), program.opsets, program.header)
        count = len(candidate.graph.nodes)
        FoldConstants().apply(candidate)
        candidate.tidy()
        if added := {node.op for node in candidate.nodes()} - before - FUSED_OPS:
            raise NativeError(f"onnxsim added {listing(sorted(added))}")
        if draws != Counter(node.name for node in candidate.nodes() if is_random(node)):
            raise NativeError("onnxsim changed the random nodes")
        program.graph = candidate.graph
        program.tidy()
        return len(program.graph.nodes) < count and any(map(can_absorb, program.nodes()))


def _merge_duplicates(program: Program) -> None:
    merge_duplicates(program.graph)
    remove_dead_nodes(program.graph, keep=program.graph.constants)


def _hidden_constants(program: Program) -> dict[Constant, None]:
    """What onnxsim sees as typed inputs, and so can neither read, merge nor delete."""
    fusable: set[Tensor] = set()
    unsafe: set[Tensor] = set()
    for node in filter(can_absorb, program.nodes()):
        follower = node.outputs[0].consumers[0]
        # Scaled float16 weights overflow or round, and the errors add up from layer to layer.
        if node.inputs[1].dtype == np.float16 and (follower.op != "Add" or node.input(2)):
            unsafe.update(follower.inputs)
        else:
            fusable.update(node.inputs, follower.inputs)
    return {
        tensor: None
        for tensor in program.graph.all_tensors()
        if isinstance(tensor, Constant)
        and (
            (tensor.nbytes >= LARGE_BYTES and tensor not in fusable)
            or tensor in unsafe
            or tensor in program.graph.outputs
            or is_policy_constant(tensor.name)
        )
    }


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
    """onnxsim merges equal constants, and Barracuda 1.0 refuses a Concat that names one twice."""
    for node in program.nodes("Concat"):
        for index, tensor in enumerate(node.inputs):
            repeated = isinstance(tensor, Constant) and tensor in node.inputs[:index]
            if repeated and tensor.nbytes < LARGE_BYTES:
                node.inputs[index] = Constant(tensor.name, tensor.contents)
