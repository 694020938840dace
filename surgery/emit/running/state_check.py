"""Checks that generated code starts, carries and resets a model's state as the verifier does."""

import contextlib
import math
from collections.abc import Mapping, Sequence

import numpy as np

from surgery.core.base.errors import NativeError
from surgery.core.contract.changes import Trace
from surgery.core.contract.emitters import Emission, Mismatch
from surgery.core.graph import Array
from surgery.core.graph.randomness import holds_random
from surgery.core.program import Program
from surgery.emit.c.state import with_capacities
from surgery.emit.lowering.values import is_beyond_32_bits
from surgery.emit.running.compiled import CompiledHost
from surgery.emit.running.hosts import OverCapacity, TailError
from surgery.emit.running.module import PythonHost, run_class
from surgery.emit.running.recording import Recording, recordings_of
from surgery.emit.running.runs import until_full
from surgery.emit.running.tail_check import HELP, Code
from surgery.emit.shared.state import State, with_batch
from surgery.verification.agreement import Comparison
from surgery.verification.comparison import AT_AN_EDGE, NO_EXPECTATION, compare
from surgery.verification.executor import Executor
from surgery.verification.tolerance import Tolerance, Tolerances

COPYING = Tolerance(1e-7)  # a double may become a float


def check_state(emission: Emission, code: Code, host: CompiledHost) -> None:
    """Compiled code does not run the model, so it is handed onnxruntime's outputs.

    C's buffers are for one batch size, and the values of a case are repeated or cut to fill them.
    """
    subject, batch = code.subject, code.state_batch
    states = with_capacities(subject.states) if host.HAS_FIXED_STATE else subject.states
    first = {state.input.name: state.initial_values(batch) for state in states}
    _require_state(code, host, host.reset(subject, batch), first, "after a reset")
    for case in recordings_of(emission):
        for answers in case.answers:
            outputs = {state.output.name: answers[state.output.name] for state in states}
            if host.HAS_FIXED_STATE:
                _refuse_undeclared_growth(code, case, answers)
                outputs = {
                    s.output.name: _resized(outputs[s.output.name], s, batch) for s in states
                }
            elif any(map(is_beyond_32_bits, outputs.values())):
                break
            if not _carries(code, host, states, outputs):
                break
        _require_state(code, host, host.reset(subject, batch), first, "after a reset")


def _carries(
    code: Code, host: CompiledHost, states: Sequence[State], outputs: Mapping[str, Array]
) -> bool:
    """False if the code reports that the state is full, as it must exactly when it is."""
    is_full = any(state.overflows(outputs[state.output.name]) for state in states)
    try:
        held = host.carry(code.subject, outputs)
    except OverCapacity:
        held = None
    if is_full != (held is None):
        raise Mismatch(f"the generated {code.language} misjudges when its state is full", HELP)
    if held is not None:
        carried = {state.input.name: outputs[state.output.name] for state in states}
        _require_state(code, host, held, carried, "after a call")
    return not is_full


def _resized(value: Array, state: State, batch: int) -> Array:
    shape = list(with_batch(state.shape, batch))
    if state.growing is None:
        return np.resize(value, max(math.prod(shape), 1))
    shape[state.growing] = value.shape[state.growing]
    return np.resize(value, shape)


def check_class(emission: Emission, code: Code, host: PythonHost) -> int:
    """Run the module's `Model`, whose tail is known to be sound, and count the cases."""
    program, expected = emission.program, {}
    recordings = [until_full(case, code.subject.states) for case in recordings_of(emission)]
    recordings = [case for case in recordings if case.feeds]
    names = {tensor.name for tensor in program.outputs} - drawn_at_random(program)
    for index, case in enumerate(recordings):
        with contextlib.suppress(TailError):
            expected[index] = _outputs(code, host, case, names)
    try:
        answers = run_class(
            code.subject.model.with_suffix(".py"), [recordings[i].feeds for i in expected]
        )
    except NativeError as error:
        message = f"the generated module fails where onnxruntime runs ({error.message})"
        raise Mismatch(message, HELP) from None
    tolerances = Tolerances([program], emission.tolerance)
    with Executor(emission.bundle, strict=False) as reference:
        for index, actual in zip(expected, answers, strict=True):
            case = recordings[index]
            known = dict.fromkeys(names, AT_AN_EDGE if case.is_edge else NO_EXPECTATION)
            comparison = Comparison(reference, _NoInnerTensors(), tolerances, known)
            if problem := comparison.of(case.feeds, expected[index], actual).problem:
                raise Mismatch(f"in the generated Python, {problem}", HELP)
    return len(expected)


class _NoInnerTensors:
    """The `Runtime` of a module, which gives only its outputs."""

    def __call__(self, feeds: Trace, wanted: object) -> Trace:
        raise NativeError("the module gives no inner tensors")

    def has_tensor(self, name: str) -> bool:
        return False


def _outputs(code: Code, host: PythonHost, case: Recording, names: set[str]) -> Trace:
    outputs = []
    for feeds, answers in zip(case.feeds, case.answers, strict=True):
        values = feeds | answers
        if code.lowered:
            results = host.tail(code.subject, values)
            with np.errstate(all="ignore"):
                values |= {
                    t.name: np.array(results[t.name], t.dtype)
                    for t in code.subject.computed.outputs
                }
        outputs.append({name: values[name] for name in sorted(names)})
    return outputs


def drawn_at_random(program: Program) -> set[str]:
    """The module's runtime draws numbers of its own, which may come round through the state."""
    drawn: set[str] = set()
    while True:
        count = len(drawn)
        for node in (node for half in program.halves for node in half.graph.nodes):
            if holds_random(node) or any(tensor.name in drawn for tensor in node.reads()):
                drawn.update(tensor.name for tensor in node.outputs if tensor.name)
        drawn.update([wire.input for wire in program.state if wire.output in drawn])
        if len(drawn) == count:
            return drawn


def _refuse_undeclared_growth(code: Code, case: Recording, answers: Mapping[str, Array]) -> None:
    for name in (state.output.name for state in code.subject.states if state.growing is None):
        if answers[name].shape != case.answers[0][name].shape:
            message = f'the generated {code.language} has a fixed size for the state "{name}"'
            raise Mismatch(f"{message}, which changes its size from call to call", HELP)


def _require_state(
    code: Code,
    host: CompiledHost,
    actual: Mapping[str, Array],
    expected: Mapping[str, Array],
    when: str,
) -> None:
    for name, value in expected.items():
        held = actual[name]
        if host.HAS_FIXED_STATE and held.size in (value.size, max(value.size, 1)):
            held = held[: value.size].reshape(value.shape)
        with np.errstate(over="ignore"):
            found = compare(
                value.astype(np.float64),
                held.astype(np.float64),
                COPYING,
                AT_AN_EDGE,
            )
        if found.problem:
            message = f'in the generated {code.language}, the state "{name}" {found.problem}'
            raise Mismatch(f"{message} ({when})", HELP)
