"""What `apply` and `fix` share: a run for each model, shown as text, JSON and HTML."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from surgery.cli.sweep import Sweep
from surgery.pipeline.result import Run
from surgery.pipeline.runner import dry_run
from surgery.recipe import Recipe
from surgery.report.contents import describe_run
from surgery.report.findings import show_plan
from surgery.report.results import (
    run_as_json,
    show_answer,
    show_backups,
    show_journals,
    show_outcome,
)
from surgery.report.terminal import is_verbose, say


def edit_models(sweep: Sweep, edit: Callable[..., Run], outs: Sequence[Path]) -> None:
    with_journal = bool(sweep.report) or is_verbose()
    tasks = [
        partial(edit, model=model, out=out, progress=sweep.progress, _journal=with_journal)
        for model, out in zip(sweep.models, outs, strict=True)
    ]
    for model, run in sweep.results(tasks):
        journals = [result.journal for result in run.outcome.results if result.journal]
        conditional = run.verdict.status in ("conditional", "approximate")
        is_shown = sweep.judge(model, passed=run.succeeded, conditional=conditional)
        if is_shown:
            if run.plan:
                show_plan(run.plan)
            if is_verbose():
                show_journals(model, journals)
            show_outcome(run)
        show_backups(run.outcome.backups, stderr=sweep.as_json)
        if is_shown:
            show_answer(run)
        sweep.records.append(run_as_json(model, run))
        if sweep.report:
            sweep.chapters += describe_run(model, run.recipe, journals, run)


def dry_run_models(sweep: Sweep, recipe: Recipe) -> None:
    tasks = [partial(dry_run, recipe, model) for model in sweep.models]
    for model, journals in sweep.results(tasks):
        if sweep.judge(model, passed=True):
            show_journals(model, journals)
            say("a dry run: nothing was verified or written")
        sweep.records.append({"source": model, "results": journals})
        if sweep.report:
            sweep.chapters += describe_run(model, recipe, journals)
