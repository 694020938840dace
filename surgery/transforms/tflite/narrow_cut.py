"""Integers cross from a model to its tail as int32."""

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import transform
from surgery.core.graph import Tensor, Variable
from surgery.core.program import Program
from surgery.rewrite import Builder, adapt_input


@transform("narrow_cut")
class NarrowCut:
    """Hand the tail its int64 tensors as int32. The tail widens them again."""

    def apply(self, program: Program) -> None:
        if not program.tail:
            raise SurgeryError("the model has no tail", "run split_tail first")
        outputs, takers = program.graph.outputs, {t.name: t for t in program.tail.graph.inputs}
        for index, wide in enumerate(outputs):
            if wide.name not in program.internal_outputs or wide.dtype != np.int64:
                continue
            name, narrow = wide.name, Variable(wide.name)
            wide.name, wide.declared = program.tensor_names.fresh(f"{name}/wide"), None
            builder = Builder(program, name)
            builder.define(narrow, builder.cast(wide, np.int32))
            outputs[index] = narrow
            adapt_input(program.tail, takers[name], narrow.dtype, wide.shape, _widen)


def _widen(b: Builder, x: Tensor) -> Tensor:
    return b.cast(x, np.int64)
