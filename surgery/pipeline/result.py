"""What `apply` and `fix` give back."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from onnx import ModelProto

from surgery.checker import Diagnostic
from surgery.core.base.errors import SurgeryError, suggest
from surgery.core.files.load import load
from surgery.core.files.save import to_proto
from surgery.pipeline.planning.plan import Plan
from surgery.pipeline.runner import Outcome
from surgery.recipe import Recipe
from surgery.verification.verdict import Verdict, worst_of


@dataclass(frozen=True)
class Run:
    """One model's way through one recipe. Fields left out of its `repr` are not public."""

    succeeded: bool  # there is a result, and the target finds no error in it
    verdict: Verdict  # the worst of the parts'
    findings: list[Diagnostic]  # in the result, if the recipe has a target
    files: list[Path]  # none without `out`
    recipe: Recipe = field(repr=False)
    outcome: Outcome = field(repr=False)
    plan: Plan | None = field(repr=False)
    unwritten: Mapping[str, bytes] = field(repr=False)  # the files of a run without `out`

    @classmethod
    def of(
        cls, recipe: Recipe, outcome: Outcome, plan: Plan | None = None, *, in_memory: bool
    ) -> "Run":
        verdict = worst_of(result.verdict for result in outcome.results)
        findings = [found for result in outcome.results for found in result.findings]
        unwritten = {path.name: path.read_bytes() for path in outcome.files if in_memory}
        files = [] if in_memory else outcome.files
        return cls(outcome.succeeded, verdict, findings, files, recipe, outcome, plan, unwritten)

    def contents(self) -> dict[str, bytes]:
        """Every file of the result, by name."""
        self._require_result()
        return dict(self.unwritten) or {path.name: path.read_bytes() for path in self.files}

    def model(self, part: str | None = None) -> ModelProto:
        """The result, without its tail. A recipe with several parts needs `part`."""
        results = dict(zip(self.recipe.parts or [""], self.outcome.results, strict=True))
        if part is None and len(results) == 1:
            (part,) = results
        if part is None or part not in results:
            raise SurgeryError("name one of the parts", suggest(part or "", results, "parts"))
        with tempfile.TemporaryDirectory(prefix="surgery-") as folder:
            paths = {path.name: path for path in self.on_disk(Path(folder))}
            return to_proto(load(paths[results[part].model.name]))

    def on_disk(self, folder: Path) -> list[Path]:
        """Its files, which go into `folder` if they are only in memory."""
        self._require_result()
        for name, data in self.unwritten.items():
            (folder / name).write_bytes(data)
        return self.files or [folder / name for name in self.unwritten]

    def _require_result(self) -> None:
        if not self.outcome.files:
            message = f"the run has no result ({self.verdict.status}: {self.verdict.reason})"
            raise SurgeryError(message, "look at `succeeded` first")
