"""Runs generated Python: its tail in this process, and its class where onnxruntime may crash."""

import base64
import math
import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from surgery.core.base.isolation import Worker
from surgery.core.contract.changes import Trace
from surgery.core.graph import Array
from surgery.emit.python.tail import TAIL_OPENING
from surgery.emit.running.hosts import Subject, TailError

_worker = Worker("Python")


class PythonHost:
    """Takes a module with a tail from there on, as the part before imports onnxruntime."""

    def __init__(self, subjects: Sequence[Subject]) -> None:
        self._modules: dict[Subject, dict[str, Any]] = {}
        self._models: dict[Subject, Any] = {}
        for subject in subjects:
            path = subject.model.with_suffix(".py")
            if subject.is_whole:
                self._models[subject] = runpy.run_path(str(path))["Model"]()
                continue
            _, opening, rest = path.read_text(encoding="ascii").partition(f"\n{TAIL_OPENING}")
            self._modules[subject] = {"base64": base64, "math": math, "np": np, "Any": Any}
            exec(opening + rest, self._modules[subject])

    def restart(self, subject: Subject) -> None:
        self._models[subject].reset()

    def tail(self, subject: Subject, feeds: Mapping[str, Array]) -> dict[str, Array]:
        run = self._models[subject].run if subject.is_whole else self._modules[subject]["tail"]
        try:
            return run(feeds)
        except (ArithmeticError, IndexError, ValueError) as error:
            raise TailError(str(error)) from None

    def close(self) -> None:
        self._modules.clear()
        self._models.clear()


def run_class(module: Path, cases: Sequence[Trace]) -> list[Trace]:
    """What one `Model` gives for each case, with a reset between them."""
    return _worker.call(_run_class, str(module.absolute()), cases)


def _run_class(module: str, cases: Sequence[Trace]) -> list[Trace]:
    model, answers = runpy.run_path(module)["Model"](), []
    for case in cases:
        answers.append([model.run(feeds) for feeds in case])
        model.reset()
    return answers
