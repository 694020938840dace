"""NAME_tflm.cc and its header: the model, its arena and its host code behind three C functions."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from surgery.core.graph import Tensor
from surgery.core.graph.names import bare
from surgery.core.program import Program
from surgery.emit.c.names import CNames, c_type
from surgery.emit.shared.naming import describe_tensor, quoted
from surgery.emit.shared.printing import fill, write_source
from surgery.tflite.contents import Contents, TflitePort
from surgery.tflite.without_micro import generous_arena

TEMPLATES = Path(__file__).with_name("templates")
BYTES_PER_LINE = 24
MEASURED_ARENA = "Found on a 64-bit machine. A 32-bit one needs a little less"
ESTIMATED_ARENA = "A generous estimate, not a measurement. It may need less"
ODD_SPELLINGS = {
    "BATCH_MATMUL": "BatchMatMul",
    "CUMSUM": "CumSum",
    "PADV2": "PadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
}


def write_wrapper(program: Program, contents: Contents, path: Path, arena: int | None) -> list[str]:
    """Write both files beside the `.tflite` at `path`, and give their names.

    Where no arena was measured, the header has an estimate.
    """
    wrapper = _Wrapper(program, contents, path)
    files = {f"{wrapper.file}.h": wrapper.header(arena), f"{wrapper.file}.cc": wrapper.source()}
    for name, text in files.items():
        write_source(path.with_name(name), text)
    return list(files)


class _Wrapper:
    def __init__(self, program: Program, contents: Contents, path: Path) -> None:
        self.program, self.contents, self.path = program, contents, path
        self.names = CNames(program, path)
        self.file = f"{self.names.header.removesuffix('.h')}_tflm"
        self.name = self.names.prefix
        self.inputs = {port.name: (i, port) for i, port in enumerate(contents.inputs)}
        self.outputs = {port.name: (i, port) for i, port in enumerate(contents.outputs)}
        fed = (tensor for tensor in program.inputs if tensor.name in self.inputs)
        self.noises = {tensor.name: noise_kind(tensor) for tensor in fed if noise_kind(tensor)}

    def header(self, arena: int | None) -> str:
        noises = ", then ".join(map(quoted, self.noises))
        return self._fill(
            "tflm.h.in",
            model=quoted(self.path.name),
            header=self.names.header,
            source=self.names.source,
            arena=arena or generous_arena(self.contents),
            arena_origin=MEASURED_ARENA if arena else ESTIMATED_ARENA,
            counts=list(self._counts()),
            init_arguments="fill_noise, NULL" if noises else "",
            inputs=list(self._input_fields()) or ["char unused;"],
            outputs=list(self._output_fields()),
            state_access=self._state_access(";", "// The state, to save or to restore it."),
            noise_types=[self._fill("noise.h.in", noises=noises)] if noises else [],
        )

    def source(self) -> str:
        data, ops = self.path.read_bytes(), self.contents.ops
        rows = (data[at : at + BYTES_PER_LINE] for at in range(0, len(data), BYTES_PER_LINE))
        keep_noise = [
            f"if (!noise) return {self.names.macro('TFLM_NOT_READY')};",
            "fill_noise = noise;",
            "noise_context = context;",
        ]
        reset = f"{self.name}_reset(&state);" if self.program.state else "// There is no state."
        is_rounded = any(port.scale for port in (*self.contents.inputs, *self.contents.outputs))
        includes = ["math.h", "limits", "new"] if is_rounded else ["new"]
        return self._fill(
            "tflm.cc.in",
            includes=[f"#include <{name}>" for name in includes],
            rounding=self._fill("rounding.cc.in").splitlines() if is_rounded else [],
            model_bytes=len(data),
            op_count=max(len(ops), 1),
            statics=list(self._statics()),
            keep_noise=keep_noise if self.noises else [],
            ops=[f"resolver->Add{_method_name(op)}();" for op in ops],
            feed=list(self._feed()),
            collect=[*self._collect(), *self._run_tail()],
            reset=[reset],
            state_access=self._state_access(" {\n    return &state;\n}"),
            bytes=[",".join(map(str, row)) + "," for row in rows],
        )

    def _fill(self, template: str, **parts: object) -> str:
        parameters = f"{self.name}_tflm_noise *noise, void *context" if self.noises else "void"
        common = {"name": self.name, "NAME": self.names.macro(), "file": self.file}
        return fill(str(TEMPLATES / template), init_parameters=parameters, **common, **parts)

    def _state_access(self, ending: str, *comment: str) -> list[str]:
        signature = f"{self.name}_state *{self.name}_tflm_state(void)"
        return ["", *comment, signature + ending] if self.program.state else []

    def _counts(self) -> Iterator[str]:
        for tensor in (*self.program.inputs, *self._own_outputs()):
            if tensor.size is not None:
                macro = self.names.macro("TFLM", self.names.field(tensor.name), "COUNT")
                yield f"#define {macro} {tensor.size}"

    def _input_fields(self) -> Iterator[str]:
        for tensor in self.program.inputs:
            field = self.names.field(tensor.name)
            if tensor.name not in self.noises:
                yield f"const {c_type(tensor.dtype)} *{field};  // {describe_tensor(tensor)}"
            if tensor.static_shape is None:
                yield f"int32_t {field}_shape[{tensor.rank}];"

    def _output_fields(self) -> Iterator[str]:
        for tensor in self._own_outputs():
            array = f"{self.names.field(tensor.name)}[{max(tensor.size or 0, 1)}]"
            yield f"{c_type(tensor.dtype)} {array};  // {describe_tensor(tensor)}"
        if self.program.tail:
            yield f"{self.name}_tail_outputs tail;"
            yield f"{self.name}_status tail_status;"

    def _statics(self) -> Iterator[str]:
        if self.program.state:
            yield f"{self.name}_state state;"
        if self.noises:
            yield f"{self.name}_tflm_noise *fill_noise;"
            yield "void *noise_context;"
        if self.program.tail:
            yield f"{self.name}_workspace workspace;"

    def _feed(self) -> Iterator[str]:
        """The arena reuses the inputs' memory, so all of them are written at every step."""
        for wire in (wire for wire in self.program.state if wire.capacity):
            calls, full = f"state.{self.names.field(wire.input)}[0]", self.names.macro("TFLM_FULL")
            yield f"if ({calls} >= {wire.capacity}) return {full};"
        wired = {wire.input for wire in self.program.state}
        for name, (position, port) in self.inputs.items():
            place, count = f"input<{_c_type(port)}>({position})", math.prod(port.shape)
            if kind := self.noises.get(name):
                macro = self.names.macro("TFLM", kind)
                drawn = f"noise_{position}" if port.scale else place
                if port.scale:
                    yield f"static float {drawn}[{count}];"
                yield f"fill_noise({macro}, {drawn}, {count}, noise_context);"
                if port.scale:
                    yield _transfer("quantise", place, drawn, port)
            else:
                holder = "state." if name in wired else "inputs->"
                yield _transfer("quantise", place, holder + self.names.field(name), port)

    def _collect(self) -> Iterator[str]:
        for tensor in self._own_outputs():
            yield self._copy(f"outputs->{self.names.field(tensor.name)}", tensor.name)
        for wire in self.program.state:
            yield self._copy(f"state.{self.names.field(wire.input)}", wire.output)

    def _run_tail(self) -> Iterator[str]:
        if not self.program.tail:
            return
        yield f"{self.name}_tail_inputs cut = {{}};"
        for tensor in self.program.tail.graph.inputs:
            field = self.names.field(tensor.name)
            if tensor.name not in self.outputs:
                yield f"cut.{field} = inputs->{field};"
                if tensor.static_shape is None:
                    yield f"copy(cut.{field}_shape, inputs->{field}_shape, {tensor.rank});"
            elif _c_type(self.outputs[tensor.name][1]) == c_type(tensor.dtype):
                yield f"cut.{field} = {self._output(tensor.name)};"
            else:
                yield f"static {c_type(tensor.dtype)} wide_{field}[{tensor.size}];"
                yield self._copy(f"wide_{field}", tensor.name)
                yield f"cut.{field} = wide_{field};"
        yield f"outputs->tail_status = {self.name}_tail(&cut, &outputs->tail, &workspace);"
        ok, failed = self.names.macro("OK"), self.names.macro("TFLM_TAIL_FAILED")
        yield f"if (outputs->tail_status != {ok}) return {failed};"

    def _own_outputs(self) -> list[Tensor]:
        return [tensor for tensor in self.program.outputs if tensor.name in self.outputs]

    def _output(self, name: str) -> str:
        position, port = self.outputs[name]
        return f"output<{_c_type(port)}>({position})"

    def _copy(self, destination: str, output: str) -> str:
        return _transfer("dequantise", destination, self._output(output), self.outputs[output][1])


def _transfer(conversion: str, to: str, source: str, port: TflitePort) -> str:
    """The conversion is used only if the port is quantised."""
    arguments = f"{to}, {source}, {math.prod(port.shape)}"
    if port.scale is None:
        return f"copy({arguments});"
    return f"{conversion}({arguments}, {port.scale:.8e}f, {port.zero_point});"


def noise_kind(tensor: Tensor) -> str:
    """By the names that `noise_inputs` and ML-Agents give. A lone `epsilon` is some rate."""
    if tensor.dtype != np.float32:
        return ""
    if named := re.fullmatch(r"(normal|uniform)_noise(_\d+)?", tensor.name):
        return named[1]
    return "normal" if bare(tensor.name) == "epsilon" and tensor.rank == 2 else ""


def _method_name(op: str) -> str:
    words = (word.capitalize() if word[0].isalpha() else word for word in op.split("_"))
    return ODD_SPELLINGS.get(op, "".join(words))


def _c_type(port: TflitePort) -> str:
    return f"{port.dtype}_t" if port.scale else c_type(np.dtype(port.dtype))
