"""`check` from end to end: the target's rules, and then the judge."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from surgery.checker import Target
from surgery.checker.findings import errors_among
from surgery.core.base.errors import SurgeryError
from surgery.core.contract.footprint import Budget
from surgery.core.contract.steps import Transform
from surgery.judging.choosing import JudgeOptions
from surgery.judging.hearing import Hearing, hear
from surgery.judging.judge import Judge
from surgery.judging.runs import if_possible
from surgery.judging.trial import Trial
from surgery.pipeline.backups import Backup
from surgery.pipeline.finished_files import check_finished_file
from surgery.pipeline.fixing import Prognosis, foresee
from surgery.pipeline.history import Progress, no_progress
from surgery.pipeline.planning.sizes import samples_of
from surgery.pipeline.staging import publish, refuse_overwriting, require_suffix, staging_folder
from surgery.readers.source import Source
from surgery.readers.tflite import TfliteSource

TRY_FIX = "`surgery fix` with the same judge searches for a repair"


@dataclass(frozen=True)
class Check:
    target: Target
    narrowed: Target  # by --select and --ignore
    opening: Sequence[Transform] = ()
    judge: JudgeOptions = field(default_factory=JudgeOptions)
    samples: Sequence[Path] = ()
    piece: Path | None = None  # where to save the smallest one that the judge fails on
    budget: Budget = field(default_factory=Budget)

    def run(self, source: Path, progress: Progress = no_progress) -> Prognosis:
        is_narrowed = self.narrowed.ignored != self.target.ignored
        judge = self.judge.judge(None if is_narrowed else self.target.judge, progress)
        prognosis = self._by_the_rules(source, progress)
        if not judge or any(d.rule == "broken-graph" for d in errors_among(prognosis.findings)):
            return prognosis
        with if_possible(judge):
            hearing, files, backups = self._hear(judge, Source.open(source, self.opening))
            found = [replace(d, file=str(source)) for d in hearing.applied_to(prognosis.findings)]
            return replace(prognosis, findings=found, hearing=hearing, files=files, backups=backups)
        return prognosis

    def _by_the_rules(self, path: Path, progress: Progress) -> Prognosis:
        source = Source.open(path, self.opening)
        if isinstance(source, TfliteSource) and self.target.tflite_interpreter:
            return Prognosis(check_finished_file(source, self.narrowed, self.budget), None)
        if any(self.budget):
            message = (
                "check holds only a finished .tflite to a budget, with the target tflite-micro"
            )
            raise SurgeryError(message, "give the budget to `surgery fix`", str(path))
        return foresee(path, self.target, self.narrowed, self.opening, progress)

    def _hear(self, judge: Judge, source: Source) -> tuple[Hearing, list[Path], list[Backup]]:
        with Trial(judge, source.onnx, samples_of(source, self.samples, {}), None) as trial:
            if not self.piece:
                return hear(trial, narrow=True, help=TRY_FIX), [], []
            sources = {*source.files, *self.samples}
            require_suffix(self.piece, (".onnx",))
            refuse_overwriting([self.piece], sources)
            with staging_folder(self.piece.parent) as staging:
                hearing = hear(trial, narrow=True, help=TRY_FIX, save_as=staging / self.piece.name)
                return hearing, *publish(staging, self.piece.parent, sources)
