"""Recurrent nodes become plain ops, for a known length."""

from collections.abc import Callable
from typing import Literal

from surgery.core.base.errors import SurgeryError, listing, suggest
from surgery.core.contract.steps import transform
from surgery.core.graph import Node
from surgery.core.graph.randomness import COPY_MARK
from surgery.core.program import Program
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.recurrent.analysis.layers import is_recurrent
from surgery.transforms.recurrent.unrolling.layout import cancel_layout
from surgery.transforms.recurrent.unrolling.unroller import Unroller

OLDEST_OPSET = 7  # before it, Add and Gemm did not broadcast


@transform("unroll_recurrent")
class UnrollRecurrent:
    """Replace each LSTM, GRU, RNN, Scan and Loop by plain ops, one copy for each step.

    The length has to be known; the batch may stay free. The interface stays as it is, weights
    are stored once, and constants are folded. A result of over 100,000 nodes is refused.

    Options:
        ops: Unroll only nodes of these kinds.
        nodes: Unroll only the nodes with these names.
        fused: Use wide Gemms and a Split: a little faster, but not for Barracuda.
    """

    ops: tuple[Literal["LSTM", "GRU", "RNN", "Scan", "Loop"], ...] = ()
    nodes: tuple[str, ...] = ()
    fused: bool = False

    def apply(self, program: Program) -> None:
        for half in program.halves:
            half.inline_functions()
        recurrent = [n for half in program.halves for n in half.nodes() if is_recurrent(n)]
        known = [node.name for node in recurrent]
        for name in self.nodes:
            if name not in known:
                help = suggest(name, known, "recurrent nodes")
                raise SurgeryError(f'the model has no recurrent node "{name}"', help)
        chosen = [node for node in recurrent if self._chooses(node)]
        unmet = {*self.ops, *self.nodes} - {word for n in chosen for word in (n.op, n.name)}
        if unmet or not chosen:
            program.notes.append(f"nothing to unroll for {listing(sorted(unmet)) or 'this model'}")
        for half in program.halves:
            unroll(half, self._chooses, fused=self.fused)

    def _chooses(self, node: Node) -> bool:
        original, _, _ = node.name.partition(COPY_MARK)
        named = not self.nodes or node.name in self.nodes or original in self.nodes
        return is_recurrent(node) and named and (not self.ops or node.op in self.ops)


def unroll(
    program: Program, chosen: Callable[[Node], bool] = is_recurrent, *, fused: bool = False
) -> None:
    fold(program)
    if not any(map(chosen, program.nodes())):
        return
    if program.opset < OLDEST_OPSET:
        message = f"the model has opset {program.opset}, and unrolling needs {OLDEST_OPSET}"
        raise SurgeryError(message, "raise the opset first, or export the model again")
    old = set(program.nodes())
    Unroller(program, program.graph, chosen, fused).run()
    program.tidy()
    cancel_layout(program, set(program.nodes()) - old)
    program.tidy()
    fold(program)


def fold(program: Program) -> None:
    FoldConstants().apply(program)
    program.tidy()
