"""What `surgery diff` reports, as plain values."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from surgery.core.analysis.outline import Outline, Vertex, match_nodes, outline_of
from surgery.core.analysis.soundness import require_sound
from surgery.core.analysis.summary import summarise
from surgery.core.graph import Constant, show_shape
from surgery.core.program import Port, Program
from surgery.readers.source import Source
from surgery.verification.distance import Distances, measure_distances

# tf2onnx and PyTorch number their free dimensions anew at each export.
NUMBERED_DIM = re.compile(r"\b(unk__|s|u)\d+\b")


@dataclass(frozen=True)
class Entry:
    change: Literal["removed", "added", "changed"]
    name: str
    detail: str


@dataclass(frozen=True)
class ModelDifference:
    files: tuple[str, str]
    inputs: list[Entry]
    outputs: list[Entry]
    ops: list[Entry]
    nodes: list[Entry]
    weights: list[Entry]
    values: Distances

    @property
    def sections(self) -> dict[str, list[Entry]]:
        return {k: getattr(self, k) for k in ("inputs", "outputs", "ops", "nodes", "weights")}

    @property
    def interchangeable(self) -> bool:
        """The same interface and values. Where nothing could be run, the same graph."""
        if self.values.reason:
            return not any(self.sections.values())
        close = all(output.within_tolerance for output in self.values.outputs.values())
        return close and not self.inputs and not self.outputs


def diff_models(
    first: Path, second: Path, samples: Sequence[Path] = (), tolerance: float | None = None
) -> ModelDifference:
    sources = Source.open(first), Source.open(second)
    a, b = (source.load() for source in sources)
    for source, program in zip(sources, (a, b), strict=True):
        require_sound(program, source.path)
    old, new = summarise(a), summarise(b)
    before, after = outline_of(a), outline_of(b)
    pairs = match_nodes(before, after)
    return ModelDifference(
        (str(first), str(second)),
        _ports(old.inputs, new.inputs),
        _ports(old.outputs, new.outputs),
        _entries({"opset": old.opset, **old.ops}, {"opset": new.opset, **new.ops}),
        list(_nodes(before, after, pairs)),
        list(_weights(_constants(a), _constants(b), pairs)),
        measure_distances(sources[0].onnx, sources[1].onnx, samples, tolerance),
    )


def _entries(old: Mapping[str, object], new: Mapping[str, object]) -> list[Entry]:
    entries = [Entry("removed", name, str(old[name])) for name in old if name not in new]
    entries += [Entry("added", name, str(new[name])) for name in new if name not in old]
    changed = [name for name in old if name in new and old[name] != new[name]]
    return entries + [Entry("changed", name, f"{old[name]} -> {new[name]}") for name in changed]


def _ports(before: Sequence[Port], after: Sequence[Port]) -> list[Entry]:
    old, new = ({port.name: _type(port) for port in ports} for ports in (before, after))
    old_order = ", ".join(name for name in old if name in new)
    new_order = ", ".join(name for name in new if name in old)
    return _entries(old, new) + _entries({"(order)": old_order}, {"(order)": new_order})


def _type(port: Port | Constant) -> str:
    return f"{port.dtype} {NUMBERED_DIM.sub('?', show_shape(port.shape))}"


def _nodes(before: Outline, after: Outline, pairs: Mapping[Vertex, Vertex]) -> Iterator[Entry]:
    kept = set(pairs.values())
    yield from (Entry("removed", node.name, node.op) for node in before.nodes if node not in pairs)
    yield from (Entry("added", node.name, node.op) for node in after.nodes if node not in kept)
    renamed = {
        a.name: b.name
        for old, new in pairs.items()
        for a, b in zip(old.outputs, new.outputs, strict=False)
    }
    for old, new in pairs.items():
        changes = [
            f"{key} {old.attributes.get(key, 'unset')} -> {new.attributes.get(key, 'unset')}"
            for key in old.attributes | new.attributes
            if old.attributes.get(key) != new.attributes.get(key)
        ]
        if [name and renamed.get(name, name) for name in _computed(old)] != _computed(new):
            changes.append(f"now reads {', '.join(port.name for port in new.inputs)}")
        if changes:
            yield Entry("changed", old.name, f"{old.op}: {'; '.join(changes)}")


def _computed(node: Vertex) -> list[str]:
    return ["" if port.name in node.constants else port.name for port in node.inputs]


def _constants(program: Program) -> dict[str, Constant]:
    return {t.name: t for t in program.graph.all_tensors() if isinstance(t, Constant)}


def _weights(
    old: Mapping[str, Constant], new: Mapping[str, Constant], pairs: Mapping[Vertex, Vertex]
) -> Iterator[Entry]:
    """A weight's twin is the one that the same node reads, or else the one with its name."""
    twins = {
        (a.name, b.name): None
        for before, after in pairs.items()
        for a, b in zip(before.inputs, after.inputs, strict=False)
        if a.name in old and b.name in new
    }
    placed = {name for name, _ in twins}
    twins |= {(name, name): None for name in old if name in new and name not in placed}
    kept, matched = {name for name, _ in twins}, {name for _, name in twins}
    yield from (Entry("removed", n, _type(c)) for n, c in old.items() if n not in kept)
    yield from (Entry("added", n, _type(c)) for n, c in new.items() if n not in matched)
    for first, second in twins:
        if detail := _compare_weights(old[first], new[second]):
            yield Entry("changed", first, detail)


def _compare_weights(old: Constant, new: Constant) -> str:
    if _type(old) != _type(new):
        return f"{_type(old)} -> {_type(new)}"
    a, b = old.value, new.value
    differs = (a != b) & ((a == a) | (b == b))  # NaN equals NaN here
    if not differs.any():
        return ""
    detail = f"{np.count_nonzero(differs):,} of {a.size:,} values"
    if a.dtype.kind in "Oc":
        return detail
    gaps = np.abs(a[differs].astype(np.float64) - b[differs].astype(np.float64))
    return f"{detail}, by up to {gaps.max():.3g}"
