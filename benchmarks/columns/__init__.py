"""The columns of `make corpus`. A cell that starts with FAILED counts as a failure."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surgery.core.contract.steps import Transform
from surgery.core.graph.names import bare
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.interface.pin_inputs import PinInputs

PINNED = ("rate", "sequence_length", "sr")


@dataclass(frozen=True)
class Model:
    path: Path

    @property
    def samples(self) -> list[Path]:
        return sorted(self.path.parent.glob(f"{self.path.stem}.*npz"))

    @property
    def pins(self) -> dict[str, int]:
        sample = np.load(self.samples[0])
        return {name: sample[name].item() for name in sample if bare(name) in PINNED}

    def static_steps(self) -> list[Transform]:
        """Steps that fix the model to its first sample."""
        sample = np.load(self.samples[0])
        shapes = FixShapes(shapes={n: sample[n].shape for n in sample if n not in self.pins})
        return [PinInputs(self.pins), shapes] if self.pins else [shapes]
