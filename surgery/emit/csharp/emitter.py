"""`--emit csharp`: a class that needs no engine, and a thin one that drives Sentis or Barracuda."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from surgery.core.contract.emitters import CSharpEngine, Emission, emitter
from surgery.core.program import Program
from surgery.emit.csharp.core import core_class
from surgery.emit.csharp.engines import driver, driver_name
from surgery.emit.csharp.names import CSharpNames
from surgery.emit.lowering import lower
from surgery.emit.running.check import CSHARP, check_compiled
from surgery.emit.running.hosts import Subject
from surgery.emit.running.tail_check import Code
from surgery.emit.shared.naming import describe_shape, quoted
from surgery.emit.shared.printing import fill, write_source

INDICES: dict[int | None, str] = {0: "0", 2: "i, j", 3: "i, j, k", 4: "i, j, k, l"}


@dataclass(frozen=True)
class CSharpOptions:
    engine: CSharpEngine | None = None


@emitter("csharp", CSharpOptions)
def emit_csharp(emission: Emission) -> dict[str, Any]:
    """C# for Unity that runs the model, carries its state and runs its tail.

    Options:
        engine: `sentis` or `barracuda`, with a version if it is an older one, as in `sentis-2.1`.
            By default it is the target's engine, or else Sentis from 2.2 on.
    """
    engine = emission.options_of(CSharpOptions).engine or emission.csharp_engine or "sentis"
    code = _write(engine, emission.program, emission.model)
    return {**code.report, **check_compiled(emission, code, CSHARP)}


def _write(engine: CSharpEngine, program: Program, model: Path) -> Code:
    lowered = lower(program.tail) if program.tail else None
    taken = {path.stem for path in model.parent.glob("*.cs")}
    names = CSharpNames(program, model.stem, taken)
    core = fill(
        "model.cs.in",
        model=quoted(model.name),
        name=names.class_name,
        driver=driver_name(names, engine),
        usage=[f"//     {line}" for line in _usage(program, names)],
        members=core_class(program, lowered, names),
    )
    files = {
        f"{names.class_name}.cs": core,
        f"{driver_name(names, engine)}.cs": driver(program, names, engine, model.name),
    }
    for name, text in files.items():
        write_source(model.with_name(name), text)
    subject, report = (
        Subject(program, model, frozenset(taken)),
        {"files": list(files), "engine": engine},
    )
    return Code("C#", subject, lowered, partial(_write, engine), report=report)


def _usage(program: Program, names: CSharpNames) -> list[str]:
    lines = [
        f"model.{names.field(t)}.CopyFrom(...);  // {describe_shape(t.shape)}"
        for t in program.inputs
    ]
    lines.append("model.Run();")
    for tensor in program.outputs:
        indices, shape = INDICES.get(tensor.rank, "i"), describe_shape(tensor.shape)
        lines.append(f"... = model.{names.field(tensor)}[{indices}];  // {shape}")
    if program.state:
        lines.append("model.Reset();  // at the start of a sequence")
    return lines
