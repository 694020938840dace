"""The outcome of verification, as a plain value."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from surgery.core.contract.accuracy import Accuracy
from surgery.core.contract.changes import Trace
from surgery.core.contract.emitters import Caution


@dataclass(frozen=True)
class OutputError:
    """The largest error, and what was allowed there. Both are shares of the value's scale."""

    error: float
    tolerance: float


@dataclass(frozen=True)
class Verdict:
    status: Literal["verified", "conditional", "approximate", "not verified", "differs"]
    reason: str = ""
    outputs: dict[str, OutputError] = field(default_factory=dict)
    cases: list[Trace] = field(default_factory=list, repr=False)
    notes: tuple[str, ...] = ()
    first_bad_step: str = ""
    conditions: tuple[str, ...] = ()  # a sentence for each kind of input that the result gets wrong
    edge_cases: list[Trace] = field(default_factory=list, repr=False)
    accuracy: tuple[Accuracy, ...] = ()  # of each step or file that is lossy by request
    judge: str = ""  # the real importer that ran the written model, and agreed
    cautions: tuple[Caution, ...] = field(default=(), repr=False)  # about the original itself


def worst_of(verdicts: Iterable[Verdict]) -> Verdict:
    order = ("differs", "not verified", "approximate", "conditional", "verified")
    return min(verdicts, key=lambda verdict: order.index(verdict.status))
