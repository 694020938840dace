"""All that a report shows of one result, as plain values."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from surgery.checker import Diagnostic, check_file, load_target
from surgery.core.analysis.outline import Outline, outline_of
from surgery.core.base.errors import SurgeryError
from surgery.pipeline.journal import Effect, Journal
from surgery.pipeline.planning.plan import Plan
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
    has_ranges: bool = False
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
        has_ranges = bool(run and run.outcome.settings.ranges)
        chapters[index] = replace(
            chapters[index], left=left, verdict=result.verdict, has_ranges=has_ranges
        )
    return chapters


def _with_applied_fixes(findings: Sequence[Diagnostic], plan: Plan) -> list[Diagnostic]:
    """One fix may uncover new findings."""
    known = {found.identity for found in findings}
    applied = {f.identity: replace(f, fix=r.fix) for r in plan.repairs for f in r.findings}
    return plan.as_carried_out(findings) + [f for key, f in applied.items() if key not in known]
