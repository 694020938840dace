"""Runs a recipe on a model: apply, write, verify, publish."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from surgery.checker import Diagnostic, Target, builtin_targets, check_file, load_target
from surgery.checker.findings import has_errors
from surgery.core.analysis.soundness import require_known_ops, require_well_formed
from surgery.core.analysis.summary import Summary, summarise
from surgery.core.base.errors import SurgeryError, located
from surgery.core.config.document import plain_document
from surgery.core.contract.bundle import write_bundle
from surgery.core.contract.changes import Chain, Change, Trace
from surgery.core.contract.emitters import EMITTERS, Emission, Mismatch, read_requests
from surgery.core.contract.manifest import RECIPE_SUFFIX, SUFFIX, Manifest
from surgery.core.contract.steps import Step
from surgery.core.program import Program
from surgery.pipeline.guard import guard_steps
from surgery.pipeline.staging import publish, refuse_overwriting, staging_folder
from surgery.readers.source import Source
from surgery.recipe import Recipe, plain_step, read_steps
from surgery.verification.proof import Proof
from surgery.verification.samples import read_sample, require_complete
from surgery.verification.verdict import Verdict


@dataclass(frozen=True)
class Settings:
    samples: Sequence[Path] = ()
    verify: bool = True
    require_verified: bool = False
    tolerance: float | None = None
    emit: Sequence[str] = ()
    progress: Callable[[str], None] = lambda _: None

    def accepts(self, verdict: Verdict) -> bool:
        return (
            verdict.status == "verified" if self.require_verified else verdict.status != "differs"
        )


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


@dataclass(frozen=True)
class Outcome:
    """Either every result is written, or none is."""

    results: list[Result]
    files: list[Path] = field(default_factory=list)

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
    target = load_target(recipe.target) if recipe.target else None
    settings = replace(settings, emit=tuple(dict.fromkeys((*recipe.emit, *settings.emit))))
    read_requests(settings.emit)
    settings.progress(f"loading {source.name}")
    original = Source.open(source, recipe.opening)
    program = original.load()
    with located(source):
        require_well_formed(program)
    paths = result_paths(recipe, source, out)
    sources = {*program.source_files, *settings.samples}
    refuse_overwriting(paths.values(), sources)
    samples = _read_samples(program, settings)
    job = _Job(original, summarise(program), samples, target, settings, recipe_text)
    shared_steps = guard_steps(recipe.steps, target)
    shared = job.run_steps(shared_steps, program)
    folder = next(iter(paths.values())).parent
    with staging_folder(folder) as staging:
        results = []
        for part, path in paths.items():
            own = program.copy() if len(paths) > 1 else program
            steps = guard_steps(recipe.parts.get(part, ()), target)
            changes = shared + job.run_steps(steps, own)
            staged = staging / path.name
            verdict, findings = job.write(own, (*shared_steps, *steps), changes, staged)
            placed = tuple(replace(found, file=str(path)) for found in findings)
            notes = tuple(dict.fromkeys((*own.notes, *_left_behind(source, own))))
            tail = summarise(own.tail) if own.tail else None
            results.append(Result(path, job.before, summarise(own), verdict, notes, placed, tail))
        if not all(settings.accepts(result.verdict) for result in results):
            return Outcome(results)
        return Outcome(results, publish(staging, folder, sources))


def verify_manifest(source: Path, manifest_path: Path, settings: Settings) -> Verdict:
    """The steps are replayed only to learn how they changed the interface."""
    original = Source.open(source)
    if not original.bridge:  # so that a wrong model is named before a wrong manifest
        original.load()
    manifest = Manifest.read(manifest_path)
    if original.describe()["sha256"] != manifest.source.get("sha256"):
        with located(source):
            require_known_ops(original.load())
        raise SurgeryError(
            f"this is not the model that {manifest_path.name} was made from",
            f"name the unchanged {manifest.source.get('file')}, or apply the recipe again",
            str(source),
        )
    bundle = manifest.bundle(manifest_path.parent)
    for path in filter(None, (bundle.model, bundle.tail)):
        if not path.is_file():
            raise SurgeryError("no such file", "keep the result beside its manifest", str(path))
    steps = read_steps(plain_document(manifest.steps, str(manifest_path)))
    original = Source.open(source, (step.transform for step in steps))
    program = original.load()
    samples = _read_samples(program, settings)
    if manifest.target in builtin_targets():
        steps = guard_steps(steps, load_target(manifest.target))
    changes = [step.run(program) for step in steps]
    tolerance = manifest.tolerance if settings.tolerance is None else settings.tolerance
    settings.progress(f"verifying {bundle.model.name}")
    proof = Proof(original.onnx, steps, changes, samples, tolerance, original.bridge)
    return original.qualify(proof.check(bundle))


@dataclass(frozen=True)
class _Job:
    source: Source
    before: Summary
    samples: dict[str, Trace]
    target: Target | None
    settings: Settings
    recipe_text: str

    def run_steps(self, steps: Sequence[Step], program: Program) -> list[Change | None]:
        changes = []
        for step in steps:
            self.settings.progress(step.name)
            changes.append(step.run(program))
        return changes

    def write(
        self, program: Program, steps: Sequence[Step], changes: list[Change | None], path: Path
    ) -> tuple[Verdict, list[Diagnostic]]:
        """Write one result and everything that goes with it, unless it differs."""
        self.settings.progress(f"writing {path.name}")
        with located(self.source.path):
            require_known_ops(program)
        require_complete(self.samples, (port.name for port in self.before.inputs), Chain(changes))
        others = set(path.parent.iterdir())
        bundle = write_bundle(program, path)
        verdict = Verdict("not verified", "verification was turned off with --no-verify")
        if self.settings.verify:
            self.settings.progress(f"verifying {path.name}")
            source, tolerance = self.source, self.settings.tolerance
            proof = Proof(source.onnx, steps, changes, self.samples, tolerance, source.bridge)
            verdict = source.qualify(proof.check(bundle))
            if verdict.status == "differs":
                self.settings.progress("finding the first bad step")
                return replace(verdict, first_bad_step=proof.blame()), []
        target = self.target.name if self.target else None
        findings = check_file(path, self.target, state=bundle.state) if self.target else []
        manifest = Manifest(
            self.source.describe(),
            path.name,
            steps=[plain_step(step) for step in steps],
            target=target,
            verdict=verdict.status,
            reason=verdict.reason,
            tolerance=self.settings.tolerance,
            comparison={name: asdict(error) for name, error in verdict.outputs.items()},
        )
        manifest.describe(program, bundle, Chain(changes))
        requests = read_requests(self.settings.emit)
        kinds, options = tuple(requests), tuple(requests.values())
        lineage = (self.target.name, *self.target.ancestors) if self.target else ()
        emission = Emission(
            program, bundle, kinds, target, verdict.cases, lineage, self.settings.tolerance, options
        )
        for kind in kinds:
            self.settings.progress(f"emitting {kind}")
            try:
                manifest.emitted[kind] = dict(EMITTERS.find(kind)(emission) or {})
            except SurgeryError as refusal:
                if has_errors(findings):
                    program.notes.append(f"{kind} was not emitted: {refusal.message}")
                elif isinstance(refusal, Mismatch):
                    return Verdict("differs", str(refusal)), findings
                else:
                    raise
        if self.recipe_text:
            path.with_suffix(RECIPE_SUFFIX).write_text(self.recipe_text, "utf-8", newline="\n")
        manifest.list_files(set(path.parent.iterdir()) - others)
        manifest.write(path.with_suffix(SUFFIX))
        return verdict, findings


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


def _read_samples(original: Program, settings: Settings) -> dict[str, Trace]:
    return {str(path): [read_sample(path, original)] for path in settings.samples}
