"""The written `.tflite` as its wrapper drives it: with its state carried, and its tail after it."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from surgery.core.contract.bundle import Bundle
from surgery.core.contract.changes import Oracle, Trace
from surgery.core.contract.emitters import Emission
from surgery.core.graph import Array
from surgery.core.program import Program
from surgery.emit.shared.state import state_of
from surgery.tflite.interpreters import Interpreter
from surgery.verification.executor import Executor


def run_from_first_state(interpreter: Interpreter, program: Program, feeds: Trace) -> Trace:
    states = state_of(program)
    start = {state.input.name: state.initial_values(batch=1) for state in states}
    wires = {state.input.name: state.output.name for state in states}
    return interpreter.run([start | feeds[0], *feeds[1:]], wires)


@contextlib.contextmanager
def running(interpreter: Interpreter, emission: Emission) -> Iterator[Oracle]:
    program = emission.program
    outputs = {tensor.name: tensor for tensor in program.graph.outputs}

    def as_in_onnx(name: str, value: Array) -> Array:
        tensor = outputs[name]
        shape = value.shape if tensor.static_shape is None else tensor.static_shape
        return value.astype(tensor.dtype).reshape(shape)

    with contextlib.ExitStack() as resources:
        file, tail = replace(interpreter, path=emission.model.with_suffix(".tflite")), None
        if emission.bundle.tail:
            tail = resources.enter_context(Executor(Bundle(emission.bundle.tail), strict=False))

        def oracle(feeds: Trace, wanted: Sequence[str]) -> Trace:
            results = run_from_first_state(file, program, feeds)
            calls = [{n: as_in_onnx(n, v) for n, v in call.items()} for call in results]
            if tail and (rest := [name for name in wanted if name not in outputs]):
                crossing = [fed | call for fed, call in zip(feeds, calls, strict=True)]
                calls = [a | b for a, b in zip(calls, tail(crossing, rest), strict=True)]
            return calls

        yield oracle
