"""How far a result that is lossy by request lies from the exact one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from surgery.core.contract.changes import Trace

RUINOUS_ERROR = 0.25  # of an output's spread
RUINOUS_AGREEMENT = 0.8


class Examples(NamedTuple):
    """Inputs for a result. Each run is one sequence if it has state, and else one call."""

    runs: list[Trace]
    made_up: bool


@dataclass(frozen=True)
class Loss:
    """Of one output, over all calls."""

    rms_error: float
    rms: float  # of the exact values
    spread: float  # their standard deviation
    largest_error: float
    largest: float
    agreed: int | None = None  # of `choices`, where the output picks a class
    choices: int | None = None
    drift: float | None = None  # the RMS error over the last tenth of the steps, if there is state

    @property
    def is_ruinous(self) -> bool:
        if self.agreed is not None and self.choices:
            return self.agreed < RUINOUS_AGREEMENT * self.choices
        return max(self.rms_error, self.drift or 0) > RUINOUS_ERROR * self.spread


@dataclass(frozen=True)
class Accuracy:
    form: str  # such as "int8 weights"
    file: str  # that was measured
    examples: int  # or rollouts, if there is state; calibration saw none of them
    made_up: bool
    steps: int | None  # of each rollout
    outputs: Mapping[str, Loss]
    worst_layer: str = ""

    @property
    def ruined(self) -> list[str]:
        return [name for name, loss in self.outputs.items() if loss.is_ruinous]

    def sentence(self) -> str:
        """Of the output that loses most."""
        name, loss = max(self.outputs.items(), key=lambda entry: _rank(entry[1]))
        noun = "rollout" if self.steps else "example"
        source = f"{self.examples:,} {'made-up ' if self.made_up else ''}{noun}"
        source += "s" if self.examples > 1 else ""
        facts = [f"an RMS error of {loss.rms_error:.2g} (its own RMS is {loss.rms:.2g})"]
        if loss.agreed is not None and loss.choices:
            share = f"{loss.agreed / loss.choices:.1%}".replace(".0%", "%")
            facts.insert(0, f"top-1 agreement of {share} ({loss.agreed:,} of {loss.choices:,})")
        if loss.drift is not None and self.steps:
            first = self.steps - last_tenth(self.steps) + 1
            facts.append(f"a drift of {loss.drift:.2g} over steps {first:,} to {self.steps:,}")
        return f'with {self.form}, on {source}, "{name}" has {" and ".join(facts)}'


def last_tenth(steps: int) -> int:
    return max(steps // 10, 1)


def _rank(loss: Loss) -> tuple[bool, bool, float]:
    return loss.is_ruinous, bool(loss.choices), loss.rms_error / (loss.spread or 1)
