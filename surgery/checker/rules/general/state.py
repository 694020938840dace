"""Models that import well, and would forget their past."""

from collections.abc import Iterable, Iterator

from surgery.checker import Diagnostic, Finding, Fix, Phase, Target, rule
from surgery.checker.removal import reach_of
from surgery.checker.rules.tflite.types import PORT_TYPES
from surgery.core.graph import Node, Tensor, is_float
from surgery.core.graph.ops import LOOPS, PRODUCTS
from surgery.core.program import Program
from surgery.transforms.recurrent.analysis.layers import FIRST_STATE_INPUT, Layer, is_recurrent
from surgery.transforms.recurrent.analysis.lengths import length_of
from surgery.transforms.recurrent.analysis.state_pairs import find_state_pairs, unpaired_state
from surgery.transforms.recurrent.wire_state import WireState

FORGETFUL_LAYER = "forgetful-layer"
STREAM_IT = (
    "to carry its state from call to call, use the recipe `streaming`, as `fix --stream` does, "
    "and leave the length as it was exported"
)
GIVE_WHOLE_SEQUENCE = "it also reads backwards, so give it sequences as long as it was trained on"


@rule("unwired-state", severity="note")
def unwired_state(program: Program, target: Target, *, optional: bool = False) -> Iterator[Finding]:
    """An input is evidently fed from an output of the call before.

    `fix` declares the pair as state, so that the manifest lists it and generated code carries it.
    With `optional` it only offers that.
    """
    for taker, giver in find_state_pairs(program).items() if target.host_code else ():
        tensor = program.find_input(taker)
        if not optional and str(tensor.dtype) not in PORT_TYPES:
            continue  # another rule changes that first
        step, effect = WireState({taker: giver}), "generated code feeds it from call to call"
        fix = Fix(step, safety="interface", phase=Phase.PIN, effect=effect, optional=optional)
        yield Finding(tensor, f'is state, fed from "{giver}"', fix)


@rule("empty-state")
def empty_state(program: Program, target: Target) -> Iterator[Finding]:
    """State starts empty, as a cache of keys does, and the importer has no empty tensors."""
    for wire in (wire for wire in program.state if wire.growing is not None):
        help = "give a decoder fixed sizes, with `surgery apply decoder --set max_length=N`"
        yield Finding(wire.input, "starts empty, and the importer has no empty tensors", help=help)


@rule("unpaired-state", severity="warning", always=True)
def unpaired_input(program: Program, target: Target) -> Iterator[Finding]:
    """An input looks like state, and no output evidently feeds it, so nothing will carry it.

    If your code gives it the same value at every call, the model forgets its past.
    """
    for tensor in unpaired_state(program) if target.host_code else ():
        help = f"if one does, start a recipe with wire_state: {{pairs: {{{tensor.name}: OUTPUT}}}}"
        yield Finding(tensor, "looks like state, and no output evidently feeds it", help=help)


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
