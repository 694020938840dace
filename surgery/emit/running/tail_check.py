"""Compares a generated tail, or a whole model's code, with the ONNX files."""

import contextlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from surgery.core.base.errors import NativeError, SurgeryError
from surgery.core.contract.bundle import Bundle
from surgery.core.contract.changes import Trace
from surgery.core.contract.emitters import Emission, Mismatch
from surgery.core.contract.footprint import Footprint
from surgery.core.graph import Array
from surgery.core.program import Program
from surgery.emit.lowering.statements import Lowered
from surgery.emit.lowering.values import is_beyond_32_bits
from surgery.emit.running.hosts import Host, OverCapacity, Subject, TailError
from surgery.emit.running.limits import is_undefined, passes_integer_limit
from surgery.emit.running.runs import Run, model_runs, tail_runs
from surgery.emit.running.toolchains import HostFailure
from surgery.rewrite import Builder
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
    lowered: Lowered | None
    write: Callable[[Program, Path], "Code"]
    is_capped: bool = False  # some buffers are smaller than an input can need
    state_batch: int = 2  # at which its state is tried, if the batch is free
    report: Mapping[str, Any] = field(default_factory=dict)  # for the manifest
    footprints: Sequence[Footprint] = ()


class TailCheck:
    """It is also the `Runtime` that is compared. `start` gives a host for another subject."""

    def __init__(
        self, emission: Emission, code: Code, host: Host, start: Callable[[Subject], Host]
    ) -> None:
        self._emission, self._code, self._host, self._start = emission, code, host, start
        self._resources = contextlib.ExitStack()
        self._twins: dict[tuple[str, ...], tuple[Host, Subject]] = {}
        halves = code.subject.computed.halves if code.lowered else ()
        self._dtypes = {t.name: t.dtype for half in halves for t in half.graph.own_tensors()}

    def compare(self) -> int:
        """Raises at a mismatch, and otherwise counts the calls that were compared."""
        emission, lowered, subject = self._emission, self._code.lowered, self._code.subject
        if not lowered:
            return 0
        tolerances = Tolerances([emission.program], emission.tolerance)
        bundle = emission.bundle if subject.is_whole else Bundle(emission.bundle.tail or Path())
        with self._resources, Executor(bundle, strict=False) as reference:
            runs = (model_runs if subject.is_whole else tail_runs)(emission, reference)
            ordinary = [call for run in runs if not run.is_edge for call in run.expected]
            names = (tensor.name for tensor in subject.computed.outputs)
            sizes = {name: UsualSize([each[name] for each in ordinary]) for name in names}
            compared = 0
            for run in runs:
                base = AT_AN_EDGE if run.is_edge else NO_EXPECTATION
                known = {name: base._replace(usual=size) for name, size in sizes.items()}
                comparison = Comparison(reference, self, tolerances, known)
                compared += len(run.feeds) if self._agrees(comparison, lowered, run) else 0
        return compared

    def has_tensor(self, name: str) -> bool:
        return name in self._dtypes

    def __call__(self, feeds: Trace, wanted: Sequence[str]) -> Trace:
        """For inner tensors, a copy of the code that gives them out is written and built."""
        inner = tuple(name for name in wanted if name not in feeds[0])
        try:
            if inner and inner not in self._twins:
                self._twins[inner] = self._twin(inner)
            host, twin = self._twins.get(inner, (self._host, self._code.subject))
            calls = [
                call | own for call, own in zip(feeds, _answers(host, twin, feeds), strict=True)
            ]
        except (HostFailure, SurgeryError, TailError) as error:
            raise NativeError(str(error)) from None
        return [{name: self._as_declared(name, call[name]) for name in wanted} for call in calls]

    def _agrees(self, comparison: Comparison, lowered: Lowered, run: Run) -> bool:
        """False where nothing can be asked of the code."""
        code, given = self._code, (value for call in run.with_state for value in call.values())
        if code.language == "C#" and any(map(is_beyond_32_bits, given)):
            return False  # its inputs are arrays of int
        try:
            answers = _answers(self._host, code.subject, run.feeds)
        except TailError as error:
            if isinstance(error, OverCapacity) and code.is_capped:
                return False
            if any(passes_integer_limit(lowered, call) for call in run.with_state):
                if not run.is_edge:
                    self._emission.conditions.append(
                        f"the generated {code.language} reports an error when an integer is too "
                        "large for it, which happens on ordinary inputs"
                    )
                return False
            problem = f"it fails where onnxruntime runs: {error}"
        else:
            actual = [
                {
                    n: _with_rank(self._as_declared(n, have[n]), value.ndim)
                    for n, value in want.items()
                }
                for want, have in zip(run.expected, answers, strict=True)
            ]
            problem = comparison.of(run.feeds, run.expected, actual).problem
        if not problem:
            return True
        if run.is_edge and lowered.conditions:
            return False
        if any(is_undefined(lowered, call) for call in run.with_state):
            return False
        what, reasons = "" if code.subject.is_whole else " tail", [problem, *lowered.conditions]
        raise Mismatch(f"in the generated {code.language}{what}, {'; '.join(reasons)}", HELP)

    def _twin(self, wanted: Sequence[str]) -> tuple[Host, Subject]:
        program = self._emission.program.copy()
        if self._code.subject.is_whole:
            _give_out(program, wanted)
        elif program.tail:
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


def _answers(host: Host, subject: Subject, feeds: Trace) -> Trace:
    if subject.is_whole:
        host.restart(subject)
    return [host.tail(subject, call) for call in feeds]


def _give_out(program: Program, names: Sequence[str]) -> None:
    """State gets an output of its own, as the code does not show it."""
    for wire in [wire for wire in program.state if wire.output in names]:
        new = Builder(program, "next").op("Identity", program.find_tensor(wire.output))
        program.graph.outputs.append(new)
        program.state[program.state.index(wire)] = replace(wire, output=new.name)
    program.internal_outputs -= set(names)
    for half in program.halves:
        own = {tensor.name: tensor for tensor in half.graph.own_tensors()}
        shown = {tensor.name for tensor in program.outputs}
        half.graph.outputs += [own[name] for name in names if name in own and name not in shown]


def _with_rank(value: Array, rank: int) -> Array:
    """C gives an axis that a branch has squeezed away the size 1."""
    while value.ndim > rank and len(value) == 1:
        value = value[0, ...]
    return value
