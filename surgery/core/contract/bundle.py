"""A program as files: the model, its tail, and how a host drives them."""

from dataclasses import dataclass
from pathlib import Path

from surgery.core.files.save import save
from surgery.core.program import Program, StateWire


@dataclass(frozen=True)
class Bundle:
    model: Path
    tail: Path | None = None
    state: tuple[StateWire, ...] = ()
    internal_outputs: frozenset[str] = frozenset()


def write_bundle(program: Program, model: Path) -> Bundle:
    save(program, model)
    tail = None
    if program.tail:
        tail = model.with_suffix(".tail.onnx")
        save(program.tail, tail)
    return Bundle(model, tail, tuple(program.state), frozenset(program.internal_outputs))
