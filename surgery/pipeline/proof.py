"""Verifies a whole recipe, and finds the step to blame for a mismatch."""

import contextlib
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from surgery.core.base.errors import NativeError, SurgeryError
from surgery.core.contract.bundle import Bundle, write_bundle
from surgery.core.contract.changes import Altered, Chain, Change, Exposed
from surgery.core.contract.steps import Step
from surgery.pipeline.history import History
from surgery.verification.equivalence import LabelledSamples, check_equivalence
from surgery.verification.executor import Executor
from surgery.verification.verdict import Verdict, worst_of


@dataclass(frozen=True)
class Proof:
    """The claim that a history's steps keep what its source computes."""

    history: History
    samples: LabelledSamples
    tolerance: float | None = None

    def check(self, result: Bundle) -> Verdict:
        return self.history.source.qualify(self._check(result, len(self.history.steps)))

    def blame(self) -> str:
        """The first step after which the model differs, or nothing if a replay is sound."""
        source = self.history.source
        if source.bridge and self._check(Bundle(source.onnx), 0).status == "differs":
            return "the conversion to ONNX"
        with tempfile.TemporaryDirectory(prefix="surgery-") as folder:
            for count, step in enumerate(self.history.steps, 1):
                if self._check(self._written(count, Path(folder)), count).status == "differs":
                    place = f" ({step.where})" if step.where else ""
                    return f"step {count}, {step.name}{place}"
        return ""

    def _check(self, result: Bundle, count: int) -> Verdict:
        """Compare the result of the first `count` steps with the original.

        A step that alters values, or cuts at a tensor that an earlier step made, divides the
        recipe into stretches. Each is compared with the model that it started from.
        """
        source, verdicts, samples = self.history.source, [], self.samples
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="surgery-")))
            reference = stack.enter_context(Executor(Bundle(source.onnx), strict=False))
            stretch: list[Change | None] = [source.bridge] if source.bridge else []
            for index, change in enumerate(self.history.changes[:count]):
                altered = [c for c in Chain([change]).flat() if isinstance(c, Altered)]
                if not altered and not _needs_new_reference(change, reference):
                    stretch.append(change)
                    continue
                if stretch:
                    so_far = self._written(index, folder)
                    verdicts.append(self._compare(reference, Chain(stretch), so_far, samples))
                verdicts += [_altered(self.history.steps[index], each) for each in altered]
                if altered:  # the next stretch starts behind this step
                    passed, stretch, start = [*stretch, change], [], index + 1
                else:
                    passed, stretch, start = stretch, [change], index
                samples = _carry(samples, Chain(passed), reference)
                restart = self._written(start, folder)
                reference = stack.enter_context(Executor(restart, strict=False))
            verdicts.append(self._compare(reference, Chain(stretch), result, samples))
        worst = worst_of(reversed(verdicts))
        return replace(verdicts[-1], status=worst.status, reason=worst.reason)

    def _compare(
        self, reference: Executor, changes: Chain, result: Bundle, samples: LabelledSamples
    ) -> Verdict:
        try:
            executor = Executor(result, strict=True)
        except SurgeryError as error:
            return Verdict("differs", f"the result cannot be read: {error.message}")
        with executor:
            return check_equivalence(reference, changes, executor, samples, self.tolerance)

    def _written(self, count: int, folder: Path) -> Bundle:
        """The model after the first `count` steps."""
        path = Path(tempfile.mkdtemp(dir=folder), "prefix.onnx")
        return write_bundle(self.history.replayed(count), path)


def _altered(step: Step, change: Altered) -> Verdict:
    reason = f"{step.name} changes values on purpose ({change.what})"
    return Verdict("not verified", f"{reason}; only the steps before and after it were verified")


def _needs_new_reference(change: Change | None, reference: Executor) -> bool:
    exposed = [c for c in Chain([change]).flat() if isinstance(c, Exposed)]
    return not all(reference.has_tensor(name) for c in exposed for name in (*c.inputs, *c.outputs))


def _carry(samples: LabelledSamples, changes: Chain, reference: Executor) -> LabelledSamples:
    carried = {}
    for label, sample in samples.items():
        with contextlib.suppress(NativeError):
            carried[label] = changes.carry(sample, reference)
    return carried
