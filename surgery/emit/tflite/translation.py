"""Finds a conversion that runs and matches, or else the node that stands in its way."""

import bisect
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from surgery.core.base.errors import NativeError
from surgery.core.contract.changes import Trace
from surgery.core.contract.emitters import Mismatch
from surgery.emit.tflite import tools
from surgery.emit.tflite.conversion import Unconvertible, convert
from surgery.emit.tflite.flatbuffer import trim
from surgery.emit.tflite.interpreters import Interpreter
from surgery.emit.tflite.reference import Reference
from surgery.verification.agreement import TIE_NOTE
from surgery.verification.decisions import Decisions

UNFUSED_NOTE = "onnx2tf's fusions broke this model, so it was converted node by node"


@dataclass
class _ConvertedFile:
    """A `Runtime`. Each set of tensors is read from a copy that is trimmed to give just those."""

    path: Path
    outputs: list[str]
    reference: Reference
    kind: type[Interpreter]
    copies: dict[tuple[str, ...], Interpreter] = field(default_factory=dict)

    def has_tensor(self, name: str) -> bool:
        return name in self.outputs

    def __call__(self, feeds: Trace, wanted: Sequence[str]) -> Trace:
        answers = self.trimmed_to(wanted).run(feeds)
        return [{n: self.reference.as_in_onnx(n, call[n]) for n in wanted} for call in answers]

    def trimmed_to(self, wanted: Sequence[str]) -> Interpreter:
        if tuple(wanted) not in self.copies:
            path = self.path.with_name(f"trimmed{len(self.copies)}.tflite")
            outputs = {self.outputs.index(name): name for name in wanted}
            contents = tools.call(trim, self.path, path, self.reference.file.inputs, outputs)
            self.copies[tuple(wanted)] = self.kind(path, contents)
        return self.copies[tuple(wanted)]


class Translation:
    """onnx2tf fuses no pattern across a tensor that is an output. So where its fusions go wrong,
    every tensor is exposed for the conversion, and those outputs are trimmed off afterwards.
    Exposing fewer serves to compare around a tie, and to bisect for the first bad node.
    """

    def __init__(self, reference: Reference, kind: type[Interpreter], folder: Path) -> None:
        self.notes: list[str] = []
        self._reference, self._kind, self._folder = reference, kind, folder
        self._nodes = reference.program.graph.nodes

    def find(self) -> Interpreter:
        outputs = self._reference.file.outputs
        try:
            return self._attempt(outputs, [])
        except (Mismatch, NativeError) as error:
            fused = error
        cut = Decisions(self._reference.program.graph).cut(self._reference.executor.has_tensor)
        if cut and isinstance(fused, Mismatch):
            with contextlib.suppress(Mismatch, NativeError):
                return self._attempt(outputs, cut)
        try:
            return self._attempt(outputs, self._computed(len(self._nodes)), UNFUSED_NOTE)
        except Unconvertible:  # which the many outputs alone can cause
            raise Mismatch(self._blame(fused.message, unfused=False)) from None
        except (Mismatch, NativeError) as error:
            raise Mismatch(self._blame(error.message, unfused=True)) from None

    def _attempt(
        self, wanted: Sequence[str], exposed: Sequence[str], note: str = ""
    ) -> Interpreter:
        order = list(dict.fromkeys([*wanted, *exposed]))
        path = convert(self._reference.program, order, self._folder)
        converted = _ConvertedFile(path, order, self._reference, self._kind)
        agreement = self._reference.compare(converted, wanted)
        if agreement.problem:
            problem = f"{agreement.problem} (at call {agreement.call + 1})"
            raise Mismatch(f"{self._kind.name} runs it, but {problem}")
        if agreement.flipped:
            self.notes.append(f"in the .tflite, {TIE_NOTE}")
        if note:
            self.notes.append(note)
        return converted.trimmed_to(wanted)

    def _blame(self, failure: str, *, unfused: bool) -> str:
        """Bisect for the shortest start of the model that fails."""
        failures = {len(self._nodes): failure}

        def fails(count: int) -> bool:
            try:
                self._attempt(self._frontier(count), self._computed(count) if unfused else [])
            except (Mismatch, NativeError) as error:
                failures[count] = error.message
            return count in failures

        if not self._nodes:
            return f"the .tflite fails: {failure}"
        count = bisect.bisect_left(range(len(self._nodes)), True, lo=1, key=fails)
        return f"the .tflite goes wrong at {self._nodes[count - 1]}: {failures[count]}"

    def _computed(self, count: int) -> list[str]:
        """What the first nodes compute and something needs."""
        outputs = self._reference.program.graph.outputs
        tensors = (tensor for node in self._nodes[:count] for tensor in node.outputs)
        return [t.name for t in tensors if t.name and (t.consumers or t in outputs)]

    def _frontier(self, count: int) -> list[str]:
        read_later = {tensor.name for node in self._nodes[count:] for tensor in node.reads()}
        needed = read_later.union(self._reference.file.outputs)
        return [name for name in self._computed(count) if name in needed]
