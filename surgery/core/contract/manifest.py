"""The JSON file beside a result: where it came from, how to drive it, and what was proved."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.bundle import Bundle
from surgery.core.contract.changes import Chain, Pinned, Renamed
from surgery.core.contract.framing import Framed
from surgery.core.contract.labels import Labelled
from surgery.core.program import Port, Program, StateWire

FORMAT = 1
SUFFIX = ".manifest.json"
RECIPE_SUFFIX = ".recipe.yaml"


@dataclass
class Manifest:
    """Every key is always written, empty where it does not apply."""

    source: dict[str, str]
    model: str
    tail: str | None = None
    state: list[dict[str, Any]] = field(default_factory=list)
    frames: dict[str, Any] = field(default_factory=dict)  # of each port that has them, by name
    window: int | None = None  # the frames that each answer of a streamed classifier is for
    labels: dict[str, Any] = field(default_factory=dict)  # what an output's positions stand for
    internal_outputs: list[str] = field(default_factory=list)
    pinned: dict[str, Any] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)
    steps: list[Any] = field(default_factory=list)
    target: str | None = None
    target_file: dict[str, Any] | None = None  # the keys of a target that is not built in
    emitted: dict[str, Any] = field(default_factory=dict)  # what each `--emit` has to report
    judge: dict[str, Any] = field(default_factory=dict)  # what it made of the written model
    files: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each
    verdict: str = "not verified"
    reason: str = ""
    conditions: list[str] = field(default_factory=list)
    ranges: dict[str, Any] = field(default_factory=dict)  # by the original's names
    tolerance: float | None = None  # the user's own, if any
    comparison: dict[str, Any] = field(default_factory=dict)
    accuracy: list[dict[str, Any]] = field(default_factory=list)  # of each lossy step or file
    footprints: list[dict[str, Any]] = field(default_factory=list)

    def describe(self, program: Program, bundle: Bundle, changes: Chain) -> None:
        self.tail = bundle.tail.name if bundle.tail else None
        self.state = [_describe_wire(wire, program) for wire in program.state]
        self.internal_outputs = sorted(program.internal_outputs)
        for change in changes.flat():
            first_names = {new: old for old, new in self.renamed.items()}
            if isinstance(change, Pinned):
                self.pinned |= {first_names.get(k, k): v.tolist() for k, v in change.values.items()}
            elif isinstance(change, Framed):
                ports = {**change.inputs, **change.outputs}
                self.frames = {name: frames._asdict() for name, frames in ports.items()}
                self.window = change.window
            elif isinstance(change, Labelled):
                self.labels |= change.labels
            elif isinstance(change, Renamed):
                self.labels = {change.names.get(k, k): v for k, v in self.labels.items()}
                self.frames = {change.names.get(k, k): v for k, v in self.frames.items()}
                self.renamed |= {first_names.get(k, k): v for k, v in change.names.items()}
        self.renamed = {old: new for old, new in self.renamed.items() if old != new}
        self.labels = {
            t.name: self.labels[t.name] for t in program.outputs if t.name in self.labels
        }

    def bundle(self, folder: Path) -> Bundle:
        wires = tuple(map(_read_wire, self.state))
        tail = folder / self.tail if self.tail else None
        return Bundle(folder / self.model, tail, wires, frozenset(self.internal_outputs))

    def write(self, path: Path) -> None:
        data = {"format": FORMAT, **dataclasses.asdict(self)}
        text = json.dumps({**data, "checksum": _checksum(data)}, indent=2)
        path.write_text(text + "\n", encoding="utf-8", newline="\n")

    @classmethod
    def is_as_written(cls, path: Path) -> bool:
        """Whether this is a manifest that nobody has edited. Older ones have no way to show it."""
        try:
            data = json.loads(path.read_bytes())
            return data.pop("checksum") == _checksum(data)
        except (AttributeError, KeyError, OSError, RecursionError, TypeError, ValueError):
            return False

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        help = "name the NAME.manifest.json that was written beside the result"
        try:
            data = json.loads(path.read_bytes())
            if data["format"] > FORMAT:
                message = f"this manifest has format {data['format']}, newer than {FORMAT}"
                raise SurgeryError(message, "upgrade onnx-surgery", str(path))
            manifest = cls(
                **{f.name: data[f.name] for f in dataclasses.fields(cls) if f.name in data}
            )
            manifest._check_types()
            return manifest
        except OSError as error:
            raise SurgeryError(f"cannot be read: {error.strerror}", help, str(path)) from None
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            raise SurgeryError("this is not a manifest", help, str(path)) from None

    @classmethod
    def beside(cls, model: Path) -> "Manifest | None":
        """The manifest that was written with this model, if it is a result of ours."""
        try:
            manifest = cls.read(model.parent / f"{model.stem}{SUFFIX}")
        except SurgeryError:
            return None
        return manifest if manifest.model == model.name else None

    def _check_types(self) -> None:
        bundle = self.bundle(Path())
        names = [self.model, self.tail or self.model, *self.files.keys()]
        if any(Path(name).name != name for name in names):
            raise ValueError("a result's files lie beside its manifest")
        texts = [*self.source.values(), *(n for w in bundle.state for n in (w.input, w.output))]
        if not all(isinstance(text, str) for text in texts) or float(self.tolerance or 0) < 0:
            raise TypeError


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksum(data: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()


def _read_wire(entry: dict[str, Any]) -> StateWire:
    growing, capacity = (entry.get(key) for key in ("growing", "capacity"))
    return StateWire(
        entry["input"],
        entry["output"],
        np.array(entry.get("initial", 0)),
        entry.get("exposed", False),
        None if growing is None else int(growing),
        None if capacity is None else int(capacity),
    )


def _describe_wire(wire: StateWire, program: Program) -> dict[str, Any]:
    tensor = next(tensor for tensor in program.graph.inputs if tensor.name == wire.input)
    port = Port.of(tensor).as_json()
    growth = {"growing": wire.growing, "capacity": wire.capacity}
    return {
        "input": wire.input,
        "output": wire.output,
        "dtype": port["dtype"],
        "shape": port["shape"],
        "initial": 0 if wire.initial is None else wire.initial.tolist(),
        "exposed": wire.exposed,
        **({} if wire.growing is None and not wire.capacity else growth),
    }
