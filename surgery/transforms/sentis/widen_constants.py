"""Constants stored in types that every importer reads."""

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import transform
from surgery.core.graph import Constant, Node, Tensor, Variable, redirect
from surgery.core.program import Program
from surgery.rewrite import Builder

STORED_AS = {"bfloat16": np.float32} | dict.fromkeys(
    ("int16", "uint16", "uint32", "uint64"), np.int32
)


@transform("widen_constants")
class WidenConstants:
    """Store constants of rare types, such as int16 and uint32, in 32 bits, with a Cast behind.

    A tail, which no importer reads, stays as it is.
    """

    def apply(self, program: Program) -> None:
        graph = program.graph
        for old in graph.all_tensors():
            if not isinstance(old, Constant) or old.dtype.name not in STORED_AS:
                continue
            values = old.value.astype(STORED_AS[old.dtype.name])
            if values.dtype.kind == "i" and not np.array_equal(values, old.value):
                raise SurgeryError(
                    f'"{old.name}" holds values beyond int32', "export the model with smaller ones"
                )
            b = Builder(program, old.name)
            new: Tensor = b.cast(b.constant(values), old.dtype)
            redirect(old, new)
            if old in graph.outputs:
                output = graph.outputs[graph.outputs.index(old)] = Variable(old.name)
                graph.nodes.append(Node("Identity", "", {}, [new], [output]))
