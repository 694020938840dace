"""Emitters write further files beside a result, such as host code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from surgery.core.bundle import Bundle
from surgery.core.changes import Trace
from surgery.core.program import Program
from surgery.core.registry import Registry


@dataclass(frozen=True)
class Emission:
    """What an emitter is given. It writes into `bundle.model.parent`, a staging folder."""

    program: Program
    bundle: Bundle
    kinds: tuple[str, ...]  # every emitter of this run
    target: str | None
    cases: list[Trace]  # the inputs that the result was verified on; none with `--no-verify`


# What it returns, if anything, goes into the manifest under `emitted`.
Emitter: TypeAlias = Callable[[Emission], Mapping[str, Any] | None]

EMITTERS: Registry[Emitter] = Registry("emitter", "surgery.host", "surgery.bridges")


def emitter(name: str) -> Callable[[Emitter], Emitter]:
    def register(function: Emitter) -> Emitter:
        EMITTERS.add(name, function)
        return function

    return register
