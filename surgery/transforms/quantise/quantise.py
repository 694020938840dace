"""The step behind `--quantise`."""

from typing import Literal, TypeAlias

from surgery.core.contract.changes import Approximated, Change
from surgery.core.contract.steps import transform
from surgery.core.program import Program
from surgery.transforms.quantise.weights import quantise_weights

Form: TypeAlias = Literal["weights"]


@transform("quantise")
class Quantise:
    """Trade a measured error for size. The verdict is `approximate`.

    `weights` stores each large weight of a dense, convolutional or recurrent layer as int8, with a
    scale for each output channel. Arithmetic and state stay float. It is for the target
    `no-runtime`, needs opset 13, and belongs last in a recipe.

    Options:
        to: `weights`.
    """

    to: Form

    def apply(self, program: Program) -> Change | None:
        return Approximated("int8 weights") if quantise_weights(program) else None
