"""What an ONNX file computes, which another runtime has to match."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from surgery.core.contract.bundle import Bundle
from surgery.core.contract.changes import Trace
from surgery.core.graph import Array, is_float
from surgery.verification.agreement import Agreement, Comparison, Runtime
from surgery.verification.comparison import Expectation, UsualSize, compare
from surgery.verification.executor import Executor
from surgery.verification.tolerance import Tolerance, Tolerances

# What counts as a match in any real importer. Other kernels add up in another order.
ACROSS_RUNTIMES = 1e-3
OWN_SCALE_FACTOR = 10  # times that, as a share of a value's own scale and not of the largest


class Reference:
    """One file, with no state or tail. `tolerance` is the user's own, if any."""

    def __init__(self, model: Path, tolerance: float | None, *, strict: bool = True) -> None:
        self.executor = Executor(Bundle(model), strict=strict)
        self.file = self.executor.files[0]
        self.program = self.file.program
        self.largest_error = 0.0  # of the last comparison
        usual = Tolerances([self.program], None)
        loosest = max(ACROSS_RUNTIMES, *(usual(name).relative for name in self.file.outputs))
        self._is_users = tolerance is not None
        self._relative = loosest if tolerance is None else tolerance
        self._tolerances = Tolerances([self.program], self._relative)

    def compare(self, runtime: Runtime, feeds: Trace, wanted: Sequence[str]) -> Agreement:
        """Small values count too, unless the tolerance is the user's.

        A detector gives scores up to 1 in one output with pixels.
        """
        actual, expected = runtime(feeds, wanted), self.executor(feeds, wanted)
        known = {n: Expectation(UsualSize([call[n] for call in expected])) for n in wanted}
        comparison = Comparison(self.executor, runtime, self._tolerances, known)
        agreement = comparison.of(feeds, expected, actual)
        if not agreement.problem and not self._is_users:
            closer = replace(comparison, tolerance=self._on_own_scale).of(feeds, expected, actual)
            agreement = closer if closer.problem else agreement
        self.largest_error = agreement.largest_error
        if agreement.problem and (cause := _not_finite_input(feeds[agreement.call])):
            return replace(agreement, problem=f"{agreement.problem}; {cause}")
        return agreement

    def _on_own_scale(self, name: str) -> Tolerance:
        relative = self._relative * OWN_SCALE_FACTOR
        return replace(self._tolerances(name), relative=relative, of_largest=False)

    def differs_plainly(self, name: str, expected: Array, actual: Array) -> bool:
        """With no allowance for ties or for noise."""
        return bool(compare(expected, actual, self._tolerances(name)).problem)

    def is_stable(self, feeds: dict[str, Array]) -> bool:
        """Far from its training data a deep model can blow the last bit of an input up to the
        tolerance. No two runtimes agree there.
        """
        floats = {name: value for name, value in feeds.items() if is_float(value.dtype)}
        nudged = {name: np.asarray(np.nextafter(v, v + 1)) for name, v in floats.items()}
        names = self.file.outputs
        one, other = (self.file.run(call, names) for call in (feeds, feeds | nudged))
        margin = Tolerance(self._relative / 4, of_largest=True)
        return not any(compare(one[name], other[name], margin).problem for name in names)


def _not_finite_input(call: dict[str, Array]) -> str:
    for name, value in call.items():
        if is_float(value.dtype) and not np.isfinite(value).all():
            what = "an infinity" if np.isinf(value).any() else "a NaN"
            return (
                f'the likely cause is {what} in the input "{name}", which each runtime treats in '
                "its own way; use finite numbers, in the samples and on the device"
            )
    return ""
