"""Finds a conversion that runs and matches, or else the node that stands in its way."""

import bisect
import contextlib
from collections.abc import Sequence
from pathlib import Path

from surgery.core.base.errors import NativeError
from surgery.core.contract.emitters import Mismatch
from surgery.emit.tflite.conversion import Unconvertible, convert
from surgery.emit.tflite.flatbuffer import trim
from surgery.emit.tflite.interpreters import Interpreter
from surgery.emit.tflite.reference import Reference
from surgery.emit.tflite.tools import worker

TIE_NOTE = (
    "rounding flips a threshold or a tie in the .tflite; the tensors before each agree within "
    "tolerance, and what follows agrees on equal inputs"
)
UNFUSED_NOTE = "onnx2tf's fusions broke this model, so it was converted node by node"


class Translation:
    """onnx2tf fuses no pattern across a tensor that is an output. So where its fusions go wrong,
    every tensor is exposed for the conversion, and those outputs are trimmed off afterwards.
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
        before, after = self._reference.around_decisions()
        if after and isinstance(fused, Mismatch):
            with contextlib.suppress(Mismatch, NativeError):
                return self._attempt(outputs, before + after)
        try:
            return self._attempt(outputs, self._computed(len(self._nodes)), UNFUSED_NOTE)
        except Unconvertible:  # which the many outputs alone can cause
            raise Mismatch(self._blame(fused.message, unfused=False)) from None
        except (Mismatch, NativeError) as error:
            raise Mismatch(self._blame(error.message, unfused=True)) from None

    def _attempt(
        self, wanted: Sequence[str], exposed: Sequence[str], note: str = ""
    ) -> Interpreter:
        reference = self._reference
        order = list(dict.fromkeys([*wanted, *exposed]))
        converted = convert(reference.program, order, self._folder)
        result = self._trimmed(converted, order, wanted, "result")
        actual = result.run(reference.feeds)
        problem = reference.problem(actual, wanted)
        before, after = reference.around_decisions()
        if problem and after and {*before, *after, *reference.file.outputs} <= set(order):
            probed = self._trimmed(converted, order, before + after, "probed").run(reference.feeds)
            merged = [inner | outer for inner, outer in zip(probed, actual, strict=True)]
            problem = reference.problem_on_equal_decisions(merged)
            self.notes += [TIE_NOTE] * (not problem)
        if problem:
            raise Mismatch(f"{result.name} runs it, but {problem}")
        self.notes += filter(None, [note])
        return result

    def _trimmed(
        self, converted: Path, order: list[str], wanted: Sequence[str], stem: str
    ) -> Interpreter:
        path = self._folder / f"{stem}.tflite"
        places = {name: position for position, name in enumerate(order)}
        outputs = {places[name]: name for name in wanted}
        inputs = self._reference.file.inputs
        return self._kind(path, worker.call(trim, converted, path, inputs, outputs))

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
        count = 1 + bisect.bisect_left(range(1, len(self._nodes)), True, key=fails)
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
