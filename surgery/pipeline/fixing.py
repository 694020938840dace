"""`fix` from end to end: plan a recipe, run it like any other, and save it beside the result."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from surgery.checker import Diagnostic, Fix, Target, builtin_targets, check_file
from surgery.checker.findings import errors_among
from surgery.checker.target import NO_TARGET
from surgery.core.base.errors import SurgeryError, located
from surgery.core.contract.manifest import Manifest
from surgery.core.contract.ranges import plain_ranges
from surgery.core.contract.steps import Step, Transform
from surgery.judging.hearing import Hearing
from surgery.judging.narrowing import RULE as JUDGE_RULE
from surgery.pipeline.backups import Backup
from surgery.pipeline.history import Progress, no_progress
from surgery.pipeline.planning.judged import JudgedSearch
from surgery.pipeline.planning.plan import Plan, Repair
from surgery.pipeline.planning.planner import plan
from surgery.pipeline.planning.sizes import sample_shapes, samples_of
from surgery.pipeline.quantising import (
    for_quantised_asset,
    require_own_ranges,
    require_suitable,
    without_int8,
)
from surgery.pipeline.runner import Outcome, Settings, apply_recipe, result_paths
from surgery.readers.source import Source
from surgery.recipe import Recipe
from surgery.recipe.writer import Passage, recipe_text
from surgery.transforms.quantise.quantise import Quantise
from surgery.transforms.recurrent.wire_state import WireState


@dataclass(frozen=True)
class Fixed:
    """The findings in `outcome` are those of the written file."""

    plan: Plan
    outcome: Outcome

    @property
    def remaining(self) -> Sequence[Diagnostic]:
        return self.outcome.results[0].findings

    @property
    def succeeded(self) -> bool:
        return self.outcome.succeeded


@dataclass(frozen=True)
class Prognosis:
    findings: list[Diagnostic]  # in the model as it is
    errors_after_fix: list[Diagnostic] | None  # None for a .tflite that was judged as it is
    hearing: Hearing | None = None
    files: Sequence[Path] = ()  # of the piece that the judge fails on
    backups: Sequence[Backup] = ()


def fix_model(
    source: Path,
    target: Target,
    out: Path,
    settings: Settings,
    first: Sequence[Transform] = (),
    *,
    allow_inexact: bool = False,
    quantise: Quantise | None = None,
) -> Fixed:
    """`first` are the user's own choices, such as the outputs to keep."""
    settings, target_name = settings.for_target(target), name_in_recipes(target)
    if quantise:
        with located("--quantise"):
            require_suitable(quantise, target)
    if settings.require_verified:
        target = without_int8(target)
    target = for_quantised_asset(target, settings.emit)
    original = Source.open(source, first)
    if quantise and quantise.to != "weights" and not settings.samples:
        require_own_ranges(quantise, original.load())
    one_a_call = bool(quantise) or target.runs_without_an_engine
    shapes = sample_shapes(original, settings.samples, settings.ranges, one_a_call)
    target = replace(target, sample_shapes=shapes)
    with _judged_search(original, target, settings) as judged:
        planned = plan(
            original,
            target,
            first,
            inherited=_earlier_state(original, target),
            ranges=settings.ranges,
            allow_inexact=allow_inexact,
            quantise=quantise,
            judged=judged,
            progress=settings.progress,
        )
    uncured = judged and judged.left
    planned.remaining += [uncured] if uncured else []
    recipe = Recipe(planned.steps, target=target_name)
    folder = result_paths(recipe, source, out)[""].parent
    text = _recipe_text(planned, source, target_name and _as_seen_from(folder, target), settings)
    outcome = apply_recipe(recipe, source, out, settings, recipe_text=text)
    (result,) = outcome.results
    # The planner knows which fixes were refused, and why.
    known = {(d.rule, d.severity, d.message): d for d in planned.remaining}
    found = [
        known.get((d.rule, d.severity, d.message), d) for d in result.findings
    ] + planned.lasting
    found = [uncured if uncured and d.rule == JUDGE_RULE else d for d in found]
    left = (replace(each, file=str(result.model)) for each in found)
    return Fixed(planned, replace(outcome, results=[replace(result, findings=tuple(left))]))


def name_in_recipes(target: Target) -> str | None:
    return target.name if target.name != NO_TARGET.name else None


