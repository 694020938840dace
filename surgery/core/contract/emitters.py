"""Emitters write further files beside a result, such as host code."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

from surgery.core.base.errors import SurgeryError
from surgery.core.base.registry import Registry
from surgery.core.config.document import plain_document
from surgery.core.config.options import read_dataclass
from surgery.core.contract.accuracy import Accuracy, Examples
from surgery.core.contract.bundle import Bundle
from surgery.core.contract.changes import Oracle, Trace
from surgery.core.contract.footprint import Footprint
from surgery.core.program import Program

T = TypeVar("T")

CSharpEngine: TypeAlias = Literal[
    "sentis", "sentis-2.1", "sentis-2.2", "sentis-2.4", "sentis-2.6",
    "barracuda", "barracuda-1.0", "barracuda-1.3", "barracuda-2.0", "barracuda-3.0",
]  # fmt: skip
TfliteInterpreter: TypeAlias = Literal["litert", "micro"]
Integers: TypeAlias = Literal["int8", "int16"]


class Mismatch(SurgeryError):
    """An emitted file does not run, or computes something else. The verdict is `differs`."""


@dataclass(frozen=True)
class Caution:
    """A warning from an emitter or from verification, which is shown like a finding."""

    name: str
    message: str
    help: str


@dataclass(frozen=True, eq=False)
class Emission:
    """What an emitter is given. It writes into the folder of `model`, a staging folder."""

    program: Program
    bundle: Bundle
    requests: Mapping[str, object]  # every emitter of this run, with its options
    cases: list[Trace]  # the inputs that the result was verified on; none with `--no-verify`
    edge_cases: Sequence[Trace] = ()  # likewise, those that look for trouble
    tolerance: float | None = None  # the user's own, if any
    csharp_engine: CSharpEngine | None = None  # as the target says
    tflite_interpreter: TfliteInterpreter | None = None  # likewise
    is_whole_model: bool = False  # the target has no engine, so code computes everything
    # An emitter may add to these two of the verdict's. A condition makes it `conditional`.
    notes: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    # What it adds here is printed, recorded, and held to the budgets.
    footprints: list[Footprint] = field(default_factory=list)
    # For a file that is lossy by request: inputs to measure it on, and what was measured.
    examples: Callable[[], Examples] = lambda: Examples([], made_up=True)
    accuracy: list[Accuracy] = field(default_factory=list)
    cautions: list[Caution] = field(default_factory=list)
    integers: Integers | None = None  # what the step `quantise` asks of a `.tflite`
    exact_only: bool = False  # with `--require-verified`
    progress: Callable[[str], None] = lambda _: None
    reports: dict[str, dict[str, Any]] = field(default_factory=dict)  # of the emitters before
    # By emitter, a way to run its file, where that has arithmetic of its own.
    runtimes: dict[str, Callable[[], AbstractContextManager[Oracle]]] = field(default_factory=dict)
    # The original's, for runs of calls and the names wanted. A run that it refuses has none.
    answers: Callable[[Sequence[Trace], Sequence[str]], list[Trace]] = lambda runs, _: [
        [] for _ in runs
    ]
    # Why a file could not be run where it is meant to. That makes the verdict `not verified`.
    unchecked: list[str] = field(default_factory=list)

    @property
    def model(self) -> Path:
        return self.bundle.model

    def options_of(self, cls: type[T]) -> T:
        return next((given for given in self.requests.values() if isinstance(given, cls)), cls())


@dataclass(frozen=True)
class NoOptions:
    pass


# What it returns, if anything, goes into the manifest under `emitted`.
Emitter: TypeAlias = Callable[[Emission], Mapping[str, Any] | None]

EMITTERS: Registry[Emitter] = Registry("emitter", "surgery.emit")
_OPTIONS: dict[str, type] = {}


def emitter(name: str, options: type = NoOptions) -> Callable[[Emitter], Emitter]:
    """`options` is a dataclass whose fields all have defaults."""

    def register(function: Emitter) -> Emitter:
        EMITTERS.add(name, function)
        _OPTIONS[name] = options
        return function

    return register


def read_requests(requests: Iterable[str]) -> dict[str, object]:
    """Each emitter's options, from texts such as `c` or `c:batch=2,detections=50`.

    Where an emitter is asked for twice, the later value of an option holds.
    """
    given: dict[str, dict[str, str]] = {}
    for request in requests:
        kind, _, settings = request.partition(":")
        EMITTERS.find(kind)
        values = given.setdefault(kind, {})
        for setting in filter(None, settings.split(",")):
            name, equals, value = setting.partition("=")
            if not equals:
                raise SurgeryError(f'"{setting}" is not OPTION=VALUE', f"write {kind}:OPTION=VALUE")
            values[name.strip()] = value.strip()
    return {
        kind: read_dataclass(_OPTIONS[kind], plain_document(values, f"emit {kind}"))
        for kind, values in given.items()
    }
