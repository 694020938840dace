"""Puts the probes before a judge, several in one model where it takes them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import ModelProto

from surgery.core.base.errors import SurgeryError
from surgery.core.files.load import from_proto
from surgery.core.graph import Array
from surgery.core.graph.weights import onnx_dtype
from surgery.judging.hearing import failure_on_simplest, working_opset
from surgery.judging.judge import Failure, Judge
from surgery.judging.probing.graphs import Probe, feature, probes_by_op
from surgery.judging.trial import Trial

USUAL_OPSET = 13
OPSETS = range(9, 24)
MOST_TOGETHER = 8
CHANCES = 2  # the forms that an op may fail in before it counts as missing
DTYPES = ("bool", "float16", "float64", "int8", "int32", "int64", "uint8")
RANKS = (5, 6, 8)
ROWS = np.array([[0, 1, 1], [1, 0, 1]], np.float32)  # which every type holds


@dataclass
class Survey:
    """Each probe that was judged has its failure, or None if it worked."""

    opset: int
    opsets: range
    ops: dict[str, list[Probe]] = field(default_factory=dict)
    failures: dict[Probe, Failure | None] = field(default_factory=dict)
    features: dict[str, Failure | None] = field(default_factory=dict)

    def has(self, op: str) -> bool:
        """Whether it works in some form."""
        return any(probe in self.failures and not self.failures[probe] for probe in self.ops[op])


def take_survey(judge: Judge) -> Survey:
    opset = working_opset(judge, USUAL_OPSET)
    survey = Survey(opset, _working_opsets(judge, opset))
    for probe in _features(opset):
        survey.features |= {p.call: found for p, found in _judged(judge, [probe])}
    survey.ops = probes_by_op(opset, survey.opsets)
    for turn in range(CHANCES):
        unproven = (probes for op, probes in survey.ops.items() if not survey.has(op))
        survey.failures |= _judged(judge, [probes[turn] for probes in unproven if probes[turn:]])
    forms = (probe for op, probes in survey.ops.items() if survey.has(op) for probe in probes)
    survey.failures |= _judged(judge, [probe for probe in forms if probe not in survey.failures])
    return survey


def _working_opsets(judge: Judge, usual: int) -> range:
    """Those between the oldest and the newest that work are taken to work too."""
    oldest, newest = (
        next(opset for opset in order if opset == usual or not failure_on_simplest(judge, opset))
        for order in (OPSETS, reversed(OPSETS))
    )
    return range(oldest, newest + 1)


def _features(opset: int) -> Iterator[Probe]:
    def of_rows(name: str, body: str, inputs: str = "", outputs: str = "", **feeds: Array) -> Probe:
        graph = f"g (float[2,3] x{inputs}) => (float[2,3] y{outputs}) {{ {body} }}"
        return feature(name, graph, opset, x=ROWS, **feeds)

    constant = "y = Relu(x) k = Constant<value=float[1] {3}>()"
    yield of_rows("a constant output", constant, outputs=", float[1] k")
    yield of_rows("an unread input", "y = Relu(x)", ", float[2,3] unread", unread=ROWS)
    free = "g (float[N,M] x) => (float[N,M] y) { r = Relu(x) s = Shape(x) y = Reshape(r, s) }"
    yield feature("free sizes", free, opset, x=ROWS)
    for name in DTYPES:
        there_and_back = f"t = Cast<to={onnx_dtype(name)}>(x) y = Cast<to=1>(t)"
        yield of_rows(f"{name} inside", there_and_back)
        spelt = {"float64": "double"}.get(name, name)
        graph = f"g ({spelt}[2,3] x) => (float[2,3] y) {{ t = Cast<to=1>(x) y = Relu(t) }}"
        yield feature(f"{name} as an input", graph, opset, x=ROWS.astype(name))
    for rank in RANKS:
        shape = [2, *[1] * (rank - 2), 3]
        graph = f"g (float{shape} x) => (float{shape} y) {{ y = Relu(x) }}"
        yield feature(f"rank {rank}", graph, opset, x=ROWS.reshape(shape))


def _judged(judge: Judge, probes: Sequence[Probe]) -> Iterator[tuple[Probe, Failure | None]]:
    """A probe that onnxruntime cannot run proves nothing, and is left out."""
    waiting = []
    for _, alike in itertools.groupby(sorted(probes, key=_opset_of), _opset_of):
        group = list(alike)
        waiting += [group[at : at + MOST_TOGETHER] for at in range(0, len(group), MOST_TOGETHER)]
    while waiting:
        group = waiting.pop(0)
        judge.task = f"probing {group[0]}" + (f" and {len(group) - 1} more" if group[1:] else "")
        try:
            failure = _run_together(judge, group)
        except _Unrunnable:
            waiting[:0] = [[probe] for probe in group] if group[1:] else []
            continue
        if not failure or len(group) == 1:
            yield from ((probe, failure) for probe in group)
            continue
        named = [p for at, p in enumerate(group) if _prefix(at) in failure.words + failure.log]
        first = named if len(named) == 1 else group[: len(group) // 2]
        waiting[:0] = [first, [probe for probe in group if probe not in first]]


class _Unrunnable(Exception):
    """onnxruntime refuses one of the probes."""


def _run_together(judge: Judge, probes: Sequence[Probe]) -> Failure | None:
    model = ModelProto()
    feeds: dict[str, Array] = {}
    for at, probe in enumerate(probes):
        prefix = _prefix(at) if probes[1:] else ""
        own = onnx.compose.add_prefix(probe.model, prefix)
        if at:
            model.graph.MergeFrom(own.graph)
        else:
            model.CopyFrom(own)
        feeds |= {prefix + name: value for name, value in probe.feeds.items()}
    try:
        trial = Trial(judge, from_proto(model), {"a probe": [feeds]}, None, runs=1)
    except SurgeryError:
        raise _Unrunnable from None
    with trial:
        return trial.whole()


def _prefix(place: int) -> str:
    return f"probe{place}_"


def _opset_of(probe: Probe) -> int:
    return probe.model.opset_import[0].version
