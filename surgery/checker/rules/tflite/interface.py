"""What firmware has to supply or carry."""

from collections.abc import Iterator

from surgery.checker import Finding, Fix, Phase, Target, rule
from surgery.checker.remedies import first_of, fold
from surgery.checker.rules.tflite.types import PORT_TYPES
from surgery.core.graph.randomness import is_random
from surgery.core.program import Program
from surgery.transforms.interface.noise_inputs import NoiseInputs
from surgery.transforms.recurrent.analysis.state_pairs import find_state_pairs
from surgery.transforms.recurrent.wire_state import WireState

NOISE_EFFECT = "the caller fills a new input with fresh noise for each draw"


@rule("random-draw", errors=[r"ONNX_MULTINOMIAL", r"opcode 'RANDOM_\w+'"])
def random_draw(program: Program, target: Target) -> Iterator[Finding]:
    """A node draws random numbers, and the interpreter has no source of them.

    `fix` makes the noise an input. Multinomial becomes a lookup of uniform noise.
    """
    for node in filter(is_random, program.graph.nodes):
        noise = Fix(NoiseInputs(), safety="interface", phase=Phase.STATE, effect=NOISE_EFFECT)
        yield Finding(node, "draws random numbers", first_of(fold(), noise))


@rule("unwired-state", severity="note")
def unwired_state(program: Program, target: Target) -> Iterator[Finding]:
    """An input is evidently fed from an output of the call before.

    `fix` declares the pair as state, so that the manifest lists it and generated code carries it.
    """
    for taker, giver in find_state_pairs(program).items():
        tensor = program.find_input(taker)
        if str(tensor.dtype) not in PORT_TYPES:
            continue  # another rule changes that first
        effect = f"generated code feeds {giver} to {taker}"
        fix = Fix(WireState({taker: giver}), safety="interface", phase=Phase.PIN, effect=effect)
        yield Finding(tensor, f'is state, fed from "{giver}"', fix)
