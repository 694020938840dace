"""The user's own inputs, in the forms in which people keep them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from surgery.core.base.errors import located
from surgery.core.contract.changes import Trace
from surgery.core.program import Program
from surgery.verification.samples.examples import split_examples
from surgery.verification.samples.files import read_paths

LabelledSamples: TypeAlias = Mapping[str, Trace]  # by file name


def read_samples(original: Program, paths: Iterable[Path]) -> dict[str, Trace]:
    """One entry for each example, as a file may hold more of them than the model's batch."""
    samples = {}
    for place, records in read_paths(paths, original):
        with located(place):
            examples = [each for record in records for each in split_examples(record, original)]
        for number, example in enumerate(examples, 1):
            samples[f"{place}, example {number}" if len(examples) > 1 else place] = [example]
    return samples
