"""Files that parse, but that no importer should be given."""

from collections.abc import Iterator

import onnx

from surgery.checker import Finding, Target, rule, saved_model
from surgery.checker.checking import malformed_nodes
from surgery.checker.removal import decompose
from surgery.core.analysis.soundness import how_to_do_without, is_known
from surgery.core.graph.from_proto import EXPORT_AGAIN
from surgery.core.graph.protos import tensor_protos
from surgery.core.program import Program
from surgery.transforms.lower.decompositions.table import ROUTES


@rule("broken-graph", always=True)
def broken_graph(program: Program, target: Target) -> Iterator[Finding]:
    """The graph cannot run anywhere.

    It has a cycle, a name that is defined twice or never, or a node whose inputs do not fit
    together. No step can tell what was meant, so export the model again.
    """
    malformed = malformed_nodes(program)
    for node, fault in malformed.items():
        yield Finding(node, fault, help=EXPORT_AGAIN)
    for node in program.graph.nodes:
        if node not in malformed and (conflict := program.inference.conflicts.get(node)):
            yield Finding(node, f"cannot run: {conflict}", help=EXPORT_AGAIN)


@rule("unknown-op", always=True)
def unknown_op(program: Program, target: Target) -> Iterator[Finding]:
    """An op is neither standard ONNX nor defined by the model, so nothing can run it."""
    for node in program.nodes():
        # unsupported-op reports the rest. Importers go by the name alone, whatever its domain.
        if target.accepts(node.op) and not is_known(node, program):
            fix = decompose(node, program, target) if node.full_op in ROUTES.all() else None
            yield Finding(node, "is an unknown op", fix, help=how_to_do_without(node))


@rule("invalid-onnx", severity="warning", always=True)
def invalid_onnx(program: Program, target: Target) -> Iterator[Finding]:
    """ONNX's own checker rejects the file.

    Importers are more lenient than the checker, so the model may still work. `fix` writes untidy
    files, such as those with unsorted nodes, in a valid form.
    """
    model = onnx.ModelProto()
    model.CopyFrom(saved_model(program))
    for tensor in tensor_protos(model.graph):
        if tensor.external_data:  # its contents were left on disk
            empty = onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=[0])
            tensor.CopyFrom(empty)
    try:
        onnx.checker.check_model(model)
    except (onnx.checker.ValidationError, ValueError) as error:
        yield Finding(None, f"ONNX's checker rejects the file: {' '.join(str(error).split())}")
