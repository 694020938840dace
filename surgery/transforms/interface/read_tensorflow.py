"""Settings for the conversion of a TensorFlow model, kept with the steps so that they replay."""

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import transform
from surgery.core.program import Program


@transform("read_tensorflow")
class ReadTensorflow:
    """Say where a TensorFlow model starts and ends, if what is found by itself will not do.

    It has to be the recipe's first step.

    Options:
        inputs: Tensors to feed. The placeholders that the outputs still need are added.
        outputs: The tensors to compute.
        signature: The signature of a SavedModel. By default, `serving_default` or its only one.
    """

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    signature: str = ""

    def apply(self, program: Program) -> None:
        """The conversion has obeyed the options already."""
        if program.header.producer_name != "tf2onnx":
            raise SurgeryError("this is not a TensorFlow model", "use cut or keep_outputs instead")
        for name in self.inputs:
            program.find_input(name)
        for name in self.outputs:
            program.find_output(name)
