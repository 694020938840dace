"""The calls on which generated code is compared, with what the ONNX files give for them."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from surgery.core.base.errors import NativeError
from surgery.core.contract.changes import Trace
from surgery.core.contract.emitters import Emission
from surgery.emit.running.recording import Recording, recordings_of
from surgery.emit.shared.state import State, state_of
from surgery.verification.executor import Executor


@dataclass(frozen=True)
class Run:
    """Calls in a row. A whole model starts them from its first state."""

    feeds: Trace
    expected: Trace
    with_state: Trace  # the feeds, and the state that each call starts from
    is_edge: bool


def tail_runs(emission: Emission, tail: Executor) -> list[Run]:
    runs, file = [], tail.files[0]
    for case in recordings_of(emission):
        for given, answers in zip(case.feeds, case.answers, strict=True):
            feeds = [{name: (given | answers)[name] for name in file.inputs}]
            with contextlib.suppress(NativeError):
                runs.append(Run(feeds, tail(feeds, file.outputs), feeds, case.is_edge))
    return runs


def model_runs(emission: Emission, whole: Executor) -> list[Run]:
    runs, states = [], state_of(emission.program)
    names = [tensor.name for tensor in emission.program.outputs]
    first = {state.input.name: state.initial_values(1) for state in states}
    for case in (until_full(case, states) for case in recordings_of(emission)):
        with contextlib.suppress(NativeError):
            answers = whole(case.feeds, names) if emission.program.tail else case.answers
            expected = [{name: call[name] for name in names} for call in answers]
            later = ({s.input.name: call[s.output.name] for s in states} for call in case.answers)
            given = [call | held for call, held in zip(case.feeds, [first, *later], strict=False)]
            runs.append(Run(case.feeds, expected, given, case.is_edge))
    return [run for run in runs if run.feeds]


def until_full(case: Recording, states: Sequence[State]) -> Recording:
    fits = [not any(s.overflows(call[s.output.name]) for s in states) for call in case.answers]
    count = [*fits, False].index(False)
    return replace(case, feeds=case.feeds[:count], answers=case.answers[:count])
