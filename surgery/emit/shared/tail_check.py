"""Runs the lowered tail, as the Python that we print, against the tail's ONNX file."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from surgery.core.contract.bundle import Bundle
from surgery.core.contract.changes import Trace
from surgery.core.contract.emitters import Emission, Mismatch
from surgery.core.program import Program
from surgery.emit.lowering import lower
from surgery.emit.lowering.statements import LoweredTail
from surgery.emit.python.tail import tail_source
from surgery.verification.agreement import Comparison
from surgery.verification.executor import Executor
from surgery.verification.tolerance import Tolerances

MOST_CASES = 3
HELP = "leave out --emit and run the tail's ONNX file"


def lower_and_check(emission: Emission) -> tuple[LoweredTail | None, dict[str, Any]]:
    """The lowered tail if there is one, and what the manifest says of its check."""
    program, path = emission.program, emission.bundle.tail
    if not program.tail or not path:
        return None, {}
    lowered = lower(program.tail)
    calls = _tail_inputs(emission, list(lowered.inputs))
    if calls:
        outputs = list(lowered.outputs)
        tolerance = Tolerances([program], emission.tolerance)
        with Executor(Bundle(path), strict=False) as reference:
            generated = _GeneratedTail(reference.program, lowered)
            comparison = Comparison(reference, generated, tolerance)
            agreement = comparison.of(calls, reference(calls, outputs), generated(calls, outputs))
        if agreement.problem:
            raise Mismatch(f"in the generated tail, {agreement.problem}", HELP)
    return lowered, {"tail_calls_compared": len(calls)}


def _tail_inputs(emission: Emission, names: list[str]) -> Trace:
    if not emission.cases:
        return []
    crossing = [tensor.name for tensor in emission.program.graph.outputs if tensor.name in names]
    with Executor(emission.bundle, strict=False) as executor:
        return [
            {name: (feeds | answers)[name] for name in names}
            for case in emission.cases[:MOST_CASES]
            for feeds, answers in zip(case, executor(case, crossing), strict=True)
        ]


class _GeneratedTail:
    """A `Runtime`. For inner tensors, a copy of the tail that gives them out is lowered."""

    def __init__(self, tail: Program, lowered: LoweredTail) -> None:
        self._tail, self._lowered = tail, lowered
        self._dtypes = {tensor.name: tensor.dtype for tensor in tail.graph.own_tensors()}

    def has_tensor(self, name: str) -> bool:
        return name in self._dtypes

    def __call__(self, feeds: Trace, wanted: Sequence[str]) -> Trace:
        lowered = self._lowered
        if not lowered.outputs.keys() >= set(wanted):
            twin = self._tail.copy()
            twin.graph.outputs = [twin.find_tensor(name) for name in wanted]
            lowered = lower(twin)
        namespace: dict[str, Any] = {"math": math, "np": np, "Any": Any}
        exec(tail_source(lowered), namespace)
        try:
            answers = [namespace["tail"](call) for call in feeds]
        except (ArithmeticError, IndexError, ValueError) as error:
            message = f"the generated tail fails where onnxruntime runs: {error}"
            raise Mismatch(message, HELP) from None
        return [{n: np.asarray(call[n], self._dtypes[n]) for n in wanted} for call in answers]
