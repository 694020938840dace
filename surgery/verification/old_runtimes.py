"""Differences that an old onnxruntime may have caused itself."""

from dataclasses import replace

from surgery.core.base.runtime import old_release
from surgery.core.program import Program
from surgery.verification.verdict import Verdict


def doubted(verdict: Verdict, original: Program, result: Program) -> Verdict:
    """Later releases take a position within a rounding error of a tie for one, as we do."""
    if verdict.status != "differs" or _rounding_resizes(result) >= _rounding_resizes(original):
        return verdict
    if not (version := old_release()):
        return verdict
    reason = (
        f"{verdict.reason}, but onnxruntime {version} breaks some ties of a nearest Resize the "
        "wrong way, so only a later release can judge what replaces one"
    )
    return replace(verdict, status="not verified", reason=reason)


def _rounding_resizes(program: Program) -> int:
    return sum(
        node.attrs.get("mode", "nearest") == "nearest"
        and node.attrs.get("nearest_mode", "round_prefer_floor").startswith("round")
        for node in program.nodes("Resize")
    )
