"""Emits host code, builds it with the real compilers, and drives it from Python.

A compiled program holds any number of models. It reads a model's number, a command and arrays
from its standard input, and answers on its standard output.
"""

import contextlib
import os
import runpy
import shutil
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from surgery import apply
from surgery.core.contract.bundle import write_bundle
from surgery.core.contract.emitters import EMITTERS, Emission, read_requests
from surgery.core.contract.manifest import Manifest
from surgery.core.files.load import from_proto
from surgery.core.program import Program
from surgery.emit.c.names import CNames, c_type
from surgery.emit.csharp.names import CSharpNames
from surgery.emit.lowering.values import kind_of
from surgery.emit.shared.state import state_of
from surgery.testing import parse
from surgery.verification.executor import Executor

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
SANITIZED = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
TAIL, RESET, CARRY = range(3)
HERE = Path(__file__).parent


class TailError(Exception):
    """The generated code reported an error. In C the argument is its status."""


@dataclass(eq=False)
class Subject:
    program: Program
    model: Path

    @property
    def tail(self):
        return self.program.tail.graph

    @property
    def states(self):
        return state_of(self.program)


def emit(program, model, *requests):
    options = read_requests([*HOSTS, *requests])
    bundle = write_bundle(program, model)
    emission = Emission(program, bundle, options, [])
    for kind in options:
        EMITTERS.find(kind)(emission)
    return Subject(program, model)


def written(source, folder, recipe, *requests):
    """Run a recipe on a file, with host code in every language."""
    apply(recipe, source, folder, emit=[*HOSTS, *requests], verify=False)
    bundle = Manifest.read(folder / f"{source.stem}.manifest.json").bundle(folder)
    return Subject(Executor(bundle, strict=True).program, bundle.model)


def as_tail(model):
    """A program whose tail is the whole of `model`."""
    program = from_proto(parse("body (float[1] u) => (float[1] v) { v = Neg(u) }"))
    program.tail = from_proto(model)
    return program


def build(*command):
    if not shutil.which(command[0]) and not os.environ.get("CI"):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


class PythonHost:
    def __init__(self, subjects):
        self.modules = {s: runpy.run_path(str(s.model.with_suffix(".py"))) for s in subjects}

    def tail(self, subject, feeds):
        try:
            return self.modules[subject]["tail"](feeds)
        except (ArithmeticError, IndexError, ValueError) as error:
            raise TailError(error) from None

    def close(self):
        pass


class CompiledHost:
    def __init__(self, subjects, *command):
        self.subjects = list(subjects)
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def tail(self, subject, feeds, repeats=1):
        """Sets `seconds`, the least that one repeat took, and `allocated`, in the last repeat."""
        self._send(subject, TAIL, repeats, [(t, feeds[t.name]) for t in subject.tail.inputs])
        status, self.allocated, self.seconds = struct.unpack("<iid", self._receive(16))
        if status:
            raise TailError(status)
        return {t.name: self._array(kind_of(t.dtype) + "32") for t in subject.tail.outputs}

    def reset(self, subject, batch=1):
        self._send(subject, RESET, batch, [])
        return self._state(subject)

    def carry(self, subject, outputs):
        self._send(subject, CARRY, 0, [(s.output, outputs[s.output.name]) for s in subject.states])
        return self._state(subject)

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0

    def _state(self, subject):
        return {s.input.name: self._array(self.wire_type(s.input)) for s in subject.states}

    def _send(self, subject, command, number, arrays):
        message = struct.pack("<iii", self.subjects.index(subject), command, number)
        for tensor, value in arrays:
            message += np.int32([np.ndim(value), *np.shape(value)]).tobytes()
            message += np.asarray(value).astype(self.wire_type(tensor)).tobytes()
        self.process.stdin.write(message)
        self.process.stdin.flush()

    def _receive(self, count):
        data = self.process.stdout.read(count)
        assert len(data) == count, "the program crashed"
        return data

    def _array(self, dtype):
        (rank,) = struct.unpack("<i", self._receive(4))
        shape = np.frombuffer(self._receive(4 * rank), np.int32)
        data = self._receive(int(shape.prod()) * np.dtype(dtype).itemsize)
        return np.frombuffer(data, dtype).reshape(shape)


