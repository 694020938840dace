"""Recurrent layers that import well, and have no past to remember."""

from collections.abc import Iterable, Iterator

from surgery.checker import Diagnostic, Finding, Target, rule
from surgery.checker.removal import reach_of
from surgery.core.graph import Node, Tensor, is_float
from surgery.core.graph.ops import LOOPS, PRODUCTS
from surgery.core.program import Program
from surgery.transforms.recurrent.analysis.layers import FIRST_STATE_INPUT, Layer, is_recurrent
from surgery.transforms.recurrent.analysis.lengths import length_of

FORGETFUL_LAYER = "forgetful-layer"
STREAM_IT = (
    "to carry its state from call to call, run `surgery apply streaming` on the original, "
    "and fix that result"
)
GIVE_WHOLE_SEQUENCE = "it also reads backwards, so give it sequences as long as it was trained on"


@rule(FORGETFUL_LAYER, severity="warning", always=True)
def forgetful_layer(program: Program, target: Target) -> Iterator[Finding]:
    """A recurrent layer takes one step from a constant state, so it forgets between calls.

    That is what an export with one step, or `--dim T=1`, makes of a model that was trained on
    sequences. It imports and verifies, and acts as if each call were its first. The recipe
    `streaming` gives it inputs and outputs for its state. `fix` repeats this warning after the
    layer itself has been unrolled.
    """
    for node in filter(is_recurrent, program.graph.nodes):
        state = _initial_state(node)
        if state is None or length_of(node, program, count_to=2) != 1:
            continue
        if reach_of(program).fed.isdisjoint(state):
            backwards = node.op not in LOOPS and node.attrs.get("direction", "forward") != "forward"
            message = "takes one step from a constant state, so it forgets between calls"
            yield Finding(node, message, help=GIVE_WHOLE_SEQUENCE if backwards else STREAM_IT)


def forgetful_layers(findings: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [found for found in findings if found.rule == FORGETFUL_LAYER]


def _initial_state(node: Node) -> list[Tensor] | None:
    """None for a loop that is no recurrent layer."""
    if node.op not in LOOPS:
        return node.inputs[FIRST_STATE_INPUT:][: len(Layer(node).state_names)]
    scanned = node.attrs.get("num_scan_inputs")
    carried = node.inputs[:-scanned] if scanned else node.inputs[2:]
    state = [tensor for tensor in carried if is_float(tensor.dtype)]
    return state if state and any(n.op in PRODUCTS for n in node.attrs["body"].walk()) else None
