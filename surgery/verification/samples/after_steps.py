"""Whether samples of the original's inputs still serve once the steps have changed those."""

from collections.abc import Mapping, Sequence

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.changes import Chain, Dropped, Narrowed, Pinned, Renamed, Trace
from surgery.core.graph import Shape
from surgery.core.program import Port
from surgery.verification.samples.arrays import HOW_TO_SAVE
from surgery.verification.sizes import batch_symbols


def require_complete(samples: Mapping[str, Trace], inputs: Sequence[Port], changes: Chain) -> None:
    """A sample may leave out only the inputs that the steps pinned or dropped."""
    needed = _remaining(inputs, changes)
    for label, sample in samples.items():
        if missing := [name for name in needed if name not in sample[0]]:
            raise SurgeryError(f"the sample lacks {listing(missing)}", HOW_TO_SAVE, label)


def unpaired_rows(
    samples: Mapping[str, Trace], inputs: Sequence[Port], changes: Chain
) -> list[str]:
    """A note on the first sample whose inputs differ in their rows along a batch that was fixed.

    It is no error, as such inputs need not belong together row by row. One row serves all.
    """
    batches = _fixed_batches(inputs, changes)
    for label, (call, *_) in samples.items():
        rows = {name: call[name].shape[axis] for name, (axis, _) in batches.items() if name in call}
        several = {name: count for name, count in rows.items() if count > 1}
        calls = {count / batches[name][1] for name, count in several.items()}
        if len(calls) > 1:
            counts = listing(f'"{name}" has {count} rows' for name, count in several.items())
            return [
                f"in {label}, {counts}, so rows were repeated to pair them; "
                "if they belong together row by row, give each input the same number"
            ]
    return []


def _fixed_batches(inputs: Sequence[Port], changes: Chain) -> dict[str, tuple[int, int]]:
    """The axis and the new size of each input's batch."""
    shapes, symbols, found = _remaining(inputs, changes), batch_symbols(inputs), {}
    for port in inputs:
        dims = zip(port.shape or (), shapes.get(port.name, ()), strict=False)
        for axis, (old, new) in enumerate(dims):
            if old in symbols and isinstance(new, int) and new:
                found[port.name] = axis, new
    return found


def _remaining(inputs: Sequence[Port], changes: Chain) -> dict[str, Shape]:
    """By their first names, each with the shape that a step has narrowed it to, if any."""
    firsts = {port.name: port.name for port in inputs}  # by current name
    shapes: dict[str, Shape] = {}
    for change in changes.flat():
        if isinstance(change, Renamed):
            firsts = {change.names.get(now, now): first for now, first in firsts.items()}
        elif isinstance(change, Dropped | Pinned):
            gone = change.values if isinstance(change, Pinned) else change.inputs
            firsts = {now: first for now, first in firsts.items() if now not in gone}
        elif isinstance(change, Narrowed):
            shapes |= {firsts[now]: shape for now, shape in change.shapes.items() if now in firsts}
    return {first: shapes.get(first, ()) for first in firsts.values()}
