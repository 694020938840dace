"""Runs a recipe in memory and records what each step does, for dry runs and reports."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from surgery.checker import load_target
from surgery.core.analysis.outline import Outline, outline_of
from surgery.core.analysis.soundness import require_known_ops, require_well_formed
from surgery.core.analysis.summary import Summary, summarise
from surgery.core.base.errors import listing, located
from surgery.core.contract.steps import Step
from surgery.core.program import Program
from surgery.pipeline.guard import guard_steps
from surgery.readers.source import Source
from surgery.recipe import Recipe


@dataclass(frozen=True)
class Effect:
    step: str
    nodes: tuple[int, int]  # before and after
    weight_bytes: tuple[int, int]
    changes: tuple[str, ...]


@dataclass(frozen=True)
class Rehearsal:
    part: str
    effects: tuple[Effect, ...]
    before: Outline
    after: Outline

    def as_json(self) -> dict[str, object]:
        return {"part": self.part or None, "steps": [vars(effect) for effect in self.effects]}


def rehearse(recipe: Recipe, source: Path) -> list[Rehearsal]:
    """One for each part, in the recipe's order."""
    target = load_target(recipe.target) if recipe.target else None
    program = Source.open(source, recipe.opening).load()
    with located(source):
        require_well_formed(program)
    before = outline_of(program)
    shared = tuple(_effects(guard_steps(recipe.steps, target), program))
    rehearsals = []
    for part, steps in (recipe.parts or {"": ()}).items():
        own = program.copy() if steps else program
        effects = (*shared, *_effects(guard_steps(steps, target), own))
        with located(source):
            require_known_ops(own)
        rehearsals.append(Rehearsal(part, effects, before, outline_of(own)))
    return rehearsals


def _effects(steps: Sequence[Step], program: Program) -> Iterator[Effect]:
    before = summarise(program)
    for step in steps:
        noted = len(program.notes)
        step.run(program)
        after = summarise(program)
        yield Effect(
            step.name,
            (before.cost.nodes, after.cost.nodes),
            (before.cost.weight_bytes, after.cost.weight_bytes),
            (*_changes(before, after, program), *program.notes[noted:]),
        )
        before = after


def _changes(before: Summary, after: Summary, program: Program) -> Iterator[str]:
    if before.opset != after.opset:
        yield f"opset {before.opset} -> {after.opset}"
    old_ops, new_ops = Counter(before.ops), Counter(after.ops)
    for verb, ops in (("removes", old_ops - new_ops), ("adds", new_ops - old_ops)):
        if ops:
            yield f"{verb} {listing(f'{count} {op}' for op, count in ops.most_common())}"
    for kind in ("input", "output"):
        old, new = ({p.name: str(p) for p in getattr(s, f"{kind}s")} for s in (before, after))
        outer = {tensor.name for tensor in getattr(program, f"{kind}s")}
        for name in (name for name in old if name not in new):
            yield (
                f"the {kind} {name} is now the tail's"
                if name in outer
                else f"drops the {kind} {name}"
            )
        for name, port in new.items():
            if old.get(name) != port:
                yield f"{kind} is now {port}" if name in old else f"adds the {kind} {port}"
