"""Steps as the plain values that a recipe holds."""

from typing import Any

from surgery.core.config.options import to_plain
from surgery.core.contract.steps import Step


def plain_step(step: Step) -> str | dict[str, Any]:
    options = to_plain(step.transform)
    return {step.name: options} if options else step.name