class CHost(CompiledHost):
    def __init__(self, subjects, flags=SANITIZED):
        folder = subjects[0].model.parent
        names = [CNames(subject.program, subject.model) for subject in subjects]
        lines = [f'#include "{own.header}"' for own in names]
        lines.append("static void serve(int32_t model, int32_t command, int32_t number) {")
        for index, (subject, own) in enumerate(zip(subjects, names, strict=True)):
            lines += [f"if (model == {index}) {{", *self._server(subject, own), "}"]
        (folder / "serve.inc").write_text("\n".join([*lines, "(void)number;", "}", ""]))
        sources = [HERE / "driver.c", *(folder / own.source for own in names)]
        build("gcc", *STRICT, *flags, "-I", folder, *sources, "-lm", "-o", folder / "driver")
        super().__init__(subjects, folder / "driver")

    @staticmethod
    def wire_type(tensor):
        return c_type(tensor.dtype).removesuffix("_t").replace("float", "float32")

    def _server(self, subject, names):
        name = names.prefix
        if subject.states:
            yield f"static {name}_state state; {name}_next_state next;"
            yield f"if (command == {RESET}) {name}_reset(&state);"
            yield f"if (command == {CARRY}) {{"
            for state in subject.states:
                yield f"READ(next.{names.field(state.output.name)});"
            yield f"{name}_carry(&state, &next); }}"
            for state in subject.states:
                yield f"if (command != {TAIL}) WRITE_FLAT(state.{names.field(state.input.name)});"
        if not subject.program.tail:
            return
        yield f"static {name}_workspace work; static {name}_tail_outputs out;"
        yield f"if (command == {TAIL}) {{ {name}_tail_inputs in;"
        for tensor in subject.tail.inputs:
            field = f"in.{names.field(tensor.name)}"
            yield f"READ({field});"
            if tensor.static_shape is None:
                yield f"memcpy({field}_shape, shape, sizeof {field}_shape);"
        yield f"TIME({name}_tail(&in, &out, &work));"
        for tensor in subject.tail.outputs:
            field = f"out.{names.field(tensor.name)}"
            yield f"write_array({field}, 4, 0, shape);" if tensor.rank == 0 else f"WRITE({field});"
        yield "}"


class CSharpHost(CompiledHost):
    def __init__(self, subjects):
        folder = subjects[0].model.parent
        names = [CSharpNames(subject.program, subject.model.stem, set()) for subject in subjects]
        lines = ["static partial class Driver {"]
        lines += [
            f"static {n.class_name} m{i} = new {n.class_name}();" for i, n in enumerate(names)
        ]
        lines.append("static void Serve(int model, int command, int number) {")
        for index, (subject, own) in enumerate(zip(subjects, names, strict=True)):
            lines += [f"if (model == {index}) {{", *self._server(subject, own, f"m{index}"), "}"]
        (folder / "Serve.cs").write_text("\n".join([*lines, "}}"]))
        sources = [HERE / "Driver.cs", folder / "Serve.cs"]
        sources += [folder / f"{own.class_name}.cs" for own in names]
        build("mcs", "-optimize+", "-warnaserror", *sources, f"-out:{folder / 'driver.exe'}")
        super().__init__(subjects, "mono", folder / "driver.exe")

    @staticmethod
    def wire_type(tensor):
        return kind_of(tensor.dtype) + "32"

    def _server(self, subject, names, model):
        def each(action, tensors):
            return " ".join(f"{action}({model}.{names.field(tensor)});" for tensor in tensors)

        if states := subject.states:
            batch = "number" * any(state.input.static_shape is None for state in states)
            yield f"if (command == {RESET}) {model}.Reset({batch});"
            reads = each("Read", (state.output for state in states))
            yield f"if (command == {CARRY}) {{ {reads} {model}.Carry(); }}"
            yield f"if (command != {TAIL}) {{ {each('Write', (s.input for s in states))} }}"
        if subject.program.tail:
            yield f"if (command == {TAIL}) {{ {each('Read', subject.tail.inputs)}"
            writes = each("Write", subject.tail.outputs)
            yield f"if (Time({model}.RunTail, number)) {{ {writes} }} }}"


HOSTS = {"python": PythonHost, "c": CHost, "csharp": CSharpHost}


def start(language, *subjects):
    return contextlib.closing(HOSTS[language](subjects))


def assert_same(actual, expected):
    """Shapes and integers are equal, and floats agree to 1e-5 of the largest."""
    for name, want in expected.items():
        have = np.asarray(actual[name])
        assert have.shape == want.shape, name
        if want.dtype.kind == "f":
            scale = np.abs(want).max(initial=0, where=np.isfinite(want))
            np.testing.assert_allclose(have, want, rtol=0, atol=1e-5 * scale, err_msg=name)
        else:
            np.testing.assert_array_equal(have, want, err_msg=name)
