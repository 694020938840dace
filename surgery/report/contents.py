"""All that a report shows of one result, as plain values."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from surgery.checker import Diagnostic, check_file, load_target
from surgery.core.analysis.outline import Outline, outline_of
from surgery.core.base.errors import SurgeryError
from surgery.pipeline.journal import Effect, Journal
from surgery.pipeline.planner import Plan
from surgery.pipeline.result import Run
from surgery.readers.source import Source
from surgery.recipe import Recipe
from surgery.verification.verdict import Verdict


@dataclass(frozen=True)
class Chapter:
    title: str
    target: str = ""
    before: Outline | None = None
    found: Sequence[Diagnostic] = ()
    after: Outline | None = None
    effects: Sequence[Effect] = ()
    left: Sequence[Diagnostic] | None = None  # None if no result was checked
    verdict: Verdict | None = None
    error: str = ""


def describe_check(source: Path, target: str, findings: Sequence[Diagnostic]) -> Chapter:
    chapter = Chapter(str(source), target, found=findings)
    with contextlib.suppress(SurgeryError):  # a broken graph has findings, and no picture
        return replace(chapter, before=outline_of(Source.open(source).load()))
    return chapter


def describe_run(
    source: Path, recipe: Recipe, journals: Sequence[Journal], run: Run | None = None
) -> list[Chapter]:
    """A dry run has no `run`."""
    found = check_file(source, load_target(recipe.target), recipe.opening) if recipe.target else []
    if run and run.plan:
        found = _with_applied_fixes(found, run.plan)
    chapters = []
    for each in journals:
        title = f"{source} ({each.part})" if each.part else str(source)
        target = recipe.target or ""
        chapters.append(Chapter(title, target, each.before, found, each.after, each.effects))
    for index, result in enumerate(run.outcome.results if run else ()):
        left = None if result.verdict.status == "differs" else result.findings
        chapters[index] = replace(chapters[index], left=left, verdict=result.verdict)
    return chapters


def _with_applied_fixes(findings: Sequence[Diagnostic], plan: Plan) -> list[Diagnostic]:
    """The planner may have gone on to a second choice, and one fix may uncover new findings."""
    known = {(found.rule, found.node) for found in findings}
    applied = {(f.rule, f.node): replace(f, fix=r.fix) for r in plan.repairs for f in r.findings}
    uncovered = [found for key, found in applied.items() if key not in known]
    fixes = {key: found.fix for key, found in applied.items()}
    return [replace(f, fix=fixes.get((f.rule, f.node), f.fix)) for f in findings] + uncovered
