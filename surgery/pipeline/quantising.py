"""Which form of quantisation suits which target, and the steps that `--quantise` stands for."""

from surgery.checker import Target
from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import Transform
from surgery.core.program import Program
from surgery.transforms.lower.set_opset import SetOpset
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.quantise.quantise import Quantise
from surgery.transforms.quantise.weights import PER_CHANNEL_SINCE


def require_suitable(step: Quantise, target: Target) -> None:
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
            "use the target no-runtime; or, for a smaller file, set_precision to float16",
        )


def closing_steps(step: Quantise, program: Program) -> list[Transform]:
    """What prepares for the lossy step is apart from it, and so is verified exactly."""
    newer = [SetOpset(PER_CHANNEL_SINCE)] if program.opset < PER_CHANNEL_SINCE else []
    return [*newer, FoldConstants(), step]
