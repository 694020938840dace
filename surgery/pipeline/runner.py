"""Runs a recipe on a model: apply, write, verify, publish."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from surgery.checker import Diagnostic, Target, check_file, load_target
from surgery.checker.findings import has_errors
from surgery.checker.target import is_built_in, plain_target
from surgery.core.analysis.assets import asset_bytes
from surgery.core.analysis.summary import Summary, summarise
from surgery.core.base.errors import SurgeryError
from surgery.core.base.plugins import loaded_files
from surgery.core.contract.accuracy import Examples
from surgery.core.contract.bundle import Bundle, write_bundle
from surgery.core.contract.changes import Chain
from surgery.core.contract.emitters import EMITTERS, Emission, Mismatch, read_requests
from surgery.core.contract.footprint import Budget, Footprint
from surgery.core.contract.manifest import RECIPE_SUFFIX, SUFFIX, Manifest, file_digest
from surgery.core.contract.ranges import plain_ranges
from surgery.core.program import Program
from surgery.core.values.bounds import Bounds
from surgery.core.values.conditions import sentences
from surgery.judging.hearing import CALLS_OF_A_HEARING, Hearing, hear
from surgery.judging.judge import Judge
from surgery.judging.runs import if_possible
from surgery.judging.trial import Trial
from surgery.pipeline.backups import Backup
from surgery.pipeline.budgets import measuring_emitter, over_budget
from surgery.pipeline.costs import Burden, growth_notes
from surgery.pipeline.history import History, Progress, no_progress
from surgery.pipeline.journal import Journal
from surgery.pipeline.proof import Proof
from surgery.pipeline.quantising import integers_of, recurrence_advice
from surgery.pipeline.staging import flush, publish, refuse_overwriting, staging_folder
from surgery.readers.source import Source
from surgery.recipe import Recipe, plain_step
from surgery.verification.approximation import as_approximate
from surgery.verification.executor import Executor
from surgery.verification.samples import LabelledSamples, read_samples
from surgery.verification.samples.after_steps import require_complete, unpaired_rows
from surgery.verification.verdict import Verdict

LATE_EMITTERS = {"selftest": 1, "cmake": 2}  # each builds on what the earlier ones wrote
FAILS_AT_LAST = "`surgery check` on this file, with the same judge, names the node at fault"


@dataclass(frozen=True)
class Settings:
    samples: Sequence[Path] = ()
    verify: bool = True
    require_verified: bool = False
    tolerance: float | None = None
    emit: Sequence[str] = ()
    progress: Progress = no_progress
    ranges: Mapping[str, Bounds] = field(default_factory=dict)  # beside the recipe's
    journal: bool = False  # record what each step does
    budget: Budget = field(default_factory=Budget)
    judge: Judge | None = None  # that has the last word on the written model

    def for_target(self, target: Target | None) -> "Settings":
        """With its budget and its code, where the user names none."""
        budget = self.budget.over(Budget(target.flash, target.ram)) if target else self.budget
        asked = read_requests(self.emit)
        implied = [kind for kind in measuring_emitter(target, budget) if kind not in asked]
        if target and target.runs_without_an_engine and not asked:
            implied = ["c"]
        return replace(self, budget=budget, emit=(*self.emit, *implied))

    def accepts(self, verdict: Verdict) -> bool:
        if self.require_verified:
            return verdict.status == "verified"
        return verdict.status != "differs"


@dataclass(frozen=True)
class Result:
    """One part of a recipe's work. `model` is where it is, or would have been, written."""

    model: Path
    before: Summary
    after: Summary
    verdict: Verdict
    notes: tuple[str, ...]
    findings: tuple[Diagnostic, ...] = ()  # in the written file, if the recipe has a target
    tail: Summary | None = None
    growth: tuple[str, ...] = ()  # a line each for the work and the weights, if they have doubled
    journal: Journal | None = field(default=None, repr=False)
    footprints: tuple[Footprint, ...] = ()
    asset_bytes: int | None = None  # once Unity has imported it, for a target that is Unity's


@dataclass(frozen=True)
class Outcome:
    """Either every result is written, or none is."""

    results: list[Result]
    files: list[Path] = field(default_factory=list)
    backups: list[Backup] = field(default_factory=list)  # of the user's files that were in the way
    settings: Settings = field(default_factory=Settings, repr=False)  # with the recipe's own

    @property
    def succeeded(self) -> bool:
        left = (found for result in self.results for found in result.findings)
        return bool(self.files) and not has_errors(left)


