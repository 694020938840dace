"""What the written ONNX file computes, which a `.tflite` has to match."""

import numpy as np

from surgery.core.contract.changes import Trace
from surgery.core.contract.emitters import Emission
from surgery.core.graph import Array
from surgery.emit.shared.state import state_of
from surgery.verification.cases import CHEAP_INPUT_VALUES
from surgery.verification.reference import Reference
from surgery.verification.roles import role_of
from surgery.verification.sampling import FLAVOURS, make_value

FEWEST_CALLS = 2  # one cannot show hidden state


class EmittedReference(Reference):
    """The model without its tail, on the inputs that it was verified on."""

    def __init__(self, emission: Emission) -> None:
        super().__init__(emission.bundle.model, emission.tolerance)
        self._emission = emission
        self.feeds = self._choose_calls()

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
        return [first, next(filter(self.is_stable, others), first)]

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
