"""The change from a classifier's maps and text to plain tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from surgery.core.contract.changes import Change


@dataclass(frozen=True)
class Labelled(Change):
    """What each column of an output, or each number in it, stands for. The manifest keeps that."""

    labels: Mapping[str, Sequence[int | str]] = field(default_factory=dict)
