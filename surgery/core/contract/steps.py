"""What a transform is, and how one is run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar, dataclass_transform

from surgery.core.base.errors import SurgeryError, located, suggest
from surgery.core.base.plugins import blaming_plugins
from surgery.core.base.registry import Registry
from surgery.core.contract.changes import Chain, Change, Converted, Renamed
from surgery.core.contract.ranges import carry_ranges
from surgery.core.program import Port, Program

T = TypeVar("T")


class Transform(Protocol):
    def apply(self, program: Program) -> Change | Sequence[Change] | None:
        """Edit the program. None promises the same outer interface and the same values."""


TRANSFORMS: Registry[type[Any]] = Registry("step", "surgery.transforms")


@dataclass_transform(frozen_default=True)
def transform(name: str) -> Callable[[type[T]], type[T]]:
    """Make a class a recipe step: its fields are the options and its docstring is the help."""

    def register(cls: type[T]) -> type[T]:
        frozen = dataclass(frozen=True)(cls)
        frozen.step_name = name  # type: ignore[attr-defined]
        TRANSFORMS.add(name, frozen)
        return frozen

    return register


def step_name(step: Transform) -> str:
    return getattr(step, "step_name", type(step).__name__)


@dataclass(frozen=True)
class Step:
    """A transform, and where a recipe asked for it."""

    transform: Transform
    where: str = ""
    guarded: Callable[[Program], Change | None] | None = None  # runs in place of `transform.apply`

    @property
    def name(self) -> str:
        return step_name(self.transform)

    def run(self, program: Program) -> Change | None:
        """Apply the transform, tidy up after it, and hold it to the change that it declares."""
        before, ports = _promised_interface(program), _port_names(program)
        program.as_saved, program.adapted_ports = None, {}
        ranges, inputs = dict(program.ranges), _every_input(program)
        with blaming_plugins(self.transform):
            with located(self.where, self.name):
                change = (self.guarded or self.transform.apply)(program)
                if isinstance(change, Converted | list | tuple):
                    change = _checked(change, ports, program)
                if ranges and isinstance(change, Change):
                    added = {k: v for k, v in program.ranges.items() if v is not ranges.get(k)}
                    program.ranges = carry_ranges(ranges, inputs, change) | added
                program.tidy()
            if not isinstance(change, Change | None):
                raise TypeError(f"the step {self.name} must return changes or None")
            if change is None and not _same_interface(before, _promised_interface(program)):
                message = f"the step {self.name} changed the interface without declaring it"
                raise RuntimeError(message)
        return change


def _port_names(program: Program) -> set[str]:
    return {t.name for half in program.halves for t in (*half.graph.inputs, *half.graph.outputs)}


def _checked(declared: Change | Sequence[Change], ports: set[str], program: Program) -> Change:
    """Follow the names of the inputs and outputs through what a step declares."""

    def port(name: str) -> str:
        """A step may read a tensor's name after `adapt_input` or `adapt_output` has changed it."""
        if (found := program.adapted_ports.get(name, name)) not in ports:
            message = f'its Converted names "{name}", which is no input or output'
            raise SurgeryError(message, suggest(name, sorted(ports), "names"))
        return found

    changes = []
    for change in [declared] if isinstance(declared, Change) else declared:
        if isinstance(change, Renamed):
            change = Renamed({program.adapted_ports.get(k, k): v for k, v in change.names.items()})
            ports = {change.names.get(name, name) for name in ports}
        elif isinstance(change, Converted):
            inputs = {port(name): pair for name, pair in change.inputs.items()}
            outputs = {port(name): to_new for name, to_new in change.outputs.items()}
            reads = {port(name): list(map(port, fed)) for name, fed in change.reads.items()}
            change = replace(change, inputs=inputs, outputs=outputs, reads=reads)
        changes.append(change)
    return Chain(changes)


def _every_input(program: Program) -> list[Port]:
    return [Port.of(tensor) for tensor in dict.fromkeys([*program.graph.inputs, *program.inputs])]


def _promised_interface(program: Program) -> list[Port]:
    """Output shapes are left out, as a step may make more of them known."""
    outputs = [Port(tensor.name, tensor.dtype, None) for tensor in program.outputs]
    return [*map(Port.of, program.inputs), *outputs]


def _same_interface(before: list[Port], after: list[Port]) -> bool:
    """By name, since a split moves ports to the tail and so reorders the outer interface."""
    old, new = (
        {(port.name, port.shape): port.dtype for port in ports} for ports in (before, after)
    )
    return old.keys() == new.keys() and all(
        old[key] is None or new[key] is None or old[key] == new[key] for key in old
    )
