"""LiteRT's answers for a `.tflite`.

Each set of integer kernels rounds in its own way, and no ONNX op does just the same. So a
quantised file is judged with float kernels between its own roundings, which has to match as any
model does. How far the integer kernels are from the ONNX file is measured on the same inputs.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from surgery.core.contract.changes import Trace
from surgery.core.graph import Array
from surgery.readers.tflite.roundings import agrees_but_for_rounding
from surgery.tflite.interpreters import LiteRt
from surgery.verification.executor import AS_IT_IS, ModelFile


@dataclass
class LiteRtJudge:
    original: LiteRt
    in_floats: LiteRt | None  # the copy with float kernels, of a quantised file
    onnx: Path
    name: str = LiteRt.name
    gaps: dict[str, list[float]] = field(default_factory=dict)  # of each output, at each call
    layers_agreed: list[bool] = field(default_factory=list)  # at each call

    def __call__(self, feeds: Trace, wanted: Sequence[str]) -> Trace:
        answers = (self._answer(call) for call in feeds)
        return [{name: answer[name] for name in wanted} for answer in answers]

    def has_tensor(self, name: str) -> bool:
        return any(port.name == name for port in self.original.contents.outputs)

    def widest_gap(self) -> tuple[str, float, float]:
        """The output that the kernels move most, how far at the median call, and at the worst."""
        found = ((name, statistics.median(gaps), max(gaps)) for name, gaps in self.gaps.items())
        return max(found, key=lambda each: each[1:], default=("", 0.0, 0.0))

    @property
    def has_a_wrong_layer(self) -> bool:
        """A small fault hides in the outputs' noise, but shows in its layer on most inputs."""
        return self.layers_agreed.count(False) > self.layers_agreed.count(True)

    def _answer(self, call: dict[str, Array]) -> dict[str, Array]:
        real = _run(self.original, call)
        if not self.in_floats:
            return real
        values = _run(self.in_floats, call)
        answer = {name: values[name] for name in real}
        integers = [(p.scale, values[p.name]) for p in self.in_floats.contents.outputs if p.scale]
        converted = self._converted.run(call, list(real))
        for port in self.original.contents.outputs:
            gap = _gap(port.meant(converted[port.name]), port.meant(real[port.name]))
            self.gaps.setdefault(port.name, []).append(gap)
        if not integers:  # only the weights are quantised
            return answer
        self.layers_agreed.append(agrees_but_for_rounding(self._converted, call, answer, integers))
        return converted if self.layers_agreed[-1] else answer

    @cached_property
    def _converted(self) -> ModelFile:
        return ModelFile(self.onnx, strict=False, variant=AS_IT_IS)

    def close(self) -> None:
        """Free the runtime's memory. The judge still works afterwards."""
        if self.in_floats:
            self._converted.close()


def _run(file: LiteRt, call: dict[str, Array]) -> dict[str, Array]:
    """Integers go in and come out as they are, and the inputs decide any free sizes."""
    inputs = (replace(p, shape=call[p.name].shape, scale=None) for p in file.contents.inputs)
    outputs = (replace(port, scale=None) for port in file.contents.outputs)
    contents = replace(file.contents, inputs=tuple(inputs), outputs=tuple(outputs))
    return replace(file, contents=contents).run([call])[0]


def _gap(exact: Array, other: Array) -> float:
    """The largest difference, as a share of the largest value."""
    if exact.shape != other.shape:
        return 1.0
    sides = np.array([exact, other], float)
    sides = sides[:, np.isfinite(sides[0])]
    if not np.isfinite(sides).all():
        return 1.0
    return float(np.abs(sides[0] - sides[1]).max(initial=0) / (np.abs(sides).max(initial=0) or 1))
