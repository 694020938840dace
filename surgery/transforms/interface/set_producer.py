"""The name of the program that a model says it came from."""

from surgery.core.contract.steps import transform
from surgery.core.program import Program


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
