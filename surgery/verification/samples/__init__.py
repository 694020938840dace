"""The user's own inputs, in the forms in which people keep them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from surgery.core.base.errors import SurgeryError, listing, located
from surgery.core.contract.changes import Chain, Dropped, Pinned, Renamed, Trace
from surgery.core.program import Program
from surgery.verification.samples.arrays import HOW_TO_SAVE
from surgery.verification.samples.examples import split_examples
from surgery.verification.samples.files import read_path

LabelledSamples: TypeAlias = Mapping[str, Trace]  # by file name


def read_samples(original: Program, paths: Iterable[Path]) -> dict[str, Trace]:
    """One entry for each example, as a file may hold more of them than the model's batch."""
    samples = {}
    for place, records in (found for path in paths for found in read_path(path, original)):
        with located(place):
            examples = [each for record in records for each in split_examples(record, original)]
        for number, example in enumerate(examples, 1):
            samples[f"{place}, example {number}" if len(examples) > 1 else str(place)] = [example]
    return samples


def require_complete(samples: Mapping[str, Trace], inputs: Iterable[str], changes: Chain) -> None:
    """A sample may leave out only the inputs that the steps pinned or dropped."""
    needed = {name: name for name in inputs}  # by current name
    for change in changes.flat():
        if isinstance(change, Renamed):
            needed = {change.names.get(now, now): first for now, first in needed.items()}
        elif isinstance(change, Dropped | Pinned):
            gone = change.values if isinstance(change, Pinned) else change.inputs
            needed = {now: first for now, first in needed.items() if now not in gone}
    for label, sample in samples.items():
        if missing := [name for name in needed.values() if name not in sample[0]]:
            raise SurgeryError(f"the sample lacks {listing(missing)}", HOW_TO_SAVE, label)
