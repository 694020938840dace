"""The loop under `apply`, `check` and `fix`: progress, failures, the summary and the report."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import typer

from surgery.cli.app import BAD_INPUT, BUG, FAILED
from surgery.cli.batch import Bug, run_all
from surgery.core.base.errors import SurgeryError, listing
from surgery.core.base.text import one_line
from surgery.pipeline.history import Progress, no_progress
from surgery.pipeline.staging import refuse_overwriting, require_suffix
from surgery.report.contents import Chapter
from surgery.report.html.page import SUFFIXES, write_report
from surgery.report.results import show_backups
from surgery.report.terminal import is_quiet, progress, say, show_error, show_json

T = TypeVar("T")

SUMMARY = {0: "passed", FAILED: "failed", BAD_INPUT: "refused", BUG: "met a bug"}


class Sweep:
    """A command iterates over `results`, adds to `records` and `chapters`, and calls `finish`."""

    def __init__(self, models: list[Path], jobs: int, report: Path | None, as_json: bool) -> None:
        if report:
            require_suffix(report, SUFFIXES)
            refuse_overwriting([report], models)
        self.models, self.report, self.as_json = models, report, as_json
        self.jobs = min(jobs or os.cpu_count() or 1, len(models))
        self.records: list[Any] = []  # for JSON
        self.chapters: list[Chapter] = []
        self._statuses = dict.fromkeys(map(str, models), 0)  # a Path ignores case on Windows
        self._conditional: list[Path] = []
        self._update: Progress = no_progress

    @property
    def progress(self) -> Progress:
        """For a task to name its current work, which one in another process cannot."""
        return no_progress if self.jobs > 1 else lambda text: self._update(text)

    def results(self, tasks: Sequence[Callable[[], T]]) -> Iterator[tuple[Path, T]]:
        """One task for each model. Models that are refused are reported here, and left out."""
        with closing(run_all(tasks, self.jobs)) as results:
            for number, model in enumerate(self.models, 1):
                count = f"[{number}/{len(self.models)}] " if len(self.models) > 1 else ""
                with progress(count) as self._update:
                    self._update(one_line(model.name))
                    result = next(results)
                if isinstance(result, SurgeryError):
                    self._refuse(model, result)
                else:
                    yield model, result

    def judge(self, model: Path, *, passed: bool, conditional: bool = False) -> bool:
        """Record how the model did, and say whether to print that as text."""
        self._statuses[str(model)] = 0 if passed else FAILED
        if passed and conditional:
            self._conditional.append(model)
        has_problem = conditional or not passed
        return not self.as_json and (has_problem or not is_quiet())

    def finish(self) -> NoReturn:
        statuses = Counter(self._statuses.values())
        if min(statuses) < BAD_INPUT:
            if self.as_json:
                show_json(self.records)
            if self.report:
                show_backups(write_report(self.report, self.chapters), stderr=self.as_json)
                if not is_quiet():
                    say(f"wrote the report {self.report}", stderr=self.as_json)
        if len(self.models) > 1 and (max(statuses) or not is_quiet()):
            self._summarise(statuses)
        raise typer.Exit(max(statuses))

    def _refuse(self, model: Path, error: SurgeryError) -> None:
        self._statuses[str(model)] = BUG if isinstance(error, Bug) else BAD_INPUT
        if len(self.models) > 1 and str(model) not in error.where:
            error.at(model)
        self.chapters.append(Chapter(str(model), error=str(error)))
        show_error(error)

    def _summarise(self, statuses: Counter[int]) -> None:
        counts = ", ".join(f"{statuses[status]} {SUMMARY[status]}" for status in sorted(statuses))
        say((f"{len(self.models)} models: {counts}", "bold"), stderr=self.as_json)
        if self._conditional:
            models = one_line(listing(self._conditional))
            say(("  passed with conditions: ", "yellow"), models, stderr=self.as_json)
        for status in sorted(statuses.keys() - {0}):
            models = listing(model for model, own in self._statuses.items() if own == status)
            say((f"  {SUMMARY[status]}: ", "red"), one_line(models), stderr=self.as_json)
