"""Steps that change how the file is stored, and leave the graph as it is."""

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import transform
from surgery.core.files.save import LARGEST_MESSAGE_BYTES
from surgery.core.graph import Constant
from surgery.core.program import Program
from surgery.rewrite.node_rewrite import find_nodes


@transform("embed_weights")
class EmbedWeights:
    """Store the weights in the model file itself, and not in a data file beside it."""

    def apply(self, program: Program) -> None:
        for half in program.halves:
            size = sum(t.nbytes for t in half.graph.all_tensors() if isinstance(t, Constant))
            if size > LARGEST_MESSAGE_BYTES:
                raise SurgeryError(
                    f"the weights take {size / 2**30:.1f} GB, and one ONNX file holds at most 2 GB",
                    "shrink them first with set_precision or keep_outputs",
                )
            half.external_data = False


@transform("resave")
class Resave:
    """Write the same graph in the plainest form.

    Constants become dense initializers that hold raw bytes, nodes are sorted, and those that no
    output needs go. A tail, which no importer reads, keeps its constants as they are.
    """

    def apply(self, program: Program) -> None:
        for tensor in program.graph.all_tensors():
            if isinstance(tensor, Constant):
                tensor.saved_node = None


@transform("copy_constants")
class CopyConstants:
    """Give nodes copies of the constants that they share, for an importer that uses each up.

    Options:
        nodes: The nodes that get their own.
    """

    nodes: tuple[str, ...]

    def apply(self, program: Program) -> None:
        for node in find_nodes(program, self.nodes):
            for index, tensor in enumerate(node.inputs):
                if isinstance(tensor, Constant) and len(tensor.outputs) > 1:
                    name = program.tensor_names.fresh(tensor.name)
                    node.inputs[index] = Constant(name, tensor.contents)


@transform("set_producer")
class SetProducer:
    """Change the model's `producer_name`.

    Barracuda treats a model from tf2onnx differently: it cuts `:0` from names, reorders the axes
    of outputs, and may fall back to an older importer.

    Options:
        name: The new name.
    """

    name: str = "onnx-surgery"

    def apply(self, program: Program) -> None:
        program.header.producer_name = self.name
