"""What the written ONNX file computes, which a `.tflite` has to match."""

from collections.abc import Sequence

import numpy as np

from surgery.core.contract.changes import Trace
from surgery.core.contract.emitters import Emission
from surgery.core.graph import Node
from surgery.core.graph.weights import Array, is_float
from surgery.verification.cases import CHEAP_INPUT_VALUES
from surgery.verification.comparison import compare, usual_size
from surgery.verification.executor import ModelFile
from surgery.verification.roles import role_of
from surgery.verification.sampling import FLAVOURS, make_value
from surgery.verification.ties import DECIDING_OPS
from surgery.verification.tolerance import Tolerance, tolerance_of

FEWEST_CALLS = 2  # one cannot show hidden state
# What counts as a match in any real importer. Other kernels add up in another order.
ACROSS_RUNTIMES = 1e-3


class Reference:
    """The model without its tail, on the inputs that it was verified on."""

    def __init__(self, emission: Emission) -> None:
        self.file = ModelFile(emission.bundle.model, strict=True)
        self.program = self.file.program
        self.largest_error = 0.0  # of the last comparison
        self._emission = emission
        own = emission.tolerance
        allowed = [tolerance_of(name, [self.program], None) for name in self.file.outputs]
        relative = max(ACROSS_RUNTIMES, *(tolerance.relative for tolerance in allowed))
        step = max(tolerance.step for tolerance in allowed)
        self._tolerance = Tolerance(relative if own is None else own, step)
        self.feeds = self._choose_calls()

    @property
    def decisions(self) -> list[Node]:
        """The nodes at which a rounding error can flip a result."""
        nodes = {node for node in self.program.graph.nodes if _decides(node)}
        fresh = (n for n in self.program.graph.nodes if n in nodes)
        return [n for n in fresh if all(tensor.producer not in nodes for tensor in n.inputs)]

    def problem(self, actual: Trace, wanted: Sequence[str], given: Sequence[str] = ()) -> str:
        """How `wanted` differ, when the tensors `given` are taken from `actual` as they are."""
        actual = [{n: self._as_in_onnx(n, value) for n, value in call.items()} for call in actual]
        expected = [
            self.file.run(feeds | {name: have[name] for name in given}, wanted)
            for feeds, have in zip(self.feeds, actual, strict=True)
        ]
        self.largest_error = 0.0
        for name in wanted:
            floor = usual_size([call[name] for call in expected])
            for number, (want, have) in enumerate(zip(expected, actual, strict=True), 1):
                difference = compare(want[name], have[name], self._tolerance, floor)
                if difference.problem:
                    return f'"{name}" {difference.problem} (at call {number})'
                self.largest_error = max(self.largest_error, difference.error)
        return ""

    def problem_on_equal_decisions(self, actual: Trace) -> str:
        """Compare each decision on equal inputs, and all between them on equal decisions."""
        before, after = self.around_decisions()
        return self.problem(actual, after, before) or self.problem(
            actual, [*before, *self.file.outputs], after
        )

    def around_decisions(self) -> tuple[list[str], list[str]]:
        nodes = self.decisions
        before = (t.name for node in nodes for t in node.inputs if t.producer and is_float(t.dtype))
        return list(dict.fromkeys(before)), [t.name for node in nodes for t in node.outputs]

    def _as_in_onnx(self, name: str, value: Array) -> Array:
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
            return [call for case in cases for call in self._with_state(case)]
        first, *others = (self._with_state(case[:1])[0] for case in cases)
        return [first, next(filter(self._is_stable, others), first)]

    def _is_stable(self, feeds: dict[str, Array]) -> bool:
        """Far from its training data a deep model can blow the last bit of an input up to the
        tolerance. No two runtimes agree there.
        """
        nudged = {k: np.nextafter(v, v + 1) for k, v in feeds.items() if is_float(v.dtype)}
        names = self.file.outputs
        one, other = (self.file.run(call, names) for call in (feeds, feeds | nudged))
        margin = Tolerance(self._tolerance.relative / 4, self._tolerance.step)
        return not any(compare(one[name], other[name], margin).problem for name in names)

    def _with_state(self, case: Trace) -> Trace:
        wires, tensors = self._emission.bundle.state, self.file.tensors
        state = {
            wire.input: np.full(
                tensors[wire.input].static_shape or (),
                0 if wire.initial is None else wire.initial,
                tensors[wire.input].dtype,
            )
            for wire in wires
        }
        calls = []
        for call in case:
            calls.append({name: (state | call)[name] for name in self.file.inputs})
            if wires:
                values = self.file.run(calls[-1], [wire.output for wire in wires])
                state = {wire.input: values[wire.output] for wire in wires}
        return calls


def _decides(node: Node) -> bool:
    truncates = node.op == "Cast" and not is_float(node.outputs[0].dtype)
    inexact = any(tensor.producer and is_float(tensor.dtype) for tensor in node.inputs)
    return inexact and (truncates or node.op in DECIDING_OPS | {"Equal"})
