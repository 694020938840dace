"""Which form of quantisation suits which target, and the steps that `--quantise` stands for."""

from collections.abc import Iterable
from dataclasses import replace

from surgery.checker import Target
from surgery.checker.removal import INT8_RULE
from surgery.checker.rules.general.assets import UNBALANCED_WEIGHTS
from surgery.core.analysis.summary import Summary
from surgery.core.base.errors import SurgeryError
from surgery.core.contract.emitters import Integers, read_requests
from surgery.core.contract.steps import Step, Transform
from surgery.core.graph.ops import LOOPS, RECURRENT_LAYERS
from surgery.core.program import Program
from surgery.emit.sentis_asset.emitter import AssetOptions
from surgery.emit.tflite.integers.route import HOW_TO_CALIBRATE
from surgery.transforms.lower.set_opset import SetOpset
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.quantise.quantise import Quantise
from surgery.transforms.quantise.rounding.pairs import stays_int8
from surgery.transforms.quantise.rounding.weights import PER_CHANNEL_SINCE

RECURRENT_INT8 = (
    "int8 rounds recurrent state at every step, and those errors add up. The right choice for this "
    "model is --target no-runtime --quantise weights, whose state stays float; failing that, int16"
)


def require_suitable(step: Quantise, target: Target) -> None:
    if step.to != "weights" and not target.tflite_interpreter:
        no_engine = target.runs_without_an_engine
        reason = "has no integer kernels" if no_engine else "does not run a .tflite"
        help = (
            f"{'quantise to weights instead, or ' if no_engine else ''}use tflite-micro or litert"
        )
        raise SurgeryError(f"{step.to} is for TFLite, and {target.name} {reason}", help)
    if step.to != "weights" or target.runs_without_an_engine:
        return
    if target.tflite_interpreter:
        raise SurgeryError(
            f"{target.name} cannot compute in floats with int8 weights",
            "quantise to int8 or int16 instead, or use the target no-runtime",
        )
    if target.csharp_engine or not target.accepts("DequantizeLinear"):
        raise SurgeryError(
            f"{target.name} does not keep weights as int8, so they would gain nothing",
            "use the target no-runtime; or, for a smaller build with Sentis, --emit sentis-asset",
        )


def require_own_ranges(step: Quantise, program: Program) -> None:
    """Without samples. The emitter would say so too, but only after planning and verifying."""
    if not stays_int8(program):
        raise SurgeryError(f"{step.to} needs examples to calibrate on", HOW_TO_CALIBRATE)


def closing_steps(step: Quantise, program: Program) -> list[Transform]:
    """What prepares for the lossy step is apart from it, and so is verified exactly."""
    is_too_old = step.to == "weights" and program.opset < PER_CHANNEL_SINCE
    return [*([SetOpset(PER_CHANNEL_SINCE)] if is_too_old else []), FoldConstants(), step]


def integers_of(steps: Iterable[Step]) -> Integers | None:
    """What the steps ask of the `.tflite`."""
    forms = [step.transform.to for step in steps if isinstance(step.transform, Quantise)]
    return next((form for form in reversed(forms) if form != "weights"), None)


def recurrence_advice(steps: Iterable[Step], original: Summary, result: Program) -> list[str]:
    is_recurrent = result.state or not (RECURRENT_LAYERS | LOOPS).isdisjoint(original.ops)
    return [RECURRENT_INT8] if is_recurrent and integers_of(steps) == "int8" else []


def without_int8(target: Target) -> Target:
    """An int8 model's `.tflite` is `approximate`, so a verified one has to be of floats."""
    if INT8_RULE not in target.rules:
        return target
    settings = {**target.rules[INT8_RULE], "keep_int8": False}
    return replace(target, rules={**target.rules, INT8_RULE: settings})


def for_quantised_asset(target: Target, emit: Iterable[str]) -> Target:
    """The target also repairs what would spoil a uint8 asset, if one is asked for."""
    if read_requests(emit).get("sentis-asset") != AssetOptions("uint8"):
        return target
    return replace(target, rules={**target.rules, UNBALANCED_WEIGHTS: {"quantised": True}})
