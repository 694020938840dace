"""Emitters write further files beside a result, such as host code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from surgery.core.bundle import Bundle
from surgery.core.changes import Trace
from surgery.core.errors import SurgeryError
from surgery.core.program import Program
from surgery.core.registry import Registry


class Mismatch(SurgeryError):
    """An emitted file does not run, or computes something else. The verdict is `differs`."""


@dataclass(frozen=True)
class Emission:
    """What an emitter is given. It writes into `bundle.model.parent`, a staging folder."""

    program: Program
    bundle: Bundle
    kinds: tuple[str, ...]  # every emitter of this run
    target: str | None
    cases: list[Trace]  # the inputs that the result was verified on; none with `--no-verify`
    lineage: tuple[str, ...] = ()  # the target, then those that it extends
    tolerance: float | None = None  # the user's own, if any


# What it returns, if anything, goes into the manifest under `emitted`.
Emitter: TypeAlias = Callable[[Emission], Mapping[str, Any] | None]

EMITTERS: Registry[Emitter] = Registry("emitter", "surgery.host", "surgery.bridges")


def emitter(name: str) -> Callable[[Emitter], Emitter]:
    def register(function: Emitter) -> Emitter:
        EMITTERS.add(name, function)
        return function

    return register
