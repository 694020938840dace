"""What each step did to a model, for dry runs, `--verbose` and reports."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from surgery.core.analysis.outline import Outline, outline_of
from surgery.core.analysis.summary import Summary, summarise
from surgery.core.base.errors import listing
from surgery.core.graph import Tensor
from surgery.core.program import Port, Program


@dataclass(frozen=True)
class Effect:
    step: str
    nodes: tuple[int, int]  # before and after
    weight_bytes: tuple[int, int]
    changes: tuple[str, ...]


@dataclass(frozen=True)
class Journal:
    """Plain values, which outlive the program."""

    before: Outline
    summary: Summary  # after the last step
    note_count: int = 0
    effects: tuple[Effect, ...] = ()
    part: str = ""
    after: Outline | None = None

    @classmethod
    def start(cls, program: Program) -> "Journal":
        return cls(outline_of(program), summarise(program), len(program.notes))

    def with_step(self, step: str, program: Program) -> "Journal":
        """`program` is as that step has left it."""
        before, after = self.summary, summarise(program)
        effect = Effect(
            step,
            (before.cost.nodes, after.cost.nodes),
            (before.cost.weight_bytes, after.cost.weight_bytes),
            (*_changes(before, after, program), *program.notes[self.note_count :]),
        )
        effects = (*self.effects, effect)
        return replace(self, summary=after, note_count=len(program.notes), effects=effects)

    def finished(self, part: str, program: Program) -> "Journal":
        return replace(self, part=part, after=outline_of(program))

    def as_json(self) -> dict[str, object]:
        return {"part": self.part or None, "steps": [asdict(effect) for effect in self.effects]}


def _changes(before: Summary, after: Summary, program: Program) -> Iterator[str]:
    if before.opset != after.opset:
        yield f"opset {before.opset} -> {after.opset}"
    old_ops, new_ops = Counter(before.ops), Counter(after.ops)
    for verb, ops in (("removes", old_ops - new_ops), ("adds", new_ops - old_ops)):
        if ops:
            yield f"{verb} {listing(f'{count} {op}' for op, count in ops.most_common())}"
    yield from _port_changes("input", before.inputs, after.inputs, program.inputs)
    yield from _port_changes("output", before.outputs, after.outputs, program.outputs)


def _port_changes(
    kind: str, before: Sequence[Port], after: Sequence[Port], outer: Sequence[Tensor]
) -> Iterator[str]:
    old, new = ({port.name: str(port) for port in ports} for ports in (before, after))
    for name in (name for name in old if name not in new):
        in_tail = any(tensor.name == name for tensor in outer)
        yield f"the {kind} {name} is now the tail's" if in_tail else f"drops the {kind} {name}"
    for name, port in new.items():
        if old.get(name) != port:
            yield f"{kind} is now {port}" if name in old else f"adds the {kind} {port}"
