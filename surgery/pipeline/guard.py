"""Holds `simplify` to what a target's importer accepts."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from surgery.checker.checking import check
from surgery.checker.findings import Diagnostic, Phase, has_errors
from surgery.checker.merging import merge_fixes
from surgery.checker.target import Target, load_target
from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.steps import Step, Transform
from surgery.core.program import Program
from surgery.transforms.optimise.simplify import Simplify
from surgery.transforms.policy.lean_policy import LeanPolicy
from surgery.transforms.policy.shared.contract import Policy

MOST_REPAIRS = 8


def guard_steps(steps: Iterable[Step], target: Target | None) -> tuple[Step, ...]:
    """The steps as a recipe with that target runs them."""
    if target is None:
        return _without_target(tuple(steps))
    return tuple(replace(step, transform=_for_target(step.transform, target)) for step in steps)


def _without_target(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    if not any(isinstance(step.transform, LeanPolicy) for step in steps):
        return steps
    return tuple(
        replace(step, transform=_PolicySimplify(**vars(step.transform)))
        if isinstance(step.transform, Simplify)
        else step
        for step in steps
    )


def _for_target(step: Any, target: Target) -> Transform:
    if isinstance(step, Simplify):
        return _GuardedSimplify.of(step, target)
    has_unset_option = getattr(step, "target", "") is None
    return replace(step, target=target.name) if has_unset_option else step


@dataclass(frozen=True)
class _PolicySimplify(Simplify):
    """A policy that runs in package 1.x goes on doing so: folding alone can trip its importer."""

    def apply(self, program: Program) -> None:
        oldest, plain = load_target("ml-agents-1"), Simplify(**vars(self))
        runs = Policy.view(program).version == 2 and not has_errors(check(program, oldest))
        (_GuardedSimplify.of(plain, oldest) if runs else plain).apply(program)


@dataclass(frozen=True)
class _GuardedSimplify(Simplify):
    """An error that a stage brings in is repaired, or else that stage is taken back."""

    target: Target = field(init=False)  # no option, so a manifest shows a plain `simplify`

    @classmethod
    def of(cls, step: Simplify, target: Target) -> "_GuardedSimplify":
        guarded = cls(**{key: value for key, value in vars(step).items() if key != "target"})
        object.__setattr__(guarded, "target", target)
        return guarded

    def apply(self, program: Program) -> None:
        program.tidy()
        for name, stage in self.stages().items():
            known, before = self._errors(program), program.copy()
            stage(program)
            program.tidy()
            if added := self._repair(program, known):
                vars(program).update(vars(before))
                rules = listing(dict.fromkeys(found.rule for found in added))
                program.notes.append(f"{name} was skipped for {self.target.name}: {rules}")

    def _errors(self, program: Program) -> list[Diagnostic]:
        return [found for found in check(program, self.target) if found.severity == "error"]

    def _repair(self, program: Program, known: list[Diagnostic]) -> list[Diagnostic]:
        """Apply exact fixes to the errors that are new, and give those that stay."""
        for _ in range(MOST_REPAIRS):
            added = _added(known, self._errors(program))
            fix = added[0].fix if added else None
            if fix is None or fix.safety != "exact" or fix.phase == Phase.SPLIT:
                return added
            for found in added[1:]:
                fix = (found.fix and merge_fixes(fix, found.fix)) or fix
            try:
                for step in fix.steps:
                    Step(step).run(program)
            except SurgeryError:
                return added
        return _added(known, self._errors(program))


def _added(before: list[Diagnostic], after: list[Diagnostic]) -> list[Diagnostic]:
    """Fusing renames nodes, so an error is new only if its rule now has more of them."""
    grown = Counter(found.rule for found in after) - Counter(found.rule for found in before)
    known = {(found.rule, found.message) for found in before}
    growing = [found for found in after if found.rule in grown]
    return [found for found in growing if (found.rule, found.message) not in known] or growing
