"""A `.nn` file as an ONNX file. It has no judge, as Barracuda runs only inside Unity."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from surgery.core.base.errors import SurgeryError
from surgery.core.base.limits import LARGEST_CONSTANT_BYTES
from surgery.core.contract.steps import Transform
from surgery.core.files.file_kinds import BARRACUDA, head_of
from surgery.readers.barracuda.format import Network, read_network
from surgery.readers.source import ConvertedSource, reader
from surgery.verification.verdict import Verdict


@reader("barracuda")
class BarracudaSource(ConvertedSource):
    @classmethod
    def recognise(cls, path: Path, steps: Sequence[Transform]) -> Self | None:
        return cls(path) if re.match(BARRACUDA, head_of(path), re.DOTALL) else None

    def convert(self) -> bytes:
        from surgery.readers.barracuda.conversion import to_onnx

        return to_onnx(self._network).SerializeToString()

    @cached_property
    def _network(self) -> Network:
        if self.path.stat().st_size > LARGEST_CONSTANT_BYTES:
            message = f"this .nn file has over {LARGEST_CONSTANT_BYTES:,} bytes, unlike any policy"
            raise SurgeryError(message, "use the .onnx or .pb file that it was made from")
        return read_network(self.path.read_bytes())

    def qualify(self, verdict: Verdict) -> Verdict:
        if self._network.holds_nan:
            note = f"{self.path.name} has NaN for weights, as after a training run that diverged"
            verdict = replace(verdict, notes=(*verdict.notes, note))
        unchecked = f"nothing here runs Barracuda, so the reading of {self.path.name} is unchecked"
        if verdict.status != "verified":
            return replace(verdict, notes=(*verdict.notes, unchecked))
        reason = f"the result agrees with the network that was read, but {unchecked}"
        return replace(verdict, status="not verified", reason=reason)
