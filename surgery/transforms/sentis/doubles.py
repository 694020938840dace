"""Constants of float64, which Sentis clamps to the range of int32."""

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Constant, redirect
from surgery.core.program import Program
from surgery.rewrite import Builder
from surgery.rewrite.rounding import HELD_BY_FLOAT32

LARGEST_DOUBLE_READ = 2**31
LARGEST_FLOAT = float(np.finfo(np.float32).max)


def large_doubles(program: Program) -> list[Constant]:
    doubles = (t for t in program.graph.all_tensors() if t.dtype == np.float64 and t.consumers)
    constants = (t for t in doubles if isinstance(t, Constant))
    return [t for t in constants if (np.abs(t.value) > LARGEST_DOUBLE_READ).any()]


@transform("narrow_large_doubles")
class NarrowLargeDoubles:
    """Store each float64 constant with a value beyond 2^31 as float32, with a Cast behind.

    That rounds it as Sentis, which has no float64, would. If that changes it, the verdict is
    `conditional`.
    """

    def apply(self, program: Program) -> None:
        for old in large_doubles(program):
            if not HELD_BY_FLOAT32.holds(old.value):
                program.assume(old.consumers[0].name, old, HELD_BY_FLOAT32)
            b, finite = Builder(program, old.name), old.value.clip(-LARGEST_FLOAT, LARGEST_FLOAT)
            values = np.where(np.isinf(old.value), old.value, finite)
            redirect(old, b.cast(b.constant(values, np.float32), np.float64))
