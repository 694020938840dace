"""What `apply` and `fix` share: a run for each model, shown as text, JSON and HTML."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from surgery.cli.sweep import Sweep
from surgery.pipeline.dry_run import rehearse
from surgery.pipeline.result import Run
from surgery.recipe import Recipe
from surgery.report.contents import describe_run
from surgery.report.findings import show_plan
from surgery.report.results import run_as_json, show_outcome, show_rehearsals
from surgery.report.terminal import is_verbose, say


def edit_models(sweep: Sweep, edit: Callable[..., Run], outs: Sequence[Path]) -> None:
    tasks = [
        partial(edit, model=model, out=out, progress=sweep.progress)
        for model, out in zip(sweep.models, outs, strict=True)
    ]
    for model, run in sweep.results(tasks):
        rehearsals = rehearse(run.recipe, model) if sweep.report or is_verbose() else []
        if sweep.judge(model, passed=run.succeeded):
            if run.plan:
                show_plan(run.plan)
            if is_verbose():
                show_rehearsals(model, rehearsals)
            show_outcome(run.outcome)
        sweep.records.append(run_as_json(model, run))
        if sweep.report:
            sweep.dossiers += describe_run(model, run.recipe, rehearsals, run)


def rehearse_models(sweep: Sweep, recipe: Recipe) -> None:
    tasks = [partial(rehearse, recipe, model) for model in sweep.models]
    for model, rehearsals in sweep.results(tasks):
        if sweep.judge(model, passed=True):
            show_rehearsals(model, rehearsals)
            say("a dry run: nothing was verified or written")
        sweep.records.append({"source": model, "results": rehearsals})
        if sweep.report:
            sweep.dossiers += describe_run(model, recipe, rehearsals)
