"""The mask and the positions, worked out from how long the cache is."""

import numpy as np

from surgery.core.graph import Tensor, Variable
from surgery.core.program import Program
from surgery.rewrite import Builder
from surgery.transforms.decoder.ports import DecoderPorts


def size_along(b: Builder, x: Tensor, axis: int) -> Tensor:
    """As a list of one."""
    return b.op("Gather", b.op("Shape", x), [axis])


def count_inside(program: Program, ports: DecoderPorts) -> None:
    b, cache = Builder(program, "tokens"), ports.caches[0]
    batch, new = (size_along(b, ports.tokens, axis) for axis in (0, 1))
    old = size_along(b, cache.past, cache.axis)
    total = b.op("Add", old, new)

    def compute(fed: Variable, value: Tensor) -> None:
        program.graph.inputs.remove(fed)
        b.define(fed, b.cast(value, fed.dtype or np.int64))

    if ports.mask:
        ones = np.ones(1, np.int64)
        compute(ports.mask, b.op("ConstantOfShape", b.concat([batch, total], 0), value=ones))
    for fed in ports.positions:
        row: Tensor = b.op("Range", b.squeeze(old, [0]), b.squeeze(total, [0]), 1)
        compute(fed, row if fed.rank == 1 else b.op("Expand", row, b.concat([batch, new], 0)))
