"""Verifies a whole recipe, and finds the step to blame for a mismatch."""

import contextlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from surgery.core.base.errors import NativeError, SurgeryError
from surgery.core.contract.bundle import Bundle, write_bundle
from surgery.core.contract.changes import Altered, Chain, Change, Exposed
from surgery.core.contract.steps import Step
from surgery.core.files.load import load
from surgery.verification.equivalence import LabelledSamples, check_equivalence
from surgery.verification.executor import Executor
from surgery.verification.verdict import Verdict


@dataclass(frozen=True)
class Proof:
    """The claim that `steps`, which declared `changes`, keep what `source` computes."""

    source: Path
    steps: Sequence[Step]
    changes: Sequence[Change | None]
    samples: LabelledSamples
    tolerance: float | None = None
    origin: Change | None = None  # answers in place of `source`, if that is itself a conversion

    def check(self, result: Bundle) -> Verdict:
        """One comparison with the original, unless a step makes that impossible.

        A step that alters values, or cuts at a tensor that an earlier step made, divides the
        recipe into stretches. Each is compared with the model that it started from.
        """
        verdicts: list[Verdict] = []
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="surgery-")))
            reference = stack.enter_context(Executor(Bundle(self.source), strict=False))
            start, samples, origin = 0, self.samples, self.origin
            for index, change in enumerate(self.changes):
                altered = [c for c in Chain([change]).flat() if isinstance(c, Altered)]
                if not altered and not _needs_new_reference(change, reference):
                    continue
                changes = Chain([origin, *self.changes[start:index]])
                if index > start or origin:
                    before = self._replay(index, folder)
                    verdicts.append(self._compare(reference, changes, before, samples))
                start, origin = index + bool(altered), None
                samples = _carry(samples, Chain([changes, change if altered else None]), reference)
                reference = stack.enter_context(Executor(self._replay(start, folder), strict=False))
                verdicts += [
                    Verdict(
                        "not verified",
                        f"{self.steps[index].name} changes values on purpose ({c.what}); "
                        "only the steps before and after it were verified",
                    )
                    for c in altered
                ]
            changes = Chain([origin, *self.changes[start:]])
            verdicts.append(self._compare(reference, changes, result, samples))
        order = ("differs", "not verified", "verified")
        worst = min(reversed(verdicts), key=lambda verdict: order.index(verdict.status))
        return replace(verdicts[-1], status=worst.status, reason=worst.reason)

    def blame(self) -> str:
        """The first step after which the model differs, or nothing if a replay is sound."""
        unedited = replace(self, steps=(), changes=())
        if self.origin and unedited.check(Bundle(self.source)).status == "differs":
            return "the conversion to ONNX"
        with tempfile.TemporaryDirectory(prefix="surgery-") as folder:
            for count, step in enumerate(self.steps, 1):
                prefix = replace(self, steps=self.steps[:count], changes=self.changes[:count])
                if prefix.check(self._replay(count, Path(folder))).status == "differs":
                    return f"step {count}, {step.name}" + (f" ({step.where})" * bool(step.where))
        return ""

    def _compare(
        self, reference: Executor, changes: Chain, result: Bundle, samples: LabelledSamples
    ) -> Verdict:
        try:
            executor = Executor(result, strict=True)
        except SurgeryError as error:
            return Verdict("differs", f"the result cannot be read: {error.message}")
        with executor:
            return check_equivalence(reference, changes, executor, samples, self.tolerance)

    def _replay(self, count: int, folder: Path) -> Bundle:
        program = load(self.source)
        for step in self.steps[:count]:
            step.run(program)
        return write_bundle(program, Path(tempfile.mkdtemp(dir=folder), "prefix.onnx"))


def _needs_new_reference(change: Change | None, reference: Executor) -> bool:
    exposed = [c for c in Chain([change]).flat() if isinstance(c, Exposed)]
    return not all(reference.has_tensor(name) for c in exposed for name in (*c.inputs, *c.outputs))


def _carry(samples: LabelledSamples, changes: Chain, reference: Executor) -> LabelledSamples:
    carried = {}
    for label, sample in samples.items():
        with contextlib.suppress(NativeError):
            carried[label] = changes.carry(sample, reference)
    return carried
