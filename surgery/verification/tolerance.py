"""How far each output may be from the original's."""

from collections.abc import Iterable
from dataclasses import dataclass

from surgery.core.graph import Node, Tensor, is_float
from surgery.core.graph.ops import SIZE_READERS
from surgery.core.program import Program

FULL_PRECISION = 1e-4
HALF_PRECISION = 1e-2


@dataclass(frozen=True)
class Tolerance:
    relative: float = FULL_PRECISION
    of_largest: bool = False  # a share of the output's largest value, and not of each value's own
    in_halves: bool = False  # the output is computed through floats of 16 bits or fewer
    in_steps: bool = False  # it is computed through values that are rounded to whole steps


class Tolerances:
    """For each tensor, the looser of what the programs' arithmetic allows, or else `relative`."""

    def __init__(self, programs: Iterable[Program], relative: float | None) -> None:
        self._relative = relative
        self._in_halves: set[str] = set()
        self._in_steps: set[str] = set()
        for program in programs:
            halves, steps = _behind_coarse_arithmetic(program)
            self._in_halves |= halves
            self._in_steps |= steps

    def __call__(self, name: str) -> Tolerance:
        in_halves, in_steps = name in self._in_halves, name in self._in_steps
        if self._relative is not None:
            return Tolerance(self._relative, True, in_halves, in_steps)
        return Tolerance(
            HALF_PRECISION if in_halves else FULL_PRECISION, False, in_halves, in_steps
        )


def is_half(tensor: Tensor) -> bool:
    return tensor.dtype is not None and is_float(tensor.dtype) and tensor.dtype.itemsize < 4


def quantises(node: Node) -> bool:
    return node.op.startswith(("QuantizeLinear", "QLinear", "QGemm", "DynamicQuantize"))


def _behind_coarse_arithmetic(program: Program) -> tuple[set[str], set[str]]:
    """By name, which leads on into the tail. Weights that are only stored coarsely are exact."""
    halves: set[str] = set()
    steps: set[str] = set()
    fed = {tensor.name for half in program.halves for tensor in half.graph.inputs}
    for node in (node for half in program.halves for node in half.graph.nodes):
        if node.op in SIZE_READERS:
            continue
        read, results = {t.name for t in node.reads()}, {t.name for t in node.outputs if t.name}
        whole = [node, *(inner for body in node.bodies for inner in body.walk())]
        if not read.isdisjoint(halves) or any(is_half(t) for n in whole for t in n.outputs):
            halves |= results
        if not read.isdisjoint(fed):
            fed |= results
            if not read.isdisjoint(steps) or any(quantises(n) or n.op == "Round" for n in whole):
                steps |= results
    return halves, steps
