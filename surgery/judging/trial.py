"""One model before the judge, whole or in pieces, and beside onnxruntime."""

import contextlib
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surgery.core.base.errors import NativeError
from surgery.core.contract.changes import Trace
from surgery.core.files.save import save
from surgery.core.graph import Array, Node, downstream, is_float, show_shape, upstream
from surgery.core.graph.names import match_name
from surgery.core.graph.randomness import holds_random
from surgery.core.program import Program
from surgery.core.values.bounds import Bounds
from surgery.judging.blind_spots import left_untried, scores_among, tells_little
from surgery.judging.judge import Failed, Failure, Judge
from surgery.judging.pieces import cut_out, holds_numbers
from surgery.judging.runs import choose_runs
from surgery.verification.agreement import Agreement
from surgery.verification.decisions import DECIDING_OPS
from surgery.verification.reference import Reference
from surgery.verification.samples import LabelledSamples

RUNS = 2  # of a whole model, on other values and, where they are free, at other sizes
MOSTLY = 0.5  # of an output's values


@dataclass(frozen=True)
class Piece:
    """What computes `outputs`. It starts at the tensors in `inputs`, or where the model does."""

    outputs: Sequence[str]
    inputs: Sequence[str] = ()


class Trial(contextlib.ExitStack):
    """`model` is a file, or a program that is written for the purpose, less its tail."""

    def __init__(
        self,
        judge: Judge,
        model: Path | Program,
        samples: LabelledSamples,
        tolerance: float | None,
        ranges: Mapping[str, Bounds] | None = None,
        runs: int = RUNS,
    ) -> None:
        super().__init__()
        self.judge = judge
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="surgery-")))
        self._path = (
            model if isinstance(model, Path) else save(model, self._folder / "model.onnx")[0]
        )
        self.reference = Reference(self._path, tolerance, strict=False)
        self.enter_context(self.reference.executor)
        self.program = self.reference.program
        self.program.ranges = dict(ranges or {})  # which no file holds
        self.runs = choose_runs(self.reference, samples, runs)
        self.run = 0  # the one that pieces are fed from
        self.largest_error, self.has_flipped_a_tie = 0.0, False
        self._drowned: set[str] = set()  # tensors that agreed only as noise moves them so far
        graph = self.program.graph
        self._draws = list(filter(holds_random, graph.nodes))
        self._behind_draws = downstream(graph, self._draws)

    def whole(self) -> Failure | None:
        """The file as it is, in every run. `run` is left at the first that fails."""
        for run in dict.fromkeys([self.run, *range(len(self.runs))]):
            self.run = run
            if failure := self._examine(Piece(self.reference.file.outputs), self._path):
                return failure
        return None

    def part(self, piece: Piece) -> Failure | None:
        tensors = self.reference.file.tensors
        outputs = [name for name in piece.outputs if holds_numbers(tensors[name])]
        return self._examine(Piece(outputs, piece.inputs), None) if outputs else None

    def first_wrong(self, names: Sequence[str]) -> str | None:
        """Of many tensors, by one call. Exposed like this, they are not fused."""
        names = self._comparable(names, Piece(names))
        with contextlib.suppress(NativeError):
            (expected,) = self.reference.executor([self.feeds], names)
            (actual,) = _Answers(self, Piece(names), None)([self.feeds], names)
            wrong = (n for n in names if self.reference.differs_plainly(n, expected[n], actual[n]))
            return next(wrong, None)
        return None

    def doubt(self) -> str:
        """Why it would show little that the whole file agrees, or an empty string."""
        if drowned := self._drowned.intersection(self.reference.file.outputs):
            return f'rounding alone changes "{min(drowned)}" beyond recognition'
        if nested := next((node for node in self._draws if node.bodies), None):
            return f"{nested} draws random numbers, so nothing inside it was compared"
        untried = left_untried(self.reference, self.runs)
        return untried and f"{untried}, so give it a telling sample with --inputs"

    @property
    def feeds(self) -> dict[str, Array]:
        return self.runs[self.run]

    def as_model(self, piece: Piece) -> tuple[Program, dict[str, Array]]:
        """With the inputs that it is given."""
        (inner,) = self.reference.executor([self.feeds], piece.inputs) if piece.inputs else [{}]
        program, given = cut_out(self.program, piece.outputs, inner), self.feeds | inner
        return program, {tensor.name: given[tensor.name] for tensor in program.graph.inputs}

    def nodes_of(self, piece: Piece) -> set[Node]:
        tensors = self.reference.file.tensors
        return upstream((tensors[n] for n in piece.outputs), {tensors[n] for n in piece.inputs})[0]

    def ask(self, piece: Piece, file: Path | None) -> dict[str, Array]:
        if file:
            return self.judge.run(file, {n: self.feeds[n] for n in self.reference.file.inputs})
        program, feeds = self.as_model(piece)
        return self.judge.run(save(program, self._folder / "piece.onnx")[0], feeds)

    def _examine(self, piece: Piece, file: Path | None) -> Failure | None:
        return self._compare(piece, file) or self._compare_scores(piece)

    def _compare(self, piece: Piece, file: Path | None) -> Failure | None:
        """A judge draws its own numbers, so what follows a draw is run again, fed with ours."""
        comparable = self._comparable(piece.outputs, piece)
        answers = _Answers(self, piece, file)
        try:
            if not comparable:
                answers([self.feeds], [])  # it still has to run
            else:
                agreement = self.reference.compare(answers, [self.feeds], comparable)
                if agreement.problem:
                    return Failure("wrong value", agreement.problem)
                self._take_note_of(agreement)
        except Failed as failed:
            return failed.failure
        drawn = [t.name for node in self._draws for t in node.outputs if t.name]
        rest = [name for name in piece.outputs if name not in (*comparable, *drawn)]
        rest = [name for name in rest if holds_numbers(self.reference.file.tensors[name])]
        if rest and not set(drawn).issubset(piece.inputs):
            return self._compare(Piece(rest, list(dict.fromkeys([*piece.inputs, *drawn]))), None)
        return None

    def _compare_scores(self, piece: Piece) -> Failure | None:
        """Those in front of outputs that tell little. The importer need not agree to show them."""
        graph = self.program.graph
        if not scores_among(self.nodes_of(piece), graph):
            return None
        values = self.reference.file.run(self.feeds, piece.outputs)
        compared = set(self._comparable(piece.outputs, piece)) - self._drowned
        blunt = [n for n in piece.outputs if n not in compared or tells_little(values[n])]
        scores = scores_among(self.nodes_of(Piece(blunt, piece.inputs)), graph)
        if set(scores).issubset(piece.outputs):
            return None
        failure = self._compare(Piece(scores, piece.inputs), None)
        return failure if failure and failure.kind == "wrong value" else None

    def _take_note_of(self, agreement: Agreement) -> None:
        self.largest_error = max(self.largest_error, agreement.largest_error)
        self.has_flipped_a_tie |= agreement.flipped
        (differences,) = agreement.differences
        self._drowned.update(name for name, found in differences.items() if found.unstable > MOSTLY)

    def _comparable(self, names: Iterable[str], piece: Piece) -> list[str]:
        tensors = self.reference.file.tensors
        if not self._draws:
            return list(names)
        draws = self.nodes_of(piece).intersection(self._draws)
        cut = {tensors[name] for name in piece.inputs}
        unsure = (n for n in names if tensors[n].producer in self._behind_draws)
        random = {name for name in unsure if upstream([tensors[name]], cut)[0] & draws}
        return [name for name in names if name not in random]