@contextmanager
def _judged_search(
    source: Source, target: Target, settings: Settings
) -> Iterator[JudgedSearch | None]:
    if not settings.judge:
        yield None
        return
    samples = samples_of(source, settings.samples, settings.ranges)
    with JudgedSearch(settings.judge, target, samples, settings.tolerance) as search:
        yield search


def foresee(
    source: Path,
    target: Target,
    narrowed: Target,
    opening: Sequence[Transform] = (),
    progress: Progress = no_progress,
) -> Prognosis:
    """Check by the rules of `narrowed`, and plan as `fix` would, so as to promise nothing else."""
    findings = check_file(source, narrowed, opening)
    if not any(found.fix for found in findings):
        return Prognosis(findings, errors_among(findings))
    try:
        original = Source.open(source, opening)
        state = _earlier_state(original, target)
        planned = plan(original, target, opening, inherited=state, progress=progress)
    except SurgeryError:  # a broken graph, which has a finding of its own
        planned = Plan(remaining=[replace(found, fix=None) for found in findings])
    return Prognosis(planned.as_carried_out(findings), errors_among(planned.remaining))


def _earlier_state(source: Source, target: Target) -> list[Repair]:
    """A model that a recipe has stepped keeps its state, which only its manifest knows."""
    manifest = Manifest.beside(source.path)
    if not manifest or not manifest.state or not target.host_code:
        return []
    graph = source.load().graph
    ports = {tensor.name for tensor in (*graph.inputs, *graph.outputs)}
    stored = manifest.bundle(source.path.parent).state
    wires = [wire for wire in stored if {wire.input, wire.output} <= ports]
    pairs = {wire.input: wire.output for wire in wires}
    step = WireState(
        pairs,
        {w.input: w.initial.tolist() for w in wires if w.initial is not None and w.initial.any()},
        {wire.input: wire.growing for wire in wires if wire.growing is not None},
        min((w.capacity for w in wires if w.capacity and w.growing is not None), default=None),
        {wire.input: wire.capacity for wire in wires if wire.capacity and wire.growing is None},
    )
    finding = Diagnostic("unwired-state", "note", None, "the model's manifest lists state")
    fix = Fix(step, safety="interface", effect="generated code carries it")
    return [Repair(fix, (finding,))] if pairs else []


def _as_seen_from(folder: Path, target: Target) -> str:
    if target.name in builtin_targets():
        return target.name
    path = Path(target.name).resolve()
    with suppress(ValueError):  # Windows has no relative path to another drive
        path = Path(os.path.relpath(path, folder.resolve()))
    return path.as_posix()


def _recipe_text(planned: Plan, source: Path, target: str | None, settings: Settings) -> str:
    passages = [_passage(repair, applied=True) for repair in planned.repairs]
    passages += [_passage(repair, applied=False) for repair in planned.offered]
    unfixed = [d for d in planned.remaining if d.severity == "error" and not d.fix]
    if unfixed:
        passages.append(Passage([f"No fix was found for {line}" for line in _summary(unfixed)]))
    if planned.lasting:
        passages.append(Passage([f"Still true: {line}" for line in _summary(planned.lasting)]))
    heading = [f"Planned by `surgery fix` for {source.name}. Run it again with `surgery apply`."]
    fields = {
        "target": target,
        "emit": list(settings.emit),
        "ranges": plain_ranges(settings.ranges),
    }
    return recipe_text(heading, {key: value for key, value in fields.items() if value}, passages)


def _passage(repair: Repair, *, applied: bool) -> Passage:
    fix = repair.fix
    comments = _summary(repair.findings) or ["Asked for on the command line."]
    if fix.effect:
        comments.append(f"{'Inexact' if fix.safety == 'inexact' else 'For callers'}: {fix.effect}")
    comments += [f"Conditional: {sentence}" for sentence in repair.conditions]
    if not applied:
        comments.append("Optional:" if fix.optional else "Left out without --allow-inexact:")
    return Passage(comments, [Step(step) for step in fix.steps], commented_out=not applied)


def _summary(findings: Sequence[Diagnostic]) -> list[str]:
    """A line for each rule, with its first finding."""
    first = {found.rule: found for found in reversed(findings)}
    lines = []
    for rule, count in Counter(found.rule for found in findings).items():
        more = f", and {count - 1} more" if count > 1 else ""
        lines.append(f"{rule}: {first[rule].full_message}{more}")
    return lines