def apply_recipe(
    recipe: Recipe, source: Path, out: Path, settings: Settings, recipe_text: str = ""
) -> Outcome:
    """`out` is a folder, or the path of the one result if it ends in `.onnx`.

    `recipe_text` is saved beside the result.
    """
    settings = replace(settings, emit=tuple(dict.fromkeys((*recipe.emit, *settings.emit))))
    read_requests(settings.emit)  # so that a mistake in them is reported before any work
    settings.progress(f"loading {source.name}")
    recipe = replace(recipe, ranges={**recipe.ranges, **settings.ranges})
    start = _start(recipe, source, journal=settings.journal)
    settings = settings.for_target(start.target)
    paths = result_paths(recipe, source, out)
    sources = {*start.program.source_files, *settings.samples, *loaded_files()}
    if recipe.target and not is_built_in(recipe.target):
        sources.add(Path(recipe.target))
    refuse_overwriting(paths.values(), sources)
    samples = read_samples(start.program, settings.samples)
    writer = _Writer(summarise(start.program), samples, settings, recipe_text)
    folder = next(iter(paths.values())).parent
    with staging_folder(folder) as staging:
        parts = start.run_recipe(recipe, settings.progress)
        results = [writer.write(history, staging, paths[part]) for part, history in parts]
        used = replace(settings, ranges=recipe.ranges, progress=no_progress, judge=None)
        if not all(settings.accepts(result.verdict) for result in results):
            return Outcome(results, settings=used)
        return Outcome(results, *publish(staging, folder, sources), settings=used)


def dry_run(recipe: Recipe, source: Path) -> list[Journal]:
    """What each part's steps do. Nothing is verified or written."""
    parts = _start(recipe, source, journal=True).run_recipe(recipe, no_progress)
    return [history.journal for _, history in parts if history.journal]


def _start(recipe: Recipe, source: Path, *, journal: bool) -> History:
    target = load_target(recipe.target) if recipe.target else None
    return History.start(
        Source.open(source, recipe.opening), target, recipe.ranges, journal=journal
    )


@dataclass(frozen=True)
class _Writer:
    """Writes each part's files into the staging folder."""

    before: Summary
    samples: LabelledSamples
    settings: Settings
    recipe_text: str

    def write(self, history: History, staging: Path, destination: Path) -> Result:
        program = history.program
        with ThreadPoolExecutor(1) as hasher:
            path = staging / destination.name
            verdict, findings, footprints = self._write_files(history, path, hasher)
        engine = history.target and history.target.csharp_engine
        before, after = history.original_burden(), history.burdens[-1]
        notes = [
            *program.notes,
            *_left_behind(history.source.path, program),
            *recurrence_advice(history.steps, self.before, program),
            *unpaired_rows(self.samples, self.before.inputs, Chain(history.changes)),
        ]
        return Result(
            destination,
            _with_work(self.before, before),
            _with_work(summarise(program), after),
            verdict,
            tuple(dict.fromkeys(notes)),
            tuple(replace(found, file=str(destination)) for found in findings),
            summarise(program.tail) if program.tail else None,
            tuple(growth_notes(before, after, history.rises)),
            history.journal,
            tuple(footprints),
            asset_bytes(program, engine) if engine and not has_errors(findings) else None,
        )

    def _write_files(
        self, history: History, path: Path, hasher: ThreadPoolExecutor
    ) -> tuple[Verdict, list[Diagnostic], list[Footprint]]:
        """Stops at the first file that differs."""
        self.settings.progress(f"writing {path.name}")
        changes, target = Chain(history.changes), history.target
        require_complete(self.samples, self.before.inputs, changes)
        others = set(path.parent.iterdir())
        bundle = write_bundle(history.program, path)
        # A large model is hashed while it is verified, checked and flushed.
        digests = {p: hasher.submit(file_digest, p) for p in set(path.parent.iterdir()) - others}
        verdict = self._verify(history, bundle)
        if verdict.status == "differs":
            return verdict, [], []
        findings = check_file(path, target, made_as=history.program) if target else []
        hearing = self._hearing(history, bundle)
        findings = hearing.applied_to(findings) if hearing else findings
        if hearing and not hearing.finding:
            verdict = replace(verdict, notes=(*verdict.notes, hearing.sentence()))
        if hearing and hearing.is_convincing:
            verdict = replace(verdict, judge=hearing.judge)
        emission = self._emission(history, bundle, verdict)
        try:
            emitted = self._emit(emission, findings)
        except Mismatch as mismatch:
            return Verdict("differs", str(mismatch)), findings, []
        verdict = _with_remarks(verdict, emission)
        findings += map(Diagnostic.of_caution, (*verdict.cautions, *emission.cautions))
        findings += over_budget(emission.footprints, self.settings.budget, target)
        manifest = Manifest(
            history.source.describe(),
            path.name,
            steps=[plain_step(step) for step in history.steps],
            target=target.name if target else None,
            target_file=plain_target(target) if target and not is_built_in(target.name) else None,
            emitted=emitted,
            judge=hearing.as_json() if hearing else {},
            verdict=verdict.status,
            reason=verdict.reason,
            conditions=list(verdict.conditions),
            ranges=plain_ranges(history.ranges),
            tolerance=self.settings.tolerance,
            comparison={name: asdict(error) for name, error in verdict.outputs.items()},
            accuracy=[asdict(accuracy) for accuracy in verdict.accuracy],
            footprints=[footprint.as_json() for footprint in emission.footprints],
        )
        if history.program.state and (earlier := Manifest.beside(history.source.path)):
            manifest.frames, manifest.window = earlier.frames, earlier.window
        manifest.describe(history.program, bundle, changes)
        if self.recipe_text:
            path.with_suffix(RECIPE_SUFFIX).write_text(self.recipe_text, "utf-8", newline="\n")
        for file in digests:
            flush(file)
        for file in sorted(set(path.parent.iterdir()) - others, key=str):  # Windows ignores case
            manifest.files[file.name] = (
                digests[file].result() if file in digests else file_digest(file)
            )
        manifest.write(path.with_suffix(SUFFIX))
        return verdict, findings, emission.footprints

    def _verify(self, history: History, bundle: Bundle) -> Verdict:
        if not self.settings.verify:
            reason = "verification was turned off with --no-verify"
            return Verdict("not verified", reason, conditions=sentences(history.all_conditions))
        self.settings.progress(f"verifying {bundle.model.name}")
        proof = Proof(history, self.samples, self.settings.tolerance)
        verdict = proof.check(bundle)
        if verdict.status != "differs":
            return verdict
        self.settings.progress("finding the first bad step")
        return replace(verdict, first_bad_step=proof.blame())

    def _hearing(self, history: History, bundle: Bundle) -> Hearing | None:
        if not (judge := self.settings.judge):
            return None
        samples = Proof(history, self.samples).carried_samples()
        judge.start_afresh(CALLS_OF_A_HEARING)
        tolerance, ranges = self.settings.tolerance, history.program.ranges
        with if_possible(judge), Trial(judge, bundle.model, samples, tolerance, ranges) as trial:
            return hear(trial, narrow=False, help=FAILS_AT_LAST)
        return None

    def _emission(self, history: History, bundle: Bundle, verdict: Verdict) -> Emission:
        target, integers = history.target or Target("none"), integers_of(history.steps)
        return Emission(
            history.program,
            bundle,
            read_requests([*self.settings.emit, *(["tflite"] if integers else [])]),
            verdict.cases,
            verdict.edge_cases,
            self.settings.tolerance,
            target.csharp_engine,
            target.tflite_interpreter,
            target.runs_without_an_engine,
            answers=Proof(history, self.samples).answers,
            examples=partial(self._examples, history, bundle),
            integers=integers,
            exact_only=self.settings.require_verified,
            progress=self.settings.progress,
        )

    def _examples(self, history: History, bundle: Bundle) -> Examples:
        with Executor(bundle, strict=True) as result:
            return Proof(history, self.samples).examples(len(history.steps), result)

    def _emit(self, emission: Emission, findings: Sequence[Diagnostic]) -> dict[str, Any]:
        """A model in which the target finds errors is written even if an emitter refuses it."""
        reports = emission.reports
        for kind in sorted(emission.requests, key=lambda kind: LATE_EMITTERS.get(kind, 0)):
            self.settings.progress(f"emitting {kind}")
            others = set(emission.model.parent.iterdir())
            try:
                reports[kind] = dict(EMITTERS.find(kind)(emission) or {})
            except SurgeryError as refusal:
                if not has_errors(findings):
                    raise
                for path in set(emission.model.parent.iterdir()) - others:
                    path.unlink()
                emission.program.notes.append(f"{kind} was not emitted: {refusal.message}")
        return reports


