"""All that a report shows of one result, as plain values."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from surgery.bridges.source import Source
from surgery.core.errors import SurgeryError
from surgery.core.outline import Outline, outline_of
from surgery.recipe import Recipe
from surgery.rehearsal import Effect, Rehearsal
from surgery.runner import Result
from surgery.validate import Diagnostic, check_file, load_target
from surgery.verify.verdict import Verdict


@dataclass(frozen=True)
class Dossier:
    title: str
    target: str = ""
    before: Outline | None = None
    found: Sequence[Diagnostic] = ()
    after: Outline | None = None
    effects: Sequence[Effect] = ()
    left: Sequence[Diagnostic] | None = None  # None if no result was checked
    verdict: Verdict | None = None
    error: str = ""


def describe_check(source: Path, target: str, findings: Sequence[Diagnostic]) -> Dossier:
    dossier = Dossier(str(source), target, found=findings)
    with contextlib.suppress(SurgeryError):  # a broken graph has findings, and no picture
        return replace(dossier, before=outline_of(Source.open(source).load()))
    return dossier


def describe_run(
    source: Path, recipe: Recipe, rehearsals: Sequence[Rehearsal], results: Sequence[Result] = ()
) -> list[Dossier]:
    """A dry run has no `results`."""
    found = check_file(source, load_target(recipe.target), recipe.opening) if recipe.target else []
    dossiers = []
    for each in rehearsals:
        title = f"{source} ({each.part})" if each.part else str(source)
        target = recipe.target or ""
        dossiers.append(Dossier(title, target, each.before, found, each.after, each.effects))
    for index, result in enumerate(results):
        left = None if result.verdict.status == "differs" else result.findings
        dossiers[index] = replace(dossiers[index], left=left, verdict=result.verdict)
    return dossiers
