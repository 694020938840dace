"""Puts the answers of a format's own runtime in place of those of the converted file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from surgery.core.contract.bundle import Bundle
from surgery.core.contract.changes import Change, Oracle, Trace
from surgery.core.files.load import load
from surgery.core.graph import Array, downstream
from surgery.core.graph.randomness import holds_random
from surgery.core.program import Program
from surgery.verification.agreement import FILE_ONLY, SECOND_RUN, Comparison, Runtime
from surgery.verification.executor import Executor
from surgery.verification.sampling import complete_feeds
from surgery.verification.tolerance import Tolerances


class Judge(Runtime, Protocol):
    """Runs the original. It is fed the converted file's inputs, and raises `NativeError`."""

    name: str


@dataclass(frozen=True)
class Bridge(Change):
    """The first change of a converted model, which takes verification back to the original."""

    judge: Judge
    onnx: Path

    @cached_property
    def random_outputs(self) -> list[str]:
        """The judge cannot be given our random numbers, so it does not judge these."""
        graph = self._program.graph
        drawn = downstream(graph, filter(holds_random, graph.nodes))
        return [tensor.name for tensor in graph.outputs if tensor.producer in drawn]

    def adapt(self, before: Oracle) -> Oracle:
        graph = self._program.graph
        inputs = [tensor.name for tensor in graph.inputs]
        inner = {tensor.name for tensor in graph.own_tensors()}.difference(inputs)
        judged = {tensor.name for tensor in graph.outputs}.difference(self.random_outputs)

        def oracle(feeds: Trace, wanted: Sequence[str]) -> Trace:
            answers, asked = before(feeds, wanted), [name for name in wanted if name in judged]
            for call, answer in zip(feeds, answers, strict=True):
                is_cut = SECOND_RUN not in call and not inner.isdisjoint(call)
                if is_cut or FILE_ONLY in call or not asked:
                    continue
                given = complete_feeds(self._program, call)
                own = {name: given[name] for name in inputs}
                (theirs,) = self.judge([own], asked)
                answer |= self._despite_ties(own, theirs, answer) if SECOND_RUN in call else theirs
            return answers

        return oracle

    def _despite_ties(
        self, feeds: dict[str, Array], theirs: dict[str, Array], revised: dict[str, Array]
    ) -> dict[str, Array]:
        """Those of the judge's answers that stand when the file's were `revised` around a tie.

        The judge cannot be made to decide otherwise. So the file answers for it, but only where
        a decision has flipped, and only if the two agree.
        """
        tolerance = Tolerances([self._program], None)
        with Executor(Bundle(self.onnx), strict=False) as file:
            (ours,) = file([feeds], list(theirs))
            agreement = Comparison(file, self.judge, tolerance).of([feeds], [ours], [theirs])
        if agreement.problem:
            return theirs
        if agreement.flipped:
            return {}
        return {name: theirs[name] for name in theirs if np.array_equal(ours[name], revised[name])}

    @cached_property
    def _program(self) -> Program:
        return load(self.onnx)
