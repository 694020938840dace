"""NAME_selftest.c: a table of calls, and one function that makes them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from surgery.core.graph import Array, Tensor
from surgery.core.program import Program
from surgery.emit.c.names import CNames, c_type
from surgery.emit.c.tail import CPrinter
from surgery.emit.selftest.runs import Answer, Run
from surgery.emit.shared.naming import Scope, quoted, snake
from surgery.emit.shared.printing import fill, write_source
from surgery.emit.tflite.wrapper import noise_kind

BUDGET = 8 * 1024  # it goes into flash


@dataclass(frozen=True)
class Api:
    """The functions under test."""

    header: str
    kind: str  # in the names of its types
    statics: list[str]
    setting_up: list[str]
    reset: str
    step: str
    is_over_capacity: str  # an expression
    noises: tuple[str, ...] = ()  # inputs that it draws through a callback, in that order
    tail: str = ""  # the way from its outputs to those of the tail


def whole_model_api(names: CNames) -> Api:
    name = names.prefix
    return Api(
        names.header,
        "model",
        statics=[f"static {name}_model model;"],
        setting_up=[],
        reset=f"{name}_model_reset(&model)",
        step=f"{name}_model_step(&model, &call->inputs, &outputs)",
        is_over_capacity=f"status == {names.macro('OVER_CAPACITY')}",
    )


def tflite_micro_api(program: Program, names: CNames, report: Mapping[str, Any]) -> Api:
    """`report` is that of the tflite emitter."""
    name, inputs = names.prefix, {tensor.name: tensor for tensor in program.inputs}
    fed = (port["name"] for port in report["inputs"] if port["name"] in inputs)
    noises = tuple(port for port in fed if noise_kind(inputs[port]))
    init = f"{name}_tflm_init({'replay_noise, (void *)&noise' if noises else ''})"
    tail_is_full = (
        f"status == {names.macro('TFLM_TAIL_FAILED')} "
        f"&& outputs.tail_status == {names.macro('OVER_CAPACITY')}"
    )
    return Api(
        report["wrapper"][0],
        "tflm",
        statics=["static const float *const *noise;"] if noises else [],
        setting_up=[f"if ({init} != {names.macro('TFLM_OK')}) return -1;"],
        reset=f"{name}_tflm_reset()",
        step=f"{name}_tflm_step(&call->inputs, &outputs)",
        is_over_capacity=tail_is_full if program.tail else "",
        noises=noises,
        tail="tail.",
    )


def write_c(program: Program, model: Path, names: CNames, api: Api, runs: Sequence[Run]) -> str:
    table = _Table(program, names, api)
    rows = [table.row(run, index) for run in runs for index in range(len(run.calls))]
    header = model.with_name(names.header).read_text(encoding="ascii")
    skipping = [
        "// The buffers were given less room than this input needs.",
        f"if ({api.is_over_capacity}) {{",
        "    is_skipped = 1;",
        "    continue;",
        "}",
    ]
    text = fill(
        "selftest.c.in",
        model=quoted(model.name),
        name=names.prefix,
        header=api.header,
        kind=api.kind,
        output_count=len(program.outputs),
        noise_field=[f"const float *noise[{len(api.noises)}];"] if api.noises else [],
        noise_function=[fill("selftest_noise.c.in", name=names.prefix)] if api.noises else [],
        arrays=table.arrays,
        calls=rows,
        statics=api.statics,
        setting_up=api.setting_up,
        reset=api.reset,
        cue_noise=["noise = call->noise;"] if api.noises else [],
        step=api.step,
        skipping=skipping if api.is_over_capacity else [],
        checks=[_check(program, names, api, tensor, header) for tensor in program.outputs],
    )
    file = f"{names.source.removesuffix('.c')}_selftest.c"
    write_source(model.with_name(file), text)
    return file


def _check(program: Program, names: CNames, api: Api, tensor: Tensor, header: str) -> str:
    field = names.field(tensor.name)
    holder = f"outputs.{api.tail if program.half_with(tensor) is program.tail else ''}{field}"
    found = re.search(rf"int32_t {field}_shape\[(\d+)\]", header)
    if tensor.size is None and found:
        length = " * ".join(f"{holder}_shape[{axis}]" for axis in range(int(found[1])))
    else:
        length = str(1 if tensor.size is None else tensor.size)
    return f"CHECK({holder}, {length}, call->answers[{program.outputs.index(tensor)}]);"


class _Table:
    def __init__(self, program: Program, names: CNames, api: Api) -> None:
        self.arrays: list[str] = []
        self._program, self._names, self._api = program, names, api
        self._scope = Scope(snake)
        self._last_fed: dict[str, str] = {}

    def row(self, run: Run, index: int) -> str:
        call, inputs = run.calls[index], []
        for tensor in self._program.inputs:
            field, value = self._names.field(tensor.name), call.feeds[tensor.name]
            if not run.is_repeated(index, tensor.name):
                self._last_fed[tensor.name] = self._array(c_type(tensor.dtype), "fed", field, value)
            if tensor.name not in self._api.noises:
                inputs.append(f".{field} = {self._last_fed[tensor.name]}")
            if tensor.static_shape is None:
                inputs.append(f".{field}_shape = {_braced(map(str, value.shape))}")
        answers = (self._answer(t, call.answers.get(t.name)) for t in self._program.outputs)
        parts = [str(int(index == 0)), _braced(inputs or ["0"]), _braced(answers)]
        if self._api.noises:
            parts.append(_braced(self._last_fed[name] for name in self._api.noises))
        return f"{_braced(parts)},"

    def _answer(self, tensor: Tensor, answer: Answer | None) -> str:
        if not answer:
            return "{0, 0, 0, NULL}"
        array = self._array("float", "true", self._names.field(tensor.name), answer.values)
        allowed = CPrinter({}).number(float(answer.allowed))
        return _braced([str(answer.length), str(answer.stride), allowed, array])

    def _array(self, kind: str, role: str, field: str, values: Array) -> str:
        name = self._scope.claim([role, field])
        entries = np.ravel(values.astype(np.uint8) if values.dtype == bool else values).tolist()
        numbers = CPrinter({}).numbers(entries or [0])
        self.arrays.append(f"static const {kind} {name}[] = {{{numbers}}};")
        return name


def _braced(parts: Iterable[str]) -> str:
    return f"{{{', '.join(parts)}}}"