def _with_work(summary: Summary, burden: Burden) -> Summary:
    return replace(summary, cost=replace(summary.cost, multiply_adds=burden.multiply_adds))


def _with_remarks(verdict: Verdict, emission: Emission) -> Verdict:
    """Adds what the emitters have to say of their files."""
    conditions = tuple(dict.fromkeys((*verdict.conditions, *emission.conditions)))
    verdict = replace(verdict, notes=(*verdict.notes, *emission.notes), conditions=conditions)
    if conditions and verdict.status in ("verified", "conditional"):
        verdict = replace(verdict, status="conditional", reason="; ".join(conditions))
    if emission.unchecked:
        earlier = [verdict.reason] if verdict.status == "not verified" else []
        reason = "; ".join([*earlier, *emission.unchecked])
        verdict = replace(verdict, status="not verified", reason=reason)
    for accuracy in emission.accuracy:
        verdict = as_approximate(verdict, accuracy, emission.tolerance)
    return verdict


def result_paths(recipe: Recipe, source: Path, out: Path) -> dict[str, Path]:
    if out.suffix.lower() != ".onnx":
        names = {part: f"{source.stem}.{part}.onnx" for part in recipe.parts}
        return {part: out / name for part, name in (names or {"": f"{source.stem}.onnx"}).items()}
    if len(recipe.parts) > 1:
        message = f"the recipe has {len(recipe.parts)} parts, and -o names one file"
        raise SurgeryError(message, "give -o a folder", str(out))
    return {next(iter(recipe.parts), ""): out}


def _left_behind(source: Path, result: Program) -> Iterator[str]:
    """The source may be an earlier result, whose state and tail are not in its own file."""
    earlier = Manifest.beside(source)
    if earlier and earlier.state and not result.state:
        yield f"{source.name} has state, which this result does not carry without wire_state"
    if earlier and earlier.tail:
        original = earlier.source.get("file")
        yield f"{earlier.tail} is not part of this result; start from {original} to keep the tail"
