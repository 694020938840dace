"""`check --judge`, and the judge's last word on what `fix` has written."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx
import onnx.parser

from surgery.checker import Diagnostic
from surgery.core.base.errors import SurgeryError
from surgery.core.files.load import from_proto
from surgery.core.files.save import save
from surgery.judging.judge import Failure, Judge, OutOfCalls
from surgery.judging.narrowing import RULE, Fault, find_fault, smallest_piece
from surgery.judging.pieces import live_nodes
from surgery.judging.trial import RUNS, Piece, Trial
from surgery.verification.agreement import TIE_NOTE
from surgery.verification.samples.arrays import save_arrays

# The one that most importers take comes first, and then the newer before the older.
OPSETS = (13, 17, 11, 9)
# A run asks for the outputs and for the scores before them. A draw doubles that, and so does a tie.
CALLS_OF_A_HEARING = 8 * RUNS
PREDICTIONS = ("faulty-form", "unsupported-op")
OVERRULED = "the judge got this model right, on the inputs that it was given"
SIMPLEST = "simplest (float[1,2,3,4] x) => (float[1,2,3,4] y) { y = Relu(x) }"
MORE_CALLS = "allow more calls with --judge-calls"


@dataclass(frozen=True)
class Hearing:
    """What the judge made of one file."""

    judge: str
    calls: int  # so far, those of planning included
    runs: int
    largest_error: float
    has_flipped_a_tie: bool
    finding: Diagnostic | None
    doubt: str = ""  # why it shows little that there is no finding

    @property
    def is_convincing(self) -> bool:
        return not self.finding and not self.doubt

    def as_json(self) -> dict[str, Any]:
        facts = {"name": self.judge, "agrees": not self.finding, "calls": self.calls}
        if not self.finding:
            facts |= {"runs": self.runs, "error": self.largest_error}
        if self.doubt:
            facts["doubt"] = self.doubt
        return facts

    def applied_to(self, findings: Iterable[Diagnostic]) -> list[Diagnostic]:
        """A target's lists of ops and forms only predict, so a judge that agrees overrules them."""
        if self.finding:
            return [self.finding, *findings]
        if self.doubt:
            return list(findings)
        return [
            replace(found, severity="warning", help=OVERRULED)
            if found.severity == "error" and found.rule in PREDICTIONS
            else found
            for found in findings
        ]

    def sentence(self) -> str:
        runs = "one run" if self.runs == 1 else f"{self.runs} runs"
        error = f"the largest error in {runs} is {self.largest_error:.1e}"
        parts = [f'the judge "{self.judge}" ran this model: {error} ({self.calls} calls in all)']
        if self.has_flipped_a_tie:
            parts.append(f"in it, {TIE_NOTE}")
        if self.doubt:
            parts.append(f"but {self.doubt}")
        return "; ".join(parts)


def model_of(graph: str, opset: int) -> onnx.ModelProto:
    """From ONNX's text format, with the oldest IR version that serves."""
    opsets = [onnx.helper.make_opsetid("", opset)]
    version = max(onnx.helper.find_min_ir_version_for(opsets), 4)
    parsed = onnx.parser.parse_graph(graph)
    return onnx.helper.make_model(parsed, opset_imports=opsets, ir_version=version)


def failure_on_simplest(judge: Judge, opset: int) -> Failure | None:
    judge.task = f"trying a single Relu of opset {opset}"
    with Trial(judge, from_proto(model_of(SIMPLEST, opset)), {}, None, runs=1) as trial:
        return trial.whole()


def working_opset(judge: Judge, own: int) -> int:
    """`own`, if the judge runs the simplest model of that. A judge that runs none is a mistake."""
    failures: list[Failure] = []
    for opset in dict.fromkeys([min(max(own, 7), onnx.defs.onnx_opset_version()), *OPSETS]):
        if not (failure := failure_on_simplest(judge, opset)):
            return opset if failures else own
        failures.append(failure)
        if failure.kind == "hang":
            break
    raise SurgeryError(
        f"the judge fails on the simplest model, a single Relu: {failures[-1].words}",
        "it is run as COMMAND MODEL.onnx INPUTS.npz OUTPUTS.npz, in a folder of its own, and has "
        "to write each output by name; if it is only slow, raise --judge-timeout",
    )


def hear(trial: Trial, *, narrow: bool, help: str = "", save_as: Path | None = None) -> Hearing:
    """With `narrow`, a fault is traced to its piece, which is written to `save_as` if given."""
    judge, failure, finding = trial.judge, None, None
    judge.task = "the whole model"
    try:
        if failure := trial.whole():
            finding = Fault(failure).finding(help=help)
        if failure and narrow:
            finding = _narrowed(trial, failure, help, save_as)
    except OutOfCalls:
        unheard = Diagnostic(RULE, "error", None, "the judge's calls ran out before it had decided")
        finding = replace(finding or unheard, help=MORE_CALLS)
    errors = trial.largest_error, trial.has_flipped_a_tie
    doubt = "" if finding else trial.doubt()
    return Hearing(judge.name, judge.calls, len(trial.runs), *errors, finding, doubt)


def _narrowed(trial: Trial, failure: Failure, help: str, save_as: Path | None) -> Diagnostic:
    opset = trial.program.opset
    if (other := working_opset(trial.judge, opset)) != opset:
        advice = f"it takes no model of opset {opset}, and does take opset {other}"
        return Fault(failure).finding(help="; ".join(filter(None, [advice, help])))
    fault = find_fault(trial, failure)
    piece = smallest_piece(trial, fault)
    if save_as:
        _save_piece(trial, piece, save_as)
    inside = trial.nodes_of(piece) - {fault.node} if fault.node else set()
    return fault.finding([n for n in live_nodes(trial.program.graph) if n in inside], help)


def _save_piece(trial: Trial, piece: Piece, path: Path) -> None:
    program, feeds = trial.as_model(piece)
    (expected,) = trial.reference.executor([trial.feeds], piece.outputs)
    save(program, path)
    save_arrays(path.with_suffix(".inputs.npz"), feeds)
    save_arrays(path.with_suffix(".expected.npz"), expected)
