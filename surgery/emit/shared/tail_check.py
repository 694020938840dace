"""Runs the lowered tail, as the Python that we print, against the tail's ONNX file."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from surgery.core.contract.emitters import Emission, Mismatch
from surgery.core.graph import Tensor
from surgery.core.graph.weights import Array, is_float
from surgery.core.program import Program
from surgery.emit.lowering import lower
from surgery.emit.lowering.statements import LoweredTail
from surgery.emit.python.tail import tail_source
from surgery.verification.comparison import compare
from surgery.verification.executor import Executor, ModelFile
from surgery.verification.ties import DECIDING_OPS
from surgery.verification.tolerance import tolerance_of

Values: TypeAlias = dict[str, Array]

MOST_CASES = 3
HELP = "leave out --emit and run the tail's ONNX file"


def lower_and_check(emission: Emission) -> tuple[LoweredTail | None, dict[str, Any]]:
    """The lowered tail if there is one, and what the manifest says of its check."""
    program = emission.program
    if not program.tail:
        return None, {}
    lowered, calls = lower(program.tail), 0
    if emission.cases:
        tail = _as_function(lowered)
        crossing = [
            tensor.name for tensor in program.graph.outputs if tensor.name in lowered.inputs
        ]
        with Executor(emission.bundle, strict=False) as executor:
            for case in emission.cases[:MOST_CASES]:
                answers = executor(case, [*crossing, *lowered.outputs])
                for feeds, expected in zip(case, answers, strict=True):
                    inputs = {name: (feeds | expected)[name] for name in lowered.inputs}
                    if _first_problem(expected, tail(inputs), emission):
                        _check_between_decisions(executor.files[1], inputs, emission)
                    calls += 1
    return lowered, {"tail_calls_compared": calls}


def _check_between_decisions(file: ModelFile, inputs: Values, emission: Emission) -> None:
    """Rounding may flip a threshold or a tie, so onnxruntime decides on our numbers."""
    twin = file.program.copy()
    twin.graph.outputs = list(dict.fromkeys([*_decided_on(twin), *twin.graph.outputs]))
    actual, given = _as_function(lower(twin))(inputs), dict(inputs)
    for tensor in twin.graph.outputs:
        value = {tensor.name: np.asarray(actual[tensor.name], tensor.dtype)}
        if problem := _first_problem(file.run(given, [tensor.name]), value, emission):
            raise Mismatch(f"in the generated tail, {problem}", HELP)
        given |= value


def _decided_on(tail: Program) -> list[Tensor]:
    deciders = (n for n in tail.graph.nodes if n.op in (*DECIDING_OPS, "Cast", "Equal", "If"))
    read = {tensor for node in deciders for tensor in node.reads() if is_float(tensor.dtype)}
    return [tensor for node in tail.graph.nodes for tensor in node.outputs if tensor in read]


def _first_problem(expected: Values, actual: Values, emission: Emission) -> str:
    for name, value in actual.items():
        tolerance = tolerance_of(name, [emission.program], emission.tolerance)
        ours = np.asarray(value, expected[name].dtype)
        if problem := compare(expected[name], ours, tolerance).problem:
            return f'"{name}" {problem}'
    return ""


def _as_function(lowered: LoweredTail) -> Callable[[Values], Values]:
    namespace: dict[str, Any] = {"math": math, "np": np, "Any": Any}
    exec(tail_source(lowered), namespace)

    def run(inputs: Values) -> Values:
        try:
            return namespace["tail"](inputs)
        except (ArithmeticError, IndexError, ValueError) as error:
            message = f"the generated tail fails where onnxruntime runs: {error}"
            raise Mismatch(message, HELP) from None

    return run
