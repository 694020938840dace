"""Differences that an old onnxruntime may have caused itself."""

from collections import Counter
from dataclasses import replace

from surgery.core.base.runtime import old_release
from surgery.core.graph.old_faults import old_fault
from surgery.core.program import Program
from surgery.verification.verdict import Verdict


def doubted(verdict: Verdict, original: Program, result: Program) -> Verdict:
    if verdict.status == "verified" or not (version := old_release()):
        return verdict
    if fault := _replaced_fault(original, result):
        doubt = f"onnxruntime {version} itself gets {fault} wrong"
        if verdict.status != "differs":  # what it gives may be too wild to count as evidence
            return replace(verdict, notes=(*verdict.notes, doubt))
        reason = f"{verdict.reason}, but {doubt}, so it takes a later release to judge that"
        return replace(verdict, status="not verified", reason=reason)
    if verdict.status != "differs":
        return verdict
    note = (
        f"onnxruntime {version} is itself wrong at some edges, such as a reduction of an empty "
        "tensor; a later release can confirm this difference"
    )
    return replace(verdict, notes=(*verdict.notes, note))


def _replaced_fault(original: Program, result: Program) -> str | None:
    """A node that both models have goes wrong in both, so only a replaced one casts doubt."""
    before, after = (Counter(map(old_fault, model.nodes())) for model in (original, result))
    return next(filter(None, before - after), None)
