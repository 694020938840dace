"""Runs the lowered tail, as the Python that we print, against the tail's ONNX file."""

import math
from typing import Any

import numpy as np

from surgery.core.emitters import Emission, Mismatch
from surgery.host.lowering import lower
from surgery.host.plan import Plan
from surgery.host.python.tail import tail_source
from surgery.verify.comparison import compare
from surgery.verify.executor import Executor
from surgery.verify.tolerance import tolerance_of

MOST_CASES = 3


def checked_plan(emission: Emission) -> tuple[Plan | None, dict[str, Any]]:
    """The lowered tail if there is one, and what the manifest says of its check."""
    program = emission.program
    if not program.tail:
        return None, {}
    plan = lower(program.tail)
    namespace: dict[str, Any] = {"math": math, "np": np, "Any": Any}
    exec(tail_source(plan), namespace)
    computed = [tensor.name for tensor in program.graph.outputs if tensor.name in plan.inputs]
    calls = 0
    with Executor(emission.bundle, strict=False) as executor:
        for case in emission.cases[:MOST_CASES]:
            for feeds, values in zip(case, executor(case, [*computed, *plan.outputs]), strict=True):
                _check(namespace["tail"], feeds | values, emission)
                calls += 1
    return plan, {"tail_calls_compared": calls}


def _check(tail: Any, values: dict[str, Any], emission: Emission) -> None:
    help = "leave out --emit and run the tail's ONNX file, or cut the model later"
    try:
        results = tail(values)
    except (ArithmeticError, IndexError, ValueError) as error:
        raise Mismatch(f"the generated tail fails where onnxruntime runs: {error}", help) from None
    for name, result in results.items():
        tolerance = tolerance_of(name, [emission.program], emission.tolerance)
        expected = values[name]
        if problem := compare(expected, np.asarray(result, expected.dtype), tolerance).problem:
            raise Mismatch(f'in the generated tail, "{name}" {problem}', help)
