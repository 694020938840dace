"""Builds generated C or C# with a driver, and talks to that program.

A program holds any number of models. It reads a model's number, a command and arrays from its
standard input, and answers on its standard output.
"""

import contextlib
import struct
import subprocess
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from surgery.core.graph import Array, Tensor
from surgery.emit.c.names import CNames, c_dtype
from surgery.emit.c.state import with_capacities
from surgery.emit.csharp.files import in_namespace
from surgery.emit.csharp.names import CSharpNames
from surgery.emit.lowering.values import kind_of
from surgery.emit.running.hosts import OverCapacity, Subject, TailError
from surgery.emit.running.toolchains import HostFailure, Toolchain
from surgery.emit.shared.state import State

HERE = Path(__file__).parent
KERNELS = HERE.with_name("kernels")
GREETING = b"ready"
TAIL, RESET, CARRY = range(3)
OVER_CAPACITY = 1
ANSWER_SECONDS = 120


class CompiledHost(ABC):
    """Without subjects it builds the kernels alone, which shows whether the toolchain works."""

    HAS_FIXED_STATE: ClassVar[bool]  # its buffers keep the size that they were written for

    def __init__(self, subjects: Sequence[Subject], toolchain: Toolchain) -> None:
        self.subjects = list(subjects)
        self.seconds = 0.0  # the least that one repeat of the last tail took
        self.allocated = 0  # bytes, in its last repeat
        with contextlib.ExitStack() as resources:
            try:
                temporary = tempfile.TemporaryDirectory(prefix="surgery-")
                folder = Path(resources.enter_context(temporary))
                command = toolchain.build(self._sources(folder), folder)
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(
                    command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
                )
            except OSError as error:
                raise HostFailure(f"its program does not start: {error.strerror}") from None
            resources.callback(self._stop)
            if self._receive(len(GREETING)) != GREETING:
                raise HostFailure("its program does not answer")
            self._resources = resources.pop_all()

    @staticmethod
    @abstractmethod
    def wire_type(tensor: Tensor) -> np.dtype:
        """In which the generated code takes this input or holds this state."""

    @abstractmethod
    def _sources(self, folder: Path) -> list[Path]:
        """Write the part of the driver that knows the models, and list all that is compiled."""

    def tail(
        self, subject: Subject, feeds: Mapping[str, Array], repeats: int = 1
    ) -> dict[str, Array]:
        self._send(subject, TAIL, repeats, [(t, feeds[t.name]) for t in subject.computed.inputs])
        status, self.allocated, self.seconds = struct.unpack("<iid", self._receive(16))
        if status == OVER_CAPACITY:
            raise OverCapacity("a result is over capacity")
        if status:
            raise TailError("a value is out of range")
        return {t.name: self._array(_cell_type(t)) for t in subject.computed.outputs}

    def reset(self, subject: Subject, batch: int = 1) -> dict[str, Array]:
        self._send(subject, RESET, batch, [])
        return self._state(subject)

    def restart(self, subject: Subject) -> None:
        self._send(subject, RESET, 1, [])

    def carry(self, subject: Subject, outputs: Mapping[str, Array]) -> dict[str, Array]:
        self._send(subject, CARRY, 0, [(s.output, outputs[s.output.name]) for s in subject.states])
        if self._array(np.dtype(np.int32)).item():
            raise OverCapacity("the state is full")
        return self._state(subject)

    def close(self) -> None:
        self._resources.close()

    def _stop(self) -> None:
        with contextlib.suppress(OSError), self._process:
            self._process.kill()

    def _state(self, subject: Subject) -> dict[str, Array]:
        return {state.input.name: self._held(state) for state in subject.states}

    def _held(self, state: State) -> Array:
        return self._array(self.wire_type(state.input))

    def _send(
        self, subject: Subject, command: int, number: int, arrays: Sequence[tuple[Tensor, Array]]
    ) -> None:
        assert self._process.stdin
        message = [struct.pack("<iii", self.subjects.index(subject), command, number)]
        for tensor, value in arrays:
            message.append(np.array([np.ndim(value), *np.shape(value)], np.int32).tobytes())
            with np.errstate(over="ignore"):
                message.append(np.asarray(value).astype(self.wire_type(tensor)).tobytes())
        with self._watched():
            self._process.stdin.write(b"".join(message))
            self._process.stdin.flush()

    def _receive(self, count: int) -> bytes:
        assert self._process.stdout
        with self._watched():
            data = self._process.stdout.read(count)
            if len(data) < count:
                raise EOFError
        return data

    @contextlib.contextmanager
    def _watched(self) -> Iterator[None]:
        watchdog = threading.Timer(ANSWER_SECONDS, self._process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            yield
        except (EOFError, OSError):
            status = self._process.wait()
            raise HostFailure(f"its program crashed or hung (exit status {status})") from None
        finally:
            watchdog.cancel()

    def _array(self, dtype: np.dtype) -> Array:
        (rank,) = struct.unpack("<i", self._receive(4))
        shape = np.frombuffer(self._receive(4 * rank), np.int32)
        data = self._receive(int(shape.prod()) * dtype.itemsize)
        return np.frombuffer(data, dtype).reshape(shape)


class CHost(CompiledHost):
    HAS_FIXED_STATE = True

    @staticmethod
    def wire_type(tensor: Tensor) -> np.dtype:
        return c_dtype(tensor.dtype)

    def _held(self, state: State) -> Array:
        """Flat. A buffer that grows is followed by its length, and is cut to that."""
        buffer = super()._held(state)
        if state.growing is None:
            return buffer
        (limited,) = with_capacities([state])
        length = self._array(np.dtype(np.int32)).item()
        return buffer[: buffer.size // (limited.capacity or 1) * length]

    def _sources(self, folder: Path) -> list[Path]:
        includes, servers, sources = [], [], []
        for index, subject in enumerate(self.subjects):
            names = CNames(subject.program, subject.model)
            includes.append(f'#include "{names.header}"')
            server = self._whole_server if subject.is_whole else self._server
            servers += [f"if (model == {index}) {{", *server(subject, names), "}"]
            sources.append(subject.model.absolute().with_name(names.source))
        opening = "static void serve(int32_t model, int32_t command, int32_t number) {"
        lines = [*includes, opening, *servers, "(void)model, (void)command, (void)number;", "}", ""]
        (folder / "serve.inc").write_text("\n".join(lines), encoding="ascii")
        (folder / "driver.c").write_bytes((HERE / "driver.c").read_bytes())
        return [folder / "driver.c", *(sources or [KERNELS / "kernels.c"])]

    def _server(self, subject: Subject, names: CNames) -> Iterator[str]:
        name = names.prefix
        if subject.states:
            yield f"static {name}_state state; {name}_next_state next;"
            yield f"if (command == {RESET}) {name}_reset(&state);"
            yield f"if (command == {CARRY}) {{"
            for state in subject.states:
                field = f"next.{names.field(state.output.name)}"
                yield f"READ({field});"
                if state.growing is not None:
                    yield f"{field}_length = shape[{state.growing}];"
            may_fill = any(state.capacity for state in with_capacities(subject.states))
            yield f"int32_t full = 0; {'full = ' if may_fill else ''}{name}_carry(&state, &next);"
            yield "write_array(&full, 4, 0, shape); if (full) return; }"
            for state in subject.states:
                field = f"state.{names.field(state.input.name)}"
                yield f"if (command != {TAIL}) WRITE_FLAT({field});"
                if state.growing is not None:
                    yield f"if (command != {TAIL}) write_array(&{field}_length, 4, 0, shape);"
        if not subject.program.tail:
            return
        yield f"static {name}_workspace work; static {name}_tail_outputs out;"
        yield f"if (command == {TAIL}) {{ {name}_tail_inputs in = {{0}};"
        for tensor in subject.computed.inputs:
            field = f"in.{names.field(tensor.name)}"
            yield f"READ({field});"
            if tensor.static_shape is None:
                yield f"memcpy({field}_shape, shape, sizeof {field}_shape);"
        yield f"TIME({name}_tail(&in, &out, &work));"
        yield from self._replies(subject, names)
        yield "}"

    def _whole_server(self, subject: Subject, names: CNames) -> Iterator[str]:
        name = f"{names.prefix}_model"
        yield f"static {name} own; static {name}_outputs out; {name}_inputs in = {{0}};"
        yield f"if (command == {RESET}) {{ {name}_reset(&own); return; }}"
        yield from (f"READ(in.{names.field(tensor.name)});" for tensor in subject.program.inputs)
        yield f"TIME({name}_step(&own, &in, &out));"
        yield from self._replies(subject, names)

    def _replies(self, subject: Subject, names: CNames) -> Iterator[str]:
        header = subject.model.with_name(names.header).read_text(encoding="ascii")
        for tensor in subject.computed.outputs:
            field, shape = names.field(tensor.name), tensor.static_shape or ()
            dims = f"(int32_t[]){{{', '.join(map(str, shape or (0,)))}}}"
            has_shape = f"int32_t {field}_shape[" in header
            yield (
                f"WRITE(out.{field});"
                if has_shape
                else f"write_array(out.{field}, 4, {len(shape)}, {dims});"
            )


class CSharpHost(CompiledHost):
    HAS_FIXED_STATE = False

    @staticmethod
    def wire_type(tensor: Tensor) -> np.dtype:
        return _cell_type(tensor)

    def _sources(self, folder: Path) -> list[Path]:
        models, servers, sources = [], [], []
        for index, subject in enumerate(self.subjects):
            names = CSharpNames(subject.program, subject.model.stem, set(subject.taken_classes))
            own = f"global::{in_namespace(names.class_name, subject.csharp_namespace)}"
            models.append(f"static {own} m{index} = new {own}();")
            servers += [
                f"if (model == {index}) {{",
                *self._server(subject, names, f"m{index}"),
                "}",
            ]
            sources.append(subject.model.with_name(f"{names.class_name}.cs"))
        lines = ["namespace onnx_surgery { static partial class Driver {", *models]
        lines += ["static void Serve(int model, int command, int number) {", *servers, "}}}"]
        # No generated file has a name with a hyphen.
        (folder / "driver-serve.cs").write_text("\n".join(lines), encoding="ascii")
        (folder / "driver-main.cs").write_bytes((HERE / "Driver.cs").read_bytes())
        return [*folder.glob("driver-*.cs"), *(sources or [KERNELS / "Kernels.cs"])]

    def _server(self, subject: Subject, names: CSharpNames, model: str) -> Iterator[str]:
        def each(action: str, tensors: Iterable[Tensor]) -> str:
            return " ".join(f"{action}({model}.{names.field(tensor)});" for tensor in tensors)

        if subject.is_whole:
            yield f"if (command == {RESET}) {{ {model}.Reset(); return; }}"
            yield f"{each('Read', subject.program.inputs)} if (!Time({model}.Run, number)) return;"
            yield each("Write", subject.program.outputs)
            return
        if states := subject.states:
            is_free = any(state.input.static_shape is None for state in states)
            yield f"if (command == {RESET}) {model}.Reset({'number' if is_free else ''});"
            reads = each("Read", (state.output for state in states))
            yield f"if (command == {CARRY}) {{ {reads} if (IsFull({model}.Carry)) return; }}"
            yield f"if (command != {TAIL}) {{ {each('Write', (s.input for s in states))} }}"
        if subject.program.tail:
            yield f"if (command == {TAIL}) {{ {each('Read', subject.computed.inputs)}"
            writes = each("Write", subject.computed.outputs)
            yield f"if (Time({model}.RunTail, number)) {{ {writes} }} }}"


def _cell_type(tensor: Tensor) -> np.dtype:
    return np.dtype(f"{kind_of(tensor.dtype)}32")
