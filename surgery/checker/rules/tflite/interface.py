"""What firmware has to supply or carry."""

from collections.abc import Iterator

from surgery.checker import Finding, Fix, Phase, Target, rule
from surgery.checker.remedies import first_of, fold
from surgery.core.graph.randomness import is_random
from surgery.core.program import Program
from surgery.transforms.interface.noise_inputs import NoiseInputs

NOISE_EFFECT = "the caller fills a new input with fresh noise for each draw"


@rule("random-draw", errors=[r"ONNX_MULTINOMIAL", r"opcode 'RANDOM_\w+'"])
def random_draw(program: Program, target: Target) -> Iterator[Finding]:
    """A node draws random numbers, and the interpreter has no source of them.

    `fix` makes the noise an input. Multinomial becomes a lookup of uniform noise.
    """
    for node in filter(is_random, program.graph.nodes):
        noise = Fix(NoiseInputs(), safety="interface", phase=Phase.STATE, effect=NOISE_EFFECT)
        yield Finding(node, "draws random numbers", first_of(fold(), noise))
