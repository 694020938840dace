"""What a recipe's first steps say about how to read a TensorFlow model."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from surgery.core.contract.steps import Transform
from surgery.core.graph.names import bare
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.interface.read_tensorflow import ReadTensorflow
from surgery.transforms.interface.select_outputs import KeepOutputs


@dataclass
class Request:
    """It comes from the steps alone, so a saved recipe and a manifest convert alike."""

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    signature: str = ""
    kept: tuple[str, ...] = ()  # outputs too, where the graph has them
    ranks: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, steps: Iterable[Transform]) -> "Request":
        """After any other step, a name may no longer be TensorFlow's."""
        request = cls()
        for step in steps:
            match step:
                case ReadTensorflow(inputs, outputs, signature):
                    request.inputs, request.outputs, request.signature = inputs, outputs, signature
                case KeepOutputs():
                    request.kept += step.names
                case FixShapes():
                    request.ranks |= {bare(name): len(dims) for name, dims in step.shapes.items()}
                case PinInputs():
                    ranks = {bare(n): np.array(v, object).ndim for n, v in step.values.items()}
                    request.ranks = ranks | request.ranks
                case _:
                    break
        return request
