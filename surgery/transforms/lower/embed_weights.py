"""One file in place of a model and its data file."""

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import transform
from surgery.core.files.save import LARGEST_MESSAGE_BYTES
from surgery.core.graph import Constant
from surgery.core.program import Program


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
