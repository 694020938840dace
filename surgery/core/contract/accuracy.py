"""How far a result that is lossy by request lies from the exact one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from surgery.core.contract.changes import Trace

# Shares of an output's spread. For one that picks a class, it depends on how well that goes.
RUINOUS_ERROR, RUINOUS_IF_AGREEING, RUINOUS_IF_DISAGREEING = 0.25, 0.5, 0.1
GOOD_AGREEMENT = 0.8
INTEGER_FORMS = ("int8", "int16")  # those that round outputs, and not only weights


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
    small: "Loss | None" = None  # of the small values alone, where far larger ones would hide it

    @property
    def parts(self) -> list["Loss"]:
        return [self, self.small] if self.small else [self]

    @property
    def relative_error(self) -> float:
        own = max(self.rms_error, self.drift or 0) / (self.spread or self.rms or 1)
        return max(own, self.small.relative_error) if self.small else own

    @property
    def is_ruinous(self) -> bool:
        if self.agreed is None or not self.choices:
            return self.relative_error > RUINOUS_ERROR
        agrees = self.agreed >= GOOD_AGREEMENT * self.choices
        return self.relative_error > (RUINOUS_IF_AGREEING if agrees else RUINOUS_IF_DISAGREEING)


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

    @property
    def drowned(self) -> list[str]:
        """The outputs whose small values are lost in the rounding of their large ones."""
        small = {name: loss.small for name, loss in self.outputs.items() if loss.small}
        return [name for name in small if small[name].is_ruinous and self.form in INTEGER_FORMS]

    def sentence(self) -> str:
        """Of the output that loses most, and of the one that does among those that pick a class."""
        by_loss = sorted(self.outputs, key=lambda name: -self.outputs[name].relative_error)
        picking = [name for name in by_loss if self.outputs[name].choices]
        shown = dict.fromkeys([*self.ruined[:1], *by_loss[:1], *picking[:1]])
        noun = ("rollout" if self.steps else "example") + ("s" if self.examples > 1 else "")
        source = f"{self.examples:,} {'made-up ' if self.made_up else ''}{noun}"
        return f"with {self.form}, on {source}, {'; '.join(map(self._clause, shown))}"

    def _clause(self, name: str) -> str:
        loss = self.outputs[name]
        facts = [f"an RMS error of {loss.rms_error:.2g} (its own RMS is {loss.rms:.2g})"]
        if loss.agreed is not None and loss.choices:
            share = f"{loss.agreed / loss.choices:.1%}".replace(".0%", "%")
            facts.insert(0, f"top-1 agreement of {share} ({loss.agreed:,} of {loss.choices:,})")
        if loss.drift is not None and self.steps:
            first = self.steps - last_tenth(self.steps) + 1
            facts.append(f"a drift of {loss.drift:.2g} over steps {first:,} to {self.steps:,}")
        clause = f'"{name}" has {" and ".join(facts)}'
        if (small := loss.small) and small.relative_error == loss.relative_error:
            error = f"an RMS error of {small.rms_error:.2g}"
            return f"{clause}, but {error} in its values up to {small.largest:.2g}"
        return clause


def last_tenth(steps: int) -> int:
    return max(steps // 10, 1)
