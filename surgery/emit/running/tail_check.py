"""Compares a generated tail with the tail's ONNX file."""

import contextlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from surgery.core.base.errors import NativeError, SurgeryError
from surgery.core.contract.bundle import Bundle
from surgery.core.contract.changes import Trace
from surgery.core.contract.emitters import Emission, Mismatch
from surgery.core.graph import Array
from surgery.core.program import Program
from surgery.emit.lowering.statements import LoweredTail
from surgery.emit.lowering.values import is_beyond_32_bits
from surgery.emit.running.hosts import Host, OverCapacity, Subject, TailError
from surgery.emit.running.limits import is_undefined, passes_integer_limit
from surgery.emit.running.recording import recordings_of
from surgery.emit.running.toolchains import HostFailure
from surgery.verification.agreement import Comparison
from surgery.verification.comparison import AT_AN_EDGE, NO_EXPECTATION, UsualSize
from surgery.verification.executor import Executor
from surgery.verification.tolerance import Tolerances

HELP = "leave out --emit and run the ONNX files"


@dataclass(frozen=True)
class Code:
    """What an emitter has written. `write` does the same for another program and path."""

    language: str
    subject: Subject
    lowered: LoweredTail | None
    write: Callable[[Program, Path], "Code"]
    is_capped: bool = False  # some buffers are smaller than an input can need
    state_batch: int = 2  # at which its state is tried, if the batch is free
    report: Mapping[str, Any] = field(default_factory=dict)  # for the manifest


class TailCheck:
    """It is also the `Runtime` that is compared. `start` gives a host for another subject."""

    def __init__(
        self, emission: Emission, code: Code, host: Host, start: Callable[[Subject], Host]
    ) -> None:
        self._emission, self._code, self._host, self._start = emission, code, host, start
        self._resources = contextlib.ExitStack()
        self._twins: dict[tuple[str, ...], tuple[Host, Subject]] = {}
        tensors = code.subject.tail.own_tensors() if code.lowered else ()
        self._dtypes = {tensor.name: tensor.dtype for tensor in tensors}

    def compare(self) -> int:
        """Raises at a mismatch, and otherwise counts the calls that were compared."""
        emission, lowered = self._emission, self._code.lowered
        if not lowered or not emission.bundle.tail:
            return 0
        tolerances = Tolerances([emission.program], emission.tolerance)
        with self._resources, Executor(Bundle(emission.bundle.tail), strict=False) as reference:
            calls = self._calls(reference, lowered)
            ordinary = [expected for _, expected, is_edge in calls if not is_edge]
            sizes = {n: UsualSize([each[n] for each in ordinary]) for n in lowered.outputs}
            compared = 0
            for feeds, expected, is_edge in calls:
                base = AT_AN_EDGE if is_edge else NO_EXPECTATION
                known = {n: base._replace(usual=size) for n, size in sizes.items()}
                comparison = Comparison(reference, self, tolerances, known)
                compared += self._agrees(comparison, lowered, feeds, expected, is_edge)
        return compared

    def has_tensor(self, name: str) -> bool:
        return name in self._dtypes

    def __call__(self, feeds: Trace, wanted: Sequence[str]) -> Trace:
        """For inner tensors, a copy of the tail that gives them out is written and built."""
        inner = tuple(name for name in wanted if name not in feeds[0])
        try:
            if inner and inner not in self._twins:
                self._twins[inner] = self._twin(inner)
            host, twin = self._twins.get(inner, (self._host, self._code.subject))
            calls = [call | host.tail(twin, call) for call in feeds]
        except (HostFailure, SurgeryError, TailError) as error:
            raise NativeError(str(error)) from None
        return [{name: self._as_declared(name, call[name]) for name in wanted} for call in calls]

    def _calls(
        self, reference: Executor, lowered: LoweredTail
    ) -> list[tuple[dict[str, Array], dict[str, Array], bool]]:
        calls = []
        for case in recordings_of(self._emission):
            for given, answers in zip(case.feeds, case.answers, strict=True):
                feeds = {name: (given | answers)[name] for name in lowered.inputs}
                with contextlib.suppress(NativeError):
                    (expected,) = reference([feeds], list(lowered.outputs))
                    calls.append((feeds, expected, case.is_edge))
        return calls

    def _agrees(
        self,
        comparison: Comparison,
        lowered: LoweredTail,
        feeds: dict[str, Array],
        expected: dict[str, Array],
        is_edge: bool,
    ) -> bool:
        """False where nothing can be asked of the code."""
        code = self._code
        if code.language == "C#" and any(map(is_beyond_32_bits, feeds.values())):
            return False  # its inputs are arrays of int
        try:
            answers = self._host.tail(code.subject, feeds)
        except TailError as error:
            if isinstance(error, OverCapacity) and code.is_capped:
                return False
            if passes_integer_limit(lowered, feeds):
                if not is_edge:
                    self._emission.conditions.append(
                        f"the generated {code.language} reports an error when an integer is too "
                        "large for it, which happens on ordinary inputs"
                    )
                return False
            problem = f"it fails where onnxruntime runs: {error}"
        else:
            actual = {
                name: _with_rank(self._as_declared(name, answers[name]), value.ndim)
                for name, value in expected.items()
            }
            problem = comparison.of([feeds], [expected], [actual]).problem
        if not problem:
            return True
        if is_undefined(lowered, feeds) or (is_edge and lowered.conditions):
            return False
        reasons = "; ".join([problem, *lowered.conditions])
        raise Mismatch(f"in the generated {code.language} tail, {reasons}", HELP)

    def _twin(self, wanted: Sequence[str]) -> tuple[Host, Subject]:
        program = self._emission.program.copy()
        assert program.tail
        program.tail.graph.outputs = [program.tail.find_tensor(name) for name in wanted]
        folder = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="surgery-"))
        twin = self._code.write(program, Path(folder, "twin.onnx")).subject
        return self._resources.enter_context(contextlib.closing(self._start(twin))), twin

    def _as_declared(self, name: str, value: Array) -> Array:
        """An integer that its type cannot hold stays as it is, and so differs."""
        value = np.asarray(value)
        with np.errstate(all="ignore"):
            declared = value.astype(self._dtypes[name] or value.dtype)
        return declared if value.dtype.kind == "f" or np.all(declared == value) else value


def _with_rank(value: Array, rank: int) -> Array:
    """C gives an axis that a branch has squeezed away the size 1."""
    while value.ndim > rank and len(value) == 1:
        value = value[0, ...]
    return value
