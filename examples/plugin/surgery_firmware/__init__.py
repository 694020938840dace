"""What a firmware team might add: a classifier that answers with one number, and a flash budget."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from surgery.plugin import (
    Builder,
    Change,
    Constant,
    Converted,
    Finding,
    Fix,
    Program,
    SurgeryError,
    Target,
    Tensor,
    adapt_output,
    add_target,
    rule,
    step,
    transform,
)


@transform("top_class")
class TopClass:
    """Replace a row of scores by the index of the largest, as int32.

    Options:
        output: The output that holds the scores, along its last axis.
    """

    output: str

    def apply(self, program: Program) -> Change:
        scores = program.find_output(self.output)
        if not scores.rank:
            raise SurgeryError(f'"{scores.name}" is not a row of scores', "name another output")
        change = Converted(outputs={scores.name: lambda old: old.argmax(-1).astype(np.int32)})
        adapt_output(program, scores, _index_of_largest)
        return change


def _index_of_largest(build: Builder, scores: Tensor) -> Tensor:
    return build.cast(build.op("ArgMax", scores, axis=(scores.rank or 0) - 1, keepdims=0), np.int32)


@rule("weights-budget")
def weights_budget(program: Program, target: Target, *, kilobytes: int = 1000) -> Iterator[Finding]:
    """The weights do not fit in the flash that the firmware leaves free."""
    weights = {t for node in program.nodes() for t in node.inputs if isinstance(t, Constant)}
    needed = sum(tensor.nbytes for tensor in weights) // 1000
    if needed > kilobytes:
        halve = Fix(step("set_precision", dtype="float16"), safety="inexact")
        yield Finding(None, f"the weights take {needed} kB, and {kilobytes} kB are free", halve)


add_target(Path(__file__).with_name("small-flash.yaml"))
