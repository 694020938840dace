"""The step behind `--quantise`."""

from typing import Literal

from surgery.core.contract.changes import Approximated, Change
from surgery.core.contract.steps import transform
from surgery.core.program import Program
from surgery.transforms.quantise.rounding.folding import dense_layers_as_gemms, fold_scales
from surgery.transforms.quantise.rounding.weights import quantise_weights


@transform("quantise")
class Quantise:
    """Trade a measured error for size and speed. The verdict is `approximate`.

    `weights` stores each large weight of a dense, convolutional or recurrent layer as int8, with a
    scale for each output channel. Arithmetic and state stay float. It is for the target
    `no-runtime`, and needs opset 13.

    `int8` and `int16` write a `.tflite` that computes in integers, calibrated on `--inputs`. The
    ONNX file stays float, with BatchNormalization and scales folded into the layers before them.

    It belongs last in a recipe.

    Options:
        to: `weights`, `int8` or `int16`.
    """

    to: Literal["weights", "int8", "int16"]

    def apply(self, program: Program) -> Change | None:
        if self.to == "weights":
            return Approximated("int8 weights") if quantise_weights(program) else None
        dense_layers_as_gemms(program)
        fold_scales(program)
        return None
