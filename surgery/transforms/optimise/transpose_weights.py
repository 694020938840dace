"""Sentis makes each dense layer its own transposed copy of the weights."""

import numpy as np

from surgery.core.analysis.assets import transposing_layers
from surgery.core.contract.steps import transform
from surgery.core.graph import Constant
from surgery.core.program import Program


@transform("transpose_weights")
class TransposeWeights:
    """Store a matrix transposed if several Gemms transpose it, as an unrolled GRU's steps do.

    Sentis then stores it once, and not once for each of them. Values stay the same.
    """

    def apply(self, program: Program) -> None:
        for weights in copied_weights(program):
            name = program.tensor_names.fresh(f"{weights.name}/transposed")
            transposed = Constant(name, np.ascontiguousarray(weights.value.T))
            for gemm in transposing_layers(weights):
                gemm.inputs[1] = transposed
                del gemm.attrs["transB"]


def copied_weights(program: Program) -> list[Constant]:
    matrices = dict.fromkeys(gemm.inputs[1] for gemm in program.nodes("Gemm"))
    return [t for t in matrices if isinstance(t, Constant) and len(transposing_layers(t)) > 1]
