"""`verify`: compares a result that was written earlier with its original."""

from dataclasses import replace
from pathlib import Path

from surgery.checker import Target, load_target
from surgery.checker.target import read_plain_target
from surgery.core.analysis.soundness import require_known_ops
from surgery.core.base.errors import SurgeryError, located
from surgery.core.config.document import plain_document
from surgery.core.contract.bundle import Bundle
from surgery.core.contract.manifest import Manifest
from surgery.core.contract.ranges import read_ranges
from surgery.pipeline.history import History
from surgery.pipeline.proof import Proof
from surgery.pipeline.runner import Settings
from surgery.readers.source import Source
from surgery.recipe import read_steps
from surgery.verification.samples import read_samples
from surgery.verification.verdict import Verdict

MEASURED_EARLIER = (
    "the ONNX file agrees; the error of the .tflite is as measured when it was written"
)


def verify_model(source: Path, result: Path, settings: Settings) -> Verdict:
    """A bare model has no record of its changes, so it is taken to have none."""
    original = Source.open(source)
    history = History(original, original.load(), ranges=settings.ranges)
    samples = read_samples(history.program, settings.samples)
    return Proof(history, samples, settings.tolerance).check(Bundle(result))


def verify_manifest(source: Path, path: Path, settings: Settings) -> Verdict:
    """The steps are replayed to learn their changes, which so need no stored format."""
    manifest = _manifest_of(Source.open(source), path)
    bundle = manifest.bundle(path.parent)
    for file in (bundle.model, bundle.tail):
        if file and not file.is_file():
            raise SurgeryError("no such file", "keep the result beside its manifest", str(file))
    steps = read_steps(plain_document(manifest.steps, str(path)))
    original = Source.open(source, (step.transform for step in steps))
    ranges = read_ranges(plain_document(manifest.ranges, str(path))) | dict(settings.ranges)
    history = History(original, original.load(), _target_of(manifest, path), ranges=ranges)
    samples = read_samples(history.program, settings.samples)
    history.run(steps)
    tolerance = manifest.tolerance if settings.tolerance is None else settings.tolerance
    settings.progress(f"verifying {bundle.model.name}")
    verdict = Proof(history, samples, tolerance).check(bundle)
    if manifest.verdict == "approximate" and verdict.status in ("verified", "conditional"):
        notes = (*verdict.notes, MEASURED_EARLIER)
        return replace(verdict, status="approximate", reason=manifest.reason, notes=notes)
    return verdict


def _manifest_of(original: Source, path: Path) -> Manifest:
    try:
        manifest = Manifest.read(path)
        if original.describe()["sha256"] == manifest.source.get("sha256"):
            return manifest
        raise SurgeryError(
            f"this is not the model that {path.name} was made from",
            f"name the unchanged {manifest.source.get('file')}, or apply the recipe again",
            str(original.path),
        )
    except (OSError, SurgeryError):
        program = original.load()  # a fault of the model itself is the one to name
        with located(original.path):
            require_known_ops(program)
        raise


def _target_of(manifest: Manifest, path: Path) -> Target | None:
    """Release 0.1.0 kept only the path of a team's file, which may lead nowhere by now.

    Without its target, or the plugin that has its rules, a replay may refuse a step. It cannot
    make a wrong result pass, since the comparison is with the original.
    """
    if not manifest.target:
        return None
    try:
        if manifest.target_file:
            return read_plain_target(
                manifest.target, plain_document(manifest.target_file, str(path))
            )
        return load_target(str(manifest.target))
    except SurgeryError:
        return None
