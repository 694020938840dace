"""Finds a conversion that runs and matches, or else the node that stands in its way."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from surgery.core.base.errors import NativeError, RuntimeTooOld, SurgeryError
from surgery.core.contract.changes import Trace
from surgery.core.contract.emitters import Mismatch
from surgery.emit.tflite.conversion import Unconvertible, convert
from surgery.emit.tflite.reference import EmittedReference
from surgery.emit.tflite.trimming import trim
from surgery.tflite import tools
from surgery.tflite.interpreters import Interpreter
from surgery.tflite.labels import Labels
from surgery.verification.agreement import TIE_NOTE
from surgery.verification.bisection import Bisection, Starts
from surgery.verification.decisions import Decisions

UNFUSED_NOTE = "onnx2tf's fusions broke this model, so it was converted node by node"
# Converted in all, at about a hundred a second. Nodes are counted so that the outcome repeats.
MOST_NODES_BISECTED = 5000


@dataclass
class ConvertedFile:
    """A `Runtime`. Each set of tensors is read from a copy that is trimmed to give just those."""

    path: Path
    labels: Labels
    outputs: list[str]
    reference: EmittedReference
    kind: type[Interpreter]
    keep_names: bool
    copies: dict[tuple[str, ...], Interpreter] = field(default_factory=dict)

    def has_tensor(self, name: str) -> bool:
        return name in self.outputs

    def __call__(self, feeds: Trace, wanted: Sequence[str]) -> Trace:
        answers = self.trimmed_to(wanted).run(feeds)
        return [{n: self.reference.as_in_onnx(n, call[n]) for n in wanted} for call in answers]

    def trimmed_to(self, wanted: Sequence[str]) -> Interpreter:
        if tuple(wanted) not in self.copies:
            path = self.path.with_suffix(f".{len(self.copies)}.tflite")
            outputs = {self.outputs.index(name): name for name in wanted}
            ports = self.reference.file.inputs, outputs
            contents = tools.call(trim, self.path, path, *ports, self.labels, self.keep_names)
            self.copies[tuple(wanted)] = self.kind(path, contents)
        return self.copies[tuple(wanted)]


class Translation:
    """onnx2tf fuses no pattern across a tensor that is an output. So where its fusions go wrong,
    every tensor is exposed for the conversion, and those outputs are trimmed off afterwards.
    Exposing fewer serves to compare around a tie, and to bisect for the first bad node.
    """

    def __init__(
        self,
        reference: EmittedReference,
        kind: type[Interpreter],
        folder: Path,
        keep_names: bool,
        progress: Callable[[str], None],
    ) -> None:
        self.notes: list[str] = []
        self._reference, self._kind, self._folder = reference, kind, folder
        self._keep_names, self._progress = keep_names, progress
        self._nodes = reference.program.graph.nodes
        self._starts = Starts(reference.program.graph, self._nodes)

    def find(self) -> ConvertedFile:
        outputs, count = self._reference.file.outputs, len(self._nodes)
        try:
            self._reference.file.load()
        except RuntimeTooOld as error:
            message = f"a .tflite has nothing to be compared with, as {error.message}"
            raise SurgeryError(message, "upgrade onnxruntime, or export an earlier opset") from None
        except NativeError as error:
            message = f"a .tflite has nothing to be compared with ({error.message})"
            raise SurgeryError(message, "export a model that onnxruntime can run") from None
        self._progress(f"converting {count:,} nodes to .tflite")
        try:
            return self._attempt(outputs, [])
        except (Mismatch, NativeError) as error:
            fused = error
        self._progress(f"{fused.message}; trying other conversions")
        cut = Decisions(self._reference.program.graph).cut(self._reference.executor.has_tensor)
        if cut and isinstance(fused, Mismatch):
            with contextlib.suppress(Mismatch, NativeError):
                return self._attempt(outputs, cut)
        try:
            return self._attempt(outputs, self._starts.computed(count), UNFUSED_NOTE)
        except Unconvertible:  # which the many outputs alone can cause
            raise Mismatch(self._blame(fused.message, unfused=False)) from None
        except (Mismatch, NativeError) as error:
            raise Mismatch(self._blame(error.message, unfused=True)) from None

    def _attempt(
        self, wanted: Sequence[str], exposed: Sequence[str], note: str = ""
    ) -> ConvertedFile:
        order = list(dict.fromkeys([*wanted, *exposed]))
        path, labels = convert(self._reference.program, order, self._folder)
        converted = ConvertedFile(
            path, labels, order, self._reference, self._kind, self._keep_names
        )
        agreement = self._reference.compare(converted, self._reference.feeds, wanted)
        if agreement.problem:
            problem = f"{agreement.problem} (at call {agreement.call + 1})"
            raise Mismatch(f"{self._kind.name} runs it, but {problem}")
        if agreement.flipped:
            self.notes.append(f"in the .tflite, {TIE_NOTE}")
        if note:
            self.notes.append(note)
        return converted

    def _blame(self, failure: str, *, unfused: bool) -> str:
        """Bisect for the shortest start of the model that fails."""
        if not self._nodes:
            return f"the .tflite fails: {failure}"
        search, converted = Bisection(0, len(self._nodes), failure), []

        def attempt(count: int) -> str | None:
            converted.append(count)
            self._progress(f"{search.failure}; trying the first {count:,} nodes")
            exposed = self._starts.computed(count) if unfused else []
            try:
                self._attempt(self._starts.frontier(count), exposed)
            except (Mismatch, NativeError) as error:
                return error.message
            return None

        search.narrow(attempt, may_try=lambda count: sum(converted) + count <= MOST_NODES_BISECTED)
        first, last = self._nodes[search.works], self._nodes[search.fails - 1]
        place = f"at {last}" if first is last else f"between {first} and {last}"
        return f"the .tflite goes wrong {place}: {search.failure}"
