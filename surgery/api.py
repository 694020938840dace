"""The Python API. The command line calls these same functions."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnx import ModelProto

from surgery.checker import Diagnostic
from surgery.core.base.errors import SurgeryError as SurgeryError
from surgery.core.base.plugins import load_plugin as load_plugin
from surgery.core.config.document import plain_document
from surgery.core.contract.footprint import Budget
from surgery.core.contract.manifest import SUFFIX
from surgery.core.contract.ranges import read_ranges
from surgery.core.contract.steps import Transform
from surgery.core.files.save import to_proto
from surgery.core.values.bounds import Bounds
from surgery.judging.choosing import JudgeOptions
from surgery.pipeline.checking import Check
from surgery.pipeline.fixing import fix_model, name_in_recipes
from surgery.pipeline.history import Progress, no_progress
from surgery.pipeline.replay import verify_manifest, verify_model
from surgery.pipeline.result import Run
from surgery.pipeline.runner import Settings, apply_recipe
from surgery.pipeline.temporary_files import FilePath, Model, Samples, temporary_files
from surgery.pipeline.user_steps import (
    chosen_steps,
    quantising_step,
    reading_steps,
    target_or_none,
    with_wrap_options,
)
from surgery.readers.source import Source
from surgery.recipe import Recipe, load_recipe, recipe_of
from surgery.verification.verdict import Verdict, worst_of


def load(path: FilePath) -> ModelProto:
    """Read a model whole, and tidy it as every command does."""
    return to_proto(Source.open(Path(path)).load())


def apply(
    recipe: FilePath | Sequence[str | Mapping[str, Any] | Transform] | Recipe,
    model: Model,
    out: FilePath | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    inputs: Samples = (),
    emit: Sequence[str] = (),
    verify: bool = True,
    require_verified: bool = False,
    tolerance: float | None = None,
    ranges: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
    _journal: bool = False,
) -> Run:
    """Run a recipe: a built-in name, a file, or a list of steps spelt as in a file.

    Without `out` nothing is left on disk, and the run holds the result.
    """
    if isinstance(recipe, str | os.PathLike):
        recipe = load_recipe(os.fspath(recipe), params)
    elif not isinstance(recipe, Recipe):
        recipe = recipe_of(recipe)
    with temporary_files() as files:
        settings = Settings(
            files.samples(inputs),
            verify,
            require_verified,
            tolerance,
            _names(emit),
            progress,
            _ranges(ranges),
            _journal,
        )
        outcome = apply_recipe(recipe, files.model(model), files.output(out), settings)
        return Run.of(recipe, outcome, in_memory=out is None)


def check(
    model: Model,
    target: FilePath | None = None,
    *,
    select: Sequence[str] = (),
    ignore: Sequence[str] = (),
    tensorflow: Mapping[str, Any] | None = None,
    judge: str | Sequence[str] | None = None,
    judge_calls: int | None = None,
    judge_timeout: float | None = None,
    inputs: Samples = (),
    flash: int | str | None = None,
    ram: int | str | None = None,
) -> list[Diagnostic]:
    """Everything that the target's importer refuses or gets wrong, errors first."""
    loaded = target_or_none(target, judge)
    narrowed = loaded.narrowed(_names(select), _names(ignore))
    with temporary_files() as files:
        options = JudgeOptions(judge, judge_calls, judge_timeout)
        opening, budget = reading_steps(tensorflow), Budget.read(flash, ram)
        request = Check(loaded, narrowed, opening, options, files.samples(inputs), budget=budget)
        findings = request.run(files.model(model)).findings
    return [replace(f, file="") for f in findings] if isinstance(model, ModelProto) else findings


def fix(
    model: Model,
    target: FilePath | None = None,
    out: FilePath | None = None,
    *,
    keep: Sequence[str] = (),
    shapes: Mapping[str, Any] | None = None,
    dims: Mapping[str, Any] | None = None,
    pins: Mapping[str, Any] | None = None,
    wrap: Mapping[str, Any] | None = None,
    stream: bool = False,
    quantise: str | None = None,
    flash: int | str | None = None,
    ram: int | str | None = None,
    tensorflow: Mapping[str, Any] | None = None,
    allow_inexact: bool = False,
    judge: str | Sequence[str] | None = None,
    judge_calls: int | None = None,
    judge_timeout: float | None = None,
    inputs: Samples = (),
    emit: Sequence[str] = (),
    verify: bool = True,
    require_verified: bool = False,
    tolerance: float | None = None,
    ranges: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
    _journal: bool = False,
) -> Run:
    """Plan a recipe from the findings, run it as `apply` does, and check the result."""
    loaded = with_wrap_options(target_or_none(target, judge), wrap)
    first = reading_steps(tensorflow)
    first += chosen_steps(_names(keep), shapes or {}, dims or {}, pins or {})
    first += [step.transform for step in load_recipe("streaming").steps] if stream else []
    last = quantising_step(quantise)
    with temporary_files() as files:
        settings = Settings(
            files.samples(inputs),
            verify,
            require_verified,
            tolerance,
            _names(emit),
            progress,
            _ranges(ranges),
            _journal,
            Budget.read(flash, ram),
            JudgeOptions(judge, judge_calls, judge_timeout).judge(loaded.judge, progress),
        )
        source, folder = files.model(model), files.output(out)
        fixed = fix_model(
            source, loaded, folder, settings, first, allow_inexact=allow_inexact, quantise=last
        )
        recipe = Recipe(fixed.plan.steps, target=name_in_recipes(loaded))
        return Run.of(recipe, fixed.outcome, fixed.plan, in_memory=out is None)


def verify(
    original: Model,
    result: Model | Run,
    *,
    inputs: Samples = (),
    tolerance: float | None = None,
    ranges: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
) -> Verdict:
    """Compare a result with its original: a manifest's path, a run, or a model in memory."""
    with temporary_files() as files:
        source, samples = files.model(original), files.samples(inputs)
        settings = Settings(samples, tolerance=tolerance, progress=progress, ranges=_ranges(ranges))
        if isinstance(result, Run):
            restored = result.on_disk(files.folder)
            manifests = [path for path in restored if path.name.endswith(SUFFIX)]
            return worst_of(verify_manifest(source, path, settings) for path in manifests)
        if isinstance(result, ModelProto):
            return verify_model(source, files.model(result, "result.onnx"), settings)
        return verify_manifest(source, Path(result), settings)


def _names(given: Sequence[str]) -> Sequence[str]:
    """One name counts as a list of one, as it does in a recipe."""
    return [given] if isinstance(given, str) else given


def _ranges(given: Mapping[str, Any] | None) -> dict[str, Bounds]:
    return read_ranges(plain_document(dict(given or {}), "--range"))
