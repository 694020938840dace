"""Compares another runtime with an ONNX file, and tells a fault from a tie that rounding flipped.

Where their answers differ, the file runs again, and makes each of its own decisions on the
runtime's numbers. It computes all else by itself, from its inputs to its outputs. The two agree
if each decision's operands are within tolerance of the file's own, and the answers then are too.
So a fault shows in the operands if it is before a decision, and in the answers if it is at or
after one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from surgery.core.base.errors import NativeError
from surgery.core.contract.changes import Change, Trace
from surgery.core.graph import Array, is_float
from surgery.core.program import Program
from surgery.verification.comparison import compare
from surgery.verification.decisions import Decisions, decide_on_inputs
from surgery.verification.executor import Executor
from surgery.verification.tolerance import HALF_PRECISION, Tolerance

TIE_NOTE = (
    "rounding flipped a threshold or a tie; the tensors before it agree within tolerance, "
    "and what follows agrees on equal inputs"
)
# A feed that marks the calls of the second run, whose inner tensors are for the decisions alone.
SECOND_RUN = "deciding on another runtime's numbers"
# Masks move what is ruled out by 1e4 or more. That must not set the scale for the other entries.
MASKED = 5e3
WHOLE_STEP = 1  # of a Cast or a Floor, which large values could hide within their tolerance


class Runtime(Protocol):
    """Whatever runs a model and can be asked for some of its inner tensors, by their ONNX names."""

    def __call__(self, feeds: Trace, wanted: Sequence[str]) -> Trace: ...

    def has_tensor(self, name: str) -> bool: ...


@dataclass(frozen=True)
class Agreement:
    errors: dict[str, float]  # the largest of each output
    problem: str = ""  # the first; empty if all is within tolerance
    call: int = 0  # the index of the call that has the problem
    flipped: bool = False  # they agree only on equal decisions


@dataclass(frozen=True)
class Comparison:
    """`changes` lead from the interface of `reference` to that of `runtime`."""

    reference: Executor
    runtime: Runtime
    tolerance: Callable[[str], Tolerance]
    floors: Mapping[str, float] = field(default_factory=dict)  # see `usual_size`
    changes: Change = field(default_factory=Change)

    def of(self, feeds: Trace, expected: Trace, actual: Trace) -> Agreement:
        """`expected` and `actual` are what the reference and the runtime gave for `feeds`."""
        plain = self._compare(expected, actual)
        if not plain.problem:
            return plain
        try:
            wanted = list(dict.fromkeys(name for call in expected for name in call))
            answers = self._on_equal_decisions(feeds, wanted)
        except (NativeError, _NoTie):
            return plain
        revised = [
            {name: second.get(name, value) for name, value in first.items()}
            for first, second in zip(expected, answers, strict=True)
        ]
        retried = self._compare(revised, actual)
        return plain if retried.problem else replace(retried, flipped=True)

    def _compare(self, expected: Trace, actual: Trace) -> Agreement:
        errors: dict[str, float] = {}
        for call, (want, have) in enumerate(zip(expected, actual, strict=True)):
            for name, value in want.items():
                found = compare(value, have[name], self.tolerance(name), self.floors.get(name, 0))
                if found.problem:
                    return Agreement(errors, f'"{name}" {found.problem}', call)
                errors[name] = max(errors.get(name, 0.0), found.error)
        return Agreement(errors)

    def _on_equal_decisions(self, feeds: Trace, wanted: Sequence[str]) -> Trace:
        cut = Decisions(self.reference.program.graph).cut(self.runtime.has_tensor)
        if not cut:
            raise _NoTie
        lent = self.runtime(feeds, cut)
        doubles: dict[str, str] = {}

        def edit(program: Program) -> None:
            doubles.update(decide_on_inputs(program, cut))

        edited = Executor(self.reference.bundle, strict=False, edit=edit)
        only_lent = set(cut).difference(feeds[0])

        def oracle(calls: Trace, names: Sequence[str]) -> Trace:
            """Beneath the changes, which know tensors by their own names and may reshape them."""
            given = [
                {name: value for name, value in call.items() if name not in only_lent}
                | {doubles[name]: call[name] for name in cut if name in call}
                for call in calls
            ]
            answers = edited(given, [*names, *doubles, *doubles.values()])
            for values in answers:
                for name, double in doubles.items():
                    if not _is_rounding(values[name], values[double], self.tolerance(name)):
                        raise _NoTie
            return [{name: values[name] for name in names} for values in answers]

        mark = {SECOND_RUN: np.array(True)}
        calls = [call | inner | mark for call, inner in zip(feeds, lent, strict=True)]
        with edited:
            return self.changes.adapt(oracle)(calls, wanted)


class _NoTie(Exception):
    """There is no decision to flip, or the two differ before one by more than rounding."""


def _is_rounding(own: Array, other: Array, tolerance: Tolerance) -> bool:
    if is_float(own.dtype) and own.shape == other.shape:
        masked = (np.abs(own) >= MASKED) & np.isclose(other, own, rtol=1e-6)
        own, other = own[~masked], other[~masked]
        if tolerance.relative < HALF_PRECISION and (np.abs(own - other) > WHOLE_STEP / 4).any():
            return False
    return not compare(own, other, tolerance).problem
