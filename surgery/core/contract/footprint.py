"""What a result takes on a microcontroller, and what it may take."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from surgery.core.base.errors import SurgeryError

UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30}


class LayerBytes(NamedTuple):
    name: str  # as the user knows it, such as `Conv "conv1"`
    flash: int  # its weights
    ram: int  # the tensors that are alive while it runs


@dataclass(frozen=True)
class Footprint:
    """Of a linked image, code included. An emitter appends one to `Emission.footprints`."""

    file: str
    flash: Mapping[str, int]  # by part, such as "weights" and "code"
    ram: Mapping[str, int]  # likewise, such as "state", "scratch" and "stack"; empty if unknown
    layers: Sequence[LayerBytes] = ()
    float_weights: int = 0  # the bytes of flash that `--quantise` would cut to a quarter
    float_tensors: int = 0  # likewise, of RAM

    @property
    def flash_bytes(self) -> int:
        return sum(self.flash.values())

    @property
    def ram_bytes(self) -> int:
        return sum(self.ram.values())

    def as_json(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "flash": self.flash_bytes,
            "ram": self.ram_bytes if self.ram else None,
            "flash_parts": dict(self.flash),
            "ram_parts": dict(self.ram),
        }


class Budget(NamedTuple):
    """In bytes. None is no limit."""

    flash: int | None = None
    ram: int | None = None

    @classmethod
    def read(cls, flash: int | str | None, ram: int | str | None) -> "Budget":
        return cls(read_size(flash, "--flash"), read_size(ram, "--ram"))

    def over(self, weaker: "Budget") -> "Budget":
        return Budget(self.flash or weaker.flash, self.ram or weaker.ram)


def read_size(size: int | str | None, where: str) -> int | None:
    """K and M are 1,024 and 1,024 squared, as in a linker script."""
    if size is None:
        return None
    parts = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([KMG])I?)?B?", str(size).strip().upper())
    count = int(float(parts[1]) * UNITS[parts[2] or ""]) if parts else 0
    if count < 1:
        raise SurgeryError(f'"{size}" is not a size', "write one such as 4096, 512K or 2M", where)
    return count
