"""What onnxruntime computes for a result's cases, recorded once for all of a run's emitters."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from surgery.core.base.errors import NativeError
from surgery.core.contract.changes import Trace
from surgery.core.contract.emitters import Emission
from surgery.core.program import Program
from surgery.verification.executor import Executor
from surgery.verification.sampling import complete_feeds
from surgery.verification.tolerance import is_half

MOST_CASES = 32
MOST_EDGE_CASES = 12

_recordings: WeakKeyDictionary[Emission, list["Recording"]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Recording:
    """One case, from the first state on. The tail is not run."""

    feeds: Trace  # as a user of the generated code gives them
    answers: Trace  # every output of the model's own file
    is_edge: bool


def recordings_of(emission: Emission) -> list[Recording]:
    if emission not in _recordings:
        _recordings[emission] = _record(emission)
    return _recordings[emission]


def _record(emission: Emission) -> list[Recording]:
    program, recordings = emission.program, []
    cases = [(case, False) for case in _spread(emission.cases, MOST_CASES)]
    if not _computes_in_halves(program):
        cases += [(case, True) for case in _spread(emission.edge_cases, MOST_EDGE_CASES)]
    outputs = [tensor.name for tensor in program.graph.outputs]
    model_alone = replace(emission.bundle, tail=None)
    with Executor(model_alone, strict=False) as executor:
        for case, is_edge in cases:
            whole = [complete_feeds(program, call) for call in case]
            feeds = [{t.name: call[t.name] for t in program.inputs} for call in whole]
            # A case may have depended on a branch or a state that the verifier forced.
            with contextlib.suppress(NativeError):
                recordings.append(Recording(feeds, executor(feeds, outputs), is_edge))
    return recordings


def _spread(cases: Sequence[Trace], most: int) -> Sequence[Trace]:
    if len(cases) <= most:
        return cases
    return [cases[index * len(cases) // most] for index in range(most)]


def _computes_in_halves(program: Program) -> bool:
    """Generated code has 32-bit floats, which go on where those of 16 bits overflow or vanish."""
    return any(is_half(tensor) for half in program.halves for tensor in half.graph.all_tensors())
