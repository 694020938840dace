"""The scripts at the top of the generated files. They compile and run as they stand."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.core.contract.changes import Trace
from surgery.core.graph import Array, Tensor
from surgery.core.program import Program
from surgery.emit.csharp.core import CSharpPrinter, free_axis
from surgery.emit.csharp.engines import Driver, Engine
from surgery.emit.csharp.files import in_namespace
from surgery.emit.csharp.names import CSharpNames
from surgery.emit.csharp.tokens import tokens_of
from surgery.emit.lowering.values import kind_of
from surgery.emit.shared.naming import describe_shape
from surgery.emit.shared.printing import fill, indent

LENGTH_WITHOUT_A_CASE = 32
MOST_SPELT_VALUES = 8
TOKENS_WRITTEN = 10
TEXTURE_ADVICE = "// Pass a GPU backend too: on the CPU, each run first waits for its image."


def smallest_call(cases: Sequence[Trace]) -> Mapping[str, Array]:
    """Sizes and counts that the model is known to take. A batch of 1 goes before any other."""

    def size(call: Mapping[str, Array]) -> tuple[int, int]:
        values = list(call.values())
        return sum(len(v) for v in values if np.ndim(v) > 1), sum(map(np.size, values))

    calls = (case[0] for case in cases if all(map(np.size, case[0].values())))
    return min(calls, key=size, default={})


def filling_inputs(
    program: Program, names: CSharpNames, call: Mapping[str, Array], skipped: Sequence[Tensor] = ()
) -> list[str]:
    """Statements that give `model` inputs that it can run on."""
    lines, shapes = [], {tensor: _shape(tensor, call) for tensor in program.inputs}
    tokens = tokens_of(program)
    if tokens and shapes[tokens.ids][0] == 1:
        ids = _array(tokens.ids, shapes[tokens.ids], call)
        lines.append(f"model.{names.members['SetTokens']}({ids});  // from your tokenizer")
        skipped = [*skipped, *tokens.inputs]
    for tensor in program.inputs:
        if tensor not in skipped:
            lines += _filling(tensor, f"model.{names.field(tensor)}", shapes[tensor], call)
    return lines


def reading_outputs(program: Program, names: CSharpNames) -> list[str]:
    lines = []
    for tensor in program.outputs:
        field = f"model.{names.field(tensor)}"
        line = f"Debug.Log({field}[{first_index(tensor)}]);  // {describe_shape(tensor.shape)}"
        lines.append(line if tensor.size else f"if ({field}.Length > 0) {line}")
    return lines


@dataclass(frozen=True)
class Examples:
    program: Program
    names: CSharpNames
    engine: Engine
    driver: Driver
    namespace: str | None
    call: Mapping[str, Array]

    def waiting(self) -> list[str]:
        run = "model.Run();"
        if text := self._writing_text(run):
            return self._script("", "void Start()", text)
        update = [*self._inputs(), run, *reading_outputs(self.program, self.names)]
        return self._script("", "void Update()", update)

    def not_waiting(self) -> list[str]:
        over_frames, awaited = (self.names.members[name] for name in ("RunOverFrames", "RunAsync"))
        run = f"yield return model.{over_frames}();  // or: await model.{awaited}();"
        frame = [*self._inputs(), run, *reading_outputs(self.program, self.names)]
        body = self._writing_text(run) or _block("while (true)", [*frame, "yield return null;"])
        return self._script("Coroutine", "System.Collections.IEnumerator Start()", body)

    def _writing_text(self, run: str) -> list[str]:
        """For a decoder: a prompt, and then each token that it gives."""
        program, tokens = self.program, tokens_of(self.program)
        if not tokens or not program.state or _shape(tokens.ids, self.call)[0] != 1:
            return []
        count = min([TOKENS_WRITTEN, *(wire.capacity for wire in program.state if wire.capacity)])
        first = program.outputs[0]
        output = f"model.{self.names.field(first)}"
        token = (
            f"{output}[0];" if kind_of(first.dtype) == "int" else f"0;  // choose it by {output}"
        )
        set_token = f"model.{self.names.members['SetToken']}(token);"
        step = [run, f"int token = {token}", "Debug.Log(token);", set_token]
        prompt = np.resize(self.call.get(tokens.ids.name, 1), (1, tokens.fixed_length or 1))
        inputs = filling_inputs(program, self.names, {**self.call, tokens.ids.name: prompt})
        return [*inputs, *_block(f"for (int i = 0; i < {count}; i++)", step)]

    def _inputs(self) -> list[str]:
        methods = {i.tensor: m for i, m in self.driver.texture_methods.items() if i.is_likely}
        others = (_shape(t, self.call) for t in self.program.inputs if t not in methods)
        if any(len(shape) > 1 and shape[0] > 1 for shape in others):
            methods = {}  # a texture is a batch of 1
        lines = [f"model.{method}(texture);" for method in methods.values()]
        return lines + filling_inputs(self.program, self.names, self.call, list(methods))

    def _script(self, suffix: str, method: str, body: list[str]) -> list[str]:
        has_texture = any("(texture);" in line for line in body)
        reset = "public void StartOver() => model.Reset();  // at the start of a sequence"
        script = fill(
            "example.cs.in",
            engine=self.engine.namespace,
            script=f"{self.names.class_name}{suffix}Example",
            asset_type=self.engine.asset_type,
            texture=["public UnityEngine.Texture texture;"] if has_texture else [],
            driver=in_namespace(self.driver.name, self.namespace),
            advice=[TEXTURE_ADVICE] if has_texture else [],
            reset=[reset] if self.program.state else [],
            method=method,
            body=body,
        )
        return indent(script.splitlines())


def _block(opening: str, lines: list[str]) -> list[str]:
    return [opening, "{", *indent(lines), "}"]


def _shape(tensor: Tensor, call: Mapping[str, Array]) -> tuple[int, ...]:
    if tensor.name in call:
        return np.shape(call[tensor.name])
    dims = tensor.shape or ()
    free = (LENGTH_WITHOUT_A_CASE if axis else 1 for axis in range(len(dims)))
    return tuple(
        dim if isinstance(dim, int) else size for dim, size in zip(dims, free, strict=True)
    )


def _filling(
    tensor: Tensor, field: str, shape: tuple[int, ...], call: Mapping[str, Array]
) -> list[str]:
    declared = tensor.shape or ()
    sizes_follow = len(declared) == len(shape) and all(
        axis == free_axis(tensor) or size == (1 if isinstance(dim, str) else dim)
        for axis, (dim, size) in enumerate(zip(declared, shape, strict=True))
    )
    resize = [] if sizes_follow else [f"{field}.Resize({', '.join(map(str, shape))});"]
    values = _array(tensor, shape, call)
    return [*resize, f"{field}.CopyFrom({values});  // {describe_shape(tensor.shape)}"]


def _array(tensor: Tensor, shape: tuple[int, ...], call: Mapping[str, Array]) -> str:
    """A few integers are spelt out, as they may be counts that zero does not suit."""
    kind, count = kind_of(tensor.dtype), math.prod(shape)
    if kind == "int" and 0 < count <= MOST_SPELT_VALUES:
        values = np.asarray(call.get(tensor.name, np.ones(shape))).astype(np.int32)
        return f"new[] {{ {CSharpPrinter({}).numbers(values.ravel().tolist())} }}"
    return f"new {kind}[{' * '.join(str(size) for size in shape if size != 1) or 1}]"


def first_index(tensor: Tensor) -> str:
    return ", ".join("0" * tensor.rank) if tensor.rank in (2, 3, 4) else "0"
