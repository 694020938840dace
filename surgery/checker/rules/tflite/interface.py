"""What firmware has to supply or carry."""

from collections.abc import Iterator

from surgery.checker import Finding, Target, rule
from surgery.checker.remedies import first_of, fold, noise_as_input
from surgery.core.graph.randomness import is_random
from surgery.core.program import Program


@rule("random-draw", errors=[r"ONNX_MULTINOMIAL", r"opcode 'RANDOM_\w+'"])
def random_draw(program: Program, target: Target) -> Iterator[Finding]:
    """A node draws random numbers, and the interpreter has no source of them.

    `fix` makes the noise an input. Multinomial becomes a lookup of uniform noise.
    """
    for node in filter(is_random, program.graph.nodes):
        yield Finding(node, "draws random numbers", first_of(fold(), noise_as_input()))
