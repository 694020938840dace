"""What the written ONNX file computes, which a `.tflite` has to match."""

from collections.abc import Sequence

import numpy as np

from surgery.core.contract.bundle import Bundle
from surgery.core.contract.changes import Trace
from surgery.core.contract.emitters import Emission
from surgery.core.graph import Array, is_float
from surgery.emit.shared.state import state_of
from surgery.verification.agreement import Agreement, Comparison, Runtime
from surgery.verification.cases import CHEAP_INPUT_VALUES
from surgery.verification.comparison import Expectation, UsualSize, compare
from surgery.verification.executor import Executor
from surgery.verification.roles import role_of
from surgery.verification.sampling import FLAVOURS, make_value
from surgery.verification.tolerance import Tolerance, Tolerances

FEWEST_CALLS = 2  # one cannot show hidden state
# What counts as a match in any real importer. Other kernels add up in another order.
ACROSS_RUNTIMES = 1e-3


class Reference:
    """The model without its tail, on the inputs that it was verified on."""

    def __init__(self, emission: Emission) -> None:
        self.executor = Executor(Bundle(emission.bundle.model), strict=True)
        self.file = self.executor.files[0]
        self.program = self.file.program
        self.largest_error = 0.0  # of the last comparison
        self._emission = emission
        own, usual = emission.tolerance, Tolerances([self.program], None)
        loosest = max(ACROSS_RUNTIMES, *(usual(name).relative for name in self.file.outputs))
        self._relative = loosest if own is None else own
        self._tolerances = Tolerances([self.program], self._relative)
        self.feeds = self._choose_calls()

    def compare(self, runtime: Runtime, wanted: Sequence[str]) -> Agreement:
        actual, expected = runtime(self.feeds, wanted), self.executor(self.feeds, wanted)
        known = {n: Expectation(UsualSize([call[n] for call in expected])) for n in wanted}
        comparison = Comparison(self.executor, runtime, self._tolerances, known)
        agreement = comparison.of(self.feeds, expected, actual)
        self.largest_error = agreement.largest_error
        return agreement

    def as_in_onnx(self, name: str, value: Array) -> Array:
        """onnx2tf gives a scalar the shape [1], and may narrow int64 or widen float16."""
        tensor = self.file.tensors[name]
        if tensor.shape == () and value.size == 1:
            value = value.reshape(())
        alike = tensor.dtype is not None and tensor.dtype.kind == value.dtype.kind
        return value.astype(tensor.dtype) if alike else value

    def _cases(self) -> list[Trace]:
        inputs, rng = self._emission.program.inputs, np.random.default_rng(0)
        cases = self._emission.cases
        if sum(map(len, cases)) < FEWEST_CALLS:
            made_up = [
                {t.name: make_value(t, role_of(t), {}, flavour, rng) for t in inputs}
                for flavour in FLAVOURS
            ]
            cases = [*cases, made_up]
        return cases

    def _choose_calls(self) -> Trace:
        """Of large inputs two are enough: the first, which is the user's if any, and one more."""
        cases = self._cases()
        if sum(t.size or 0 for t in self.program.graph.inputs) <= CHEAP_INPUT_VALUES:
            return [call for case in cases for call in self.with_state(case)]
        first, *others = (self.with_state(case[:1])[0] for case in cases)
        return [first, next(filter(self._is_stable, others), first)]

    def _is_stable(self, feeds: dict[str, Array]) -> bool:
        """Far from its training data a deep model can blow the last bit of an input up to the
        tolerance. No two runtimes agree there.
        """
        nudged = {k: np.nextafter(v, v + 1) for k, v in feeds.items() if is_float(v.dtype)}
        names = self.file.outputs
        one, other = (self.file.run(call, names) for call in (feeds, feeds | nudged))
        margin = Tolerance(self._relative / 4, of_largest=True)
        return not any(compare(one[name], other[name], margin).problem for name in names)

    def with_state(self, case: Trace) -> Trace:
        """The calls of a case, each with the state that onnxruntime hands to it."""
        states = state_of(self._emission.program)
        state, calls = {s.input.name: s.initial_values(batch=1) for s in states}, []
        for call in case:
            calls.append({name: (state | call)[name] for name in self.file.inputs})
            if states:
                values = self.file.run(calls[-1], [s.output.name for s in states])
                state = {s.input.name: values[s.output.name] for s in states}
        return calls