@dataclass(frozen=True)
class _Answers:
    """A `Runtime`: the judge's values for a piece, in the shapes and types that ONNX gives them."""

    trial: Trial
    piece: Piece
    file: Path | None

    def has_tensor(self, name: str) -> bool:
        """Asking for one costs a call, which only a tie within the piece is worth."""
        nodes = self.trial.nodes_of(self.piece)
        is_inside = self.trial.reference.file.tensors[name].producer in nodes
        return is_inside and any(node.op in DECIDING_OPS or node.op == "Cast" for node in nodes)

    def __call__(self, feeds: Trace, wanted: Sequence[str]) -> Trace:
        if set(wanted).issubset(self.piece.outputs):
            names, answers = self.piece.outputs, self.trial.ask(self.piece, self.file)
        else:
            names, answers = wanted, self.trial.ask(Piece(wanted, self.piece.inputs), None)
        found = {name: match_name(name, answers) for name in names}
        if missing := [name for name in names if found[name] is None]:
            raise Failed(Failure("refusal", f'it gives no output "{missing[0]}"'))
        (expected,) = self.trial.reference.executor(feeds, wanted) if wanted else [{}]
        return [{n: _as_in_onnx(n, answers[found[n] or n], expected[n]) for n in wanted}]


def _as_in_onnx(name: str, value: Array, expected: Array) -> Array:
    """The right values in the right order count, whatever their shape or type."""
    if not isinstance(expected, np.ndarray):
        raise Failed(Failure("refusal", f'"{name}" is no tensor, so no judge can hand it over'))
    if value.size != expected.size:
        shapes = show_shape(value.shape), show_shape(expected.shape)
        problem = "has the shape {} where {} is expected".format(*shapes)
        raise Failed(Failure("wrong value", f'"{name}" {problem}'))
    is_text = expected.dtype.kind == "O"
    if value.dtype.kind not in ("SU" if is_text else "biuf"):
        raise Failed(Failure("wrong value", f'"{name}" holds values of the type {value.dtype}'))
    with np.errstate(all="ignore"):
        converted = value.astype(expected.dtype)
    is_exact = is_text or is_float(expected.dtype) or np.array_equal(converted, value)
    return (converted if is_exact else value).reshape(expected.shape)
