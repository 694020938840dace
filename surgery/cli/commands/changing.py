"""Commands that write a changed model."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from surgery.cli import options
from surgery.cli.app import app
from surgery.cli.options import Texts
from surgery.core.base.errors import SurgeryError


@app.command()
def apply(
    recipe: Annotated[str, Argument(help="A YAML file, or a built-in recipe's name.")],
    models: options.Models,
    out: Annotated[Path | None, options.OUT] = None,
    params: Annotated[Texts, Option("--set", metavar="NAME=VALUE", help="Set a parameter.")] = None,
    inputs: options.Inputs = None,
    emit: options.Emit = None,
    no_verify: options.NoVerify = False,
    require_verified: options.RequireVerified = False,
    tolerance: options.ToleranceOption = None,
    ranges: options.Ranges = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show what each step would change; write nothing.")
    ] = False,
    report: options.Report = None,
    jobs: options.Jobs = 1,
    as_json: options.Json = False,
) -> None:
    """Run a recipe on models, and verify the results."""
    from surgery import api
    from surgery.checker import load_target
    from surgery.cli.editing import dry_run_models, edit_models
    from surgery.cli.find_models import find_models, place_results
    from surgery.cli.sweep import Sweep
    from surgery.recipe import load_recipe

    loaded = load_recipe(recipe, options.assignments("--set", params))
    if loaded.target:
        load_target(loaded.target)  # so that a mistake in it is reported once, not for each model
    sweep = Sweep(find_models(models, out), jobs, report, as_json)
    if dry_run:
        dry_run_models(sweep, loaded)
    elif out is None:
        raise SurgeryError("there is nowhere to write the result", "add -o OUT, or --dry-run")
    else:
        edit = partial(
            api.apply,
            loaded,
            inputs=inputs or (),
            emit=emit or (),
            verify=not no_verify,
            require_verified=require_verified,
            tolerance=tolerance,
            ranges=options.assignments("--range", ranges),
        )
        outs = place_results(sweep.models, out, loaded.parts, emitting=bool(emit or loaded.emit))
        edit_models(sweep, edit, outs)
    sweep.finish()


@app.command()
def fix(
    models: options.Models,
    out: Annotated[Path, options.OUT],
    target: options.TargetOption = None,
    judge: options.Judge = None,
    judge_calls: options.JudgeCalls = None,
    judge_timeout: options.JudgeTimeout = None,
    keep: Annotated[Texts, Option(metavar="NAME", help="Keep only these outputs.")] = None,
    shape: Annotated[
        Texts, Option(metavar="NAME=1,3,416,416", help="Fix an input's shape.")
    ] = None,
    dim: Annotated[Texts, Option(metavar="NAME=N", help="Fix a named dimension.")] = None,
    pin: Annotated[Texts, Option(metavar="NAME=VALUE", help="Make an input a constant.")] = None,
    stream: Annotated[
        bool, Option("--stream", help="First make it take one step a call, as `streaming` does.")
    ] = False,
    quantise: Annotated[
        str | None,
        Option(metavar="weights|int8|int16", help="Trade a measured error for size and speed."),
    ] = None,
    flash: options.Flash = None,
    ram: options.Ram = None,
    wrap: Annotated[
        Texts,
        Option(metavar="OPTION=VALUE", help="Wrap a policy for ML-Agents, as in discrete=logits."),
    ] = None,
    allow_inexact: Annotated[
        bool, Option("--allow-inexact", help="Also apply fixes that change values.")
    ] = False,
    inputs: options.Inputs = None,
    emit: options.Emit = None,
    no_verify: options.NoVerify = False,
    require_verified: options.RequireVerified = False,
    tolerance: options.ToleranceOption = None,
    ranges: options.Ranges = None,
    tf_input: options.TfInputs = None,
    tf_output: options.TfOutputs = None,
    tf_signature: options.TfSignature = None,
    report: options.Report = None,
    jobs: options.Jobs = 1,
    as_json: options.Json = False,
) -> None:
    """Plan a recipe from the findings, run it, verify it and check again."""
    from surgery import api
    from surgery.cli.editing import edit_models
    from surgery.cli.find_models import find_models, place_results
    from surgery.cli.sweep import Sweep
    from surgery.pipeline.user_steps import target_or_none

    target_or_none(target, judge)  # so that a mistake in it is reported once, not for each model
    edit = partial(
        api.fix,
        target=target,
        judge=judge,
        judge_calls=judge_calls,
        judge_timeout=judge_timeout,
        keep=keep or (),
        shapes=options.assignments("--shape", shape),
        dims=options.assignments("--dim", dim),
        pins=options.assignments("--pin", pin),
        stream=stream,
        quantise=quantise,
        flash=flash,
        ram=ram,
        wrap=options.assignments("--wrap", wrap),
        tensorflow={"inputs": tf_input, "outputs": tf_output, "signature": tf_signature},
        allow_inexact=allow_inexact,
        inputs=inputs or (),
        emit=emit or (),
        verify=not no_verify,
        require_verified=require_verified,
        tolerance=tolerance,
        ranges=options.assignments("--range", ranges),
    )
    sweep = Sweep(find_models(models, out), jobs, report, as_json)
    emitting = bool(emit or quantise or flash or ram)
    edit_models(sweep, edit, place_results(sweep.models, out, emitting=emitting))
    sweep.finish()
