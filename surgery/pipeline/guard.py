"""What a target means for steps: `simplify` is held to its importer, and a tail to its host."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from surgery.checker import check
from surgery.checker.findings import Diagnostic, Phase, errors_among
from surgery.checker.merging import merge_fixes
from surgery.checker.target import Target, load_target
from surgery.core.base.errors import SurgeryError, listing, located
from surgery.core.contract.steps import Step
from surgery.core.program import Program
from surgery.emit.lowering import lower
from surgery.pipeline.quantising import require_suitable
from surgery.transforms.optimise.simplify import Simplify
from surgery.transforms.policy.lean_policy import LeanPolicy
from surgery.transforms.policy.shared.contract import Policy
from surgery.transforms.quantise.quantise import Quantise
from surgery.transforms.tail.cutting.plan import trained_layers

MOST_REPAIRS = 8


def guard_step(step: Step, target: Target | None, recipe: Iterable[Step]) -> Step:
    """The step as it runs for that target, among the steps of `recipe`."""
    match step.transform:
        case LeanPolicy(target=None) as lean if target and target.ml_agents_version:
            package = f"ml-agents-{target.ml_agents_version}"
            return replace(step, transform=replace(lean, target=package))
        case Quantise() as quantise if target:
            with located(step.where, step.name):
                require_suitable(quantise, target)
        case Simplify() as simplify if target:
            return replace(step, guarded=partial(_simplify_for, simplify, target))
        case Simplify() as simplify if any(isinstance(s.transform, LeanPolicy) for s in recipe):
            return replace(step, guarded=partial(_simplify_policy, simplify))
    return step


def require_fit_tail(program: Program, target: Target) -> None:
    """What `fix` asks of a tail, whichever rule has made it."""
    if not program.tail:
        return
    if not target.host_code:
        raise SurgeryError(f"{target.name} cannot run a tail", where="split_tail")
    if layers := trained_layers(program.tail):
        raise SurgeryError(
            f"{layers[0]} is a trained layer, and would move too", where="split_tail"
        )
    try:
        lower(program.tail)
    except SurgeryError as refusal:
        help = "split_tail in a recipe still moves it to a tail that onnxruntime can run"
        raise SurgeryError(refusal.message, help, "split_tail") from None


def _simplify_policy(simplify: Simplify, program: Program) -> None:
    """A policy that runs in package 1.x goes on doing so: folding alone can trip its importer."""
    oldest = load_target("ml-agents-1")
    if Policy.view(program).version == 2 and not _errors(program, oldest):
        _simplify_for(simplify, oldest, program)
    else:
        simplify.apply(program)


def _simplify_for(simplify: Simplify, target: Target, program: Program) -> None:
    """An error that a stage brings in is repaired, or else that stage is taken back."""
    program.tidy()
    for name, stage in simplify.stages().items():
        known, backup = _errors(program, target), program.copy()
        stage(program)
        program.tidy()
        if added := _repair(program, target, known):
            program.restore(backup)
            rules = listing(dict.fromkeys(found.rule for found in added))
            program.notes.append(f"{name} was skipped for {target.name}: {rules}")


def _errors(program: Program, target: Target) -> list[Diagnostic]:
    return errors_among(check(program, target))


def _repair(program: Program, target: Target, known: list[Diagnostic]) -> list[Diagnostic]:
    """Apply exact fixes to the errors that are new, and give those that stay."""
    for _ in range(MOST_REPAIRS):
        added = _added(known, _errors(program, target))
        fix = added[0].fix if added else None
        if fix is None or fix.safety != "exact" or fix.phase == Phase.SPLIT:
            return added
        for found in added[1:]:
            if found.fix:
                fix = merge_fixes(fix, found.fix) or fix
        try:
            for step in fix.steps:
                Step(step).run(program)
        except SurgeryError:
            return added
    return _added(known, _errors(program, target))


def _added(before: list[Diagnostic], after: list[Diagnostic]) -> list[Diagnostic]:
    """Fusing renames nodes, so an error is new only if its rule now has more of them."""
    grown = Counter(found.rule for found in after) - Counter(found.rule for found in before)
    known = {(found.rule, found.message) for found in before}
    growing = [found for found in after if found.rule in grown]
    return [found for found in growing if (found.rule, found.message) not in known] or growing
