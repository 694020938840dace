"""The real interpreters. Both run in the TFLite process, as they can crash on what they refuse."""

import functools
import os
import re
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

from surgery.core.base.errors import NativeError
from surgery.core.contract.changes import Trace
from surgery.core.graph import Array
from surgery.tflite import tools
from surgery.tflite.contents import Contents

Invoke: TypeAlias = Callable[[list[Array]], list[Array]]  # by position

ARENA_ALIGNMENT = 16
LARGEST_ARENA = 2**31 - ARENA_ALIGNMENT
STANDARD_ERROR = 2


@dataclass(frozen=True)
class Interpreter:
    name: ClassVar[str]
    module: ClassVar[str]

    path: Path
    contents: Contents

    def load(self) -> None:
        """Raise if the file is refused before it runs."""
        self._call(self._try_loading)

    def run(self, feeds: Trace, wires: Mapping[str, str] | None = None) -> Trace:
        """All calls go to one instance, so that any state which it hides shows.

        `wires` has the output that feeds each input of state, from the second call on.
        """
        results: Trace = self._call(self._run, feeds, wires or {})
        return results

    def _run(self, feeds: Trace, wires: Mapping[str, str]) -> Trace:
        invoke, results = self._load(), Trace()
        for call in feeds:
            state = {name: results[-1][output] for name, output in wires.items() if results}
            given = call | state
            values = invoke([port.stored(given[port.name]) for port in self.contents.inputs])
            pairs = zip(self.contents.outputs, values, strict=True)
            results.append({port.name: port.meant(value) for port, value in pairs})
        return results

    def _load(self) -> Invoke:
        raise NotImplementedError

    def _try_loading(self) -> None:
        self._load()

    def _call(self, method: Callable[..., Any], *args: Any) -> Any:
        """The reason for a failure is printed by native code, and is not in the exception."""
        with tempfile.TemporaryDirectory(prefix="surgery-") as folder:
            log = Path(folder, "log")
            log.touch()
            try:
                return tools.call(_logged, log, method, *args)
            except NativeError as error:
                raised, printed = error.message, log.read_text(errors="replace").splitlines()
        lines = [line.strip() for line in printed if not re.match(r"INFO|WARNING|\s*$", line)]
        reason = "; ".join(lines[:3]) or raised.removeprefix(f"{tools.PROCESS}: ")
        reason = re.sub(r"\S+\.(cc|h):\d+ ", "", reason)
        raise NativeError(f"{self.name} cannot run it: {reason}{self._origin(lines)}")

    def _origin(self, log: list[str]) -> str:
        number = re.search(r"Node (?:\w+ \()?number (\d+)", " ".join(log))
        operators = self.contents.operators[int(number[1]) :] if number else ()
        return f" (that is {operators[0].layer})" if operators else ""


class LiteRt(Interpreter):
    name = "LiteRT"
    module = "ai_edge_litert"

    def _load(self) -> Invoke:
        from ai_edge_litert import interpreter

        instance = interpreter.Interpreter(model_content=self.path.read_bytes(), num_threads=1)
        for detail, port in zip(instance.get_input_details(), self.contents.inputs, strict=False):
            if -1 in detail["shape_signature"]:
                instance.resize_tensor_input(detail["index"], port.shape)
        instance.allocate_tensors()
        inputs, outputs = instance.get_input_details(), instance.get_output_details()

        def invoke(values: list[Array]) -> list[Array]:
            for detail, value in zip(inputs, values, strict=True):
                instance.set_tensor(detail["index"], value)
            instance.invoke()
            return [instance.get_tensor(detail["index"]) for detail in outputs]

        return invoke


class Micro(Interpreter):
    name = "TFLite Micro"
    module = "tflite_micro"

    @functools.cached_property
    def arena(self) -> int:
        """The smallest that works. The bytes in use are fewer, as planning needs room too."""
        self.load()
        too_small, enough = 0, self._ample_arena // ARENA_ALIGNMENT
        while enough - too_small > 1:
            # Down by halves first: a very small arena can crash the interpreter.
            size = (too_small + enough) // 2
            try:
                self._call(self._allocate, size * ARENA_ALIGNMENT)
                enough = size
            except NativeError:
                too_small = size
        return enough * ARENA_ALIGNMENT

    def run(self, feeds: Trace, wires: Mapping[str, str] | None = None) -> Trace:
        assert self.arena  # found here, and sent along with this object
        return super().run(feeds, wires)

    @property
    def _ample_arena(self) -> int:
        return min(self.contents.ample_arena, LARGEST_ARENA) // ARENA_ALIGNMENT * ARENA_ALIGNMENT

    def _try_loading(self) -> None:
        self._allocate(self._ample_arena)

    def _allocate(self, arena: int) -> None:
        _micro_runtime().Interpreter.from_bytes(self.path.read_bytes(), arena_size=arena)

    def _load(self) -> Invoke:
        data = self.path.read_bytes()
        instance = _micro_runtime().Interpreter.from_bytes(data, arena_size=self.arena)

        def invoke(values: list[Array]) -> list[Array]:
            for position, value in enumerate(values):
                instance.set_input(value, position)
            instance.invoke()
            return [instance.get_output(at).copy() for at in range(len(self.contents.outputs))]

        return invoke


@functools.cache
def _micro_runtime() -> Any:
    from tflite_micro.python.tflite_micro import runtime

    # It parses the whole file in Python, again for every arena that is tried.
    runtime.count_resource_variables = functools.lru_cache(1)(runtime.count_resource_variables)
    return runtime


def _logged(log: Path, function: Callable[..., Any], *args: Any) -> Any:
    saved = os.dup(STANDARD_ERROR)
    try:
        with log.open("wb") as file:
            os.dup2(file.fileno(), STANDARD_ERROR)
            return function(*args)
    finally:
        os.dup2(saved, STANDARD_ERROR)
        os.close(saved)
