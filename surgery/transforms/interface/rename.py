"""New names and a new order for inputs, outputs and free dimensions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import TypeVar

from surgery.core.base.errors import SurgeryError, suggest
from surgery.core.contract.changes import Change, Renamed, Reordered
from surgery.core.contract.steps import transform
from surgery.core.graph import Dim, Tensor, Variable, is_named
from surgery.core.graph.names import find
from surgery.core.graph.protos import read_type
from surgery.core.graph.symbols import public_name
from surgery.core.program import Program

T = TypeVar("T", bound=Tensor)


@transform("rename")
class Rename:
    """Rename inputs, outputs and free dimensions.

    Options:
        inputs: Old name to new name.
        outputs: Old name to new name.
        dims: Old name to new name. Giving two dimensions one name promises that they are equal.
    """

    inputs: Mapping[str, str] = field(default_factory=dict)
    outputs: Mapping[str, str] = field(default_factory=dict)
    dims: Mapping[str, str] = field(default_factory=dict)

    def apply(self, program: Program) -> Change:
        inputs, outputs = every_input(program), every_output(program)
        names = {find(old, inputs, "input").name: new for old, new in self.inputs.items()}
        names |= {find(old, outputs, "output").name: new for old, new in self.outputs.items()}
        ports = {t.name for t in (*inputs, *outputs)} - (program.internal_outputs - names.keys())
        counts = Counter(names.get(name, name) for name in ports)
        for name in names.values():
            if not name or counts[name] > 1:
                raise SurgeryError(f'the name "{name}" is empty or taken', "choose another name")
        _rename_dims(program, self.dims)
        return rename_ports(program, names)


def every_input(program: Program) -> list[Variable]:
    """The outer inputs and the state."""
    return list(dict.fromkeys((*program.graph.inputs, *program.inputs)))


def every_output(program: Program) -> list[Tensor]:
    """The outer outputs, the state, and what the model hands to its tail."""
    return list(dict.fromkeys((*program.graph.outputs, *program.outputs)))


def require_free(program: Program, name: str) -> None:
    """For a new input or output. An inner tensor of that name gives way at the next clean-up."""
    ports = (t for half in program.halves for t in (*half.graph.inputs, *half.graph.outputs))
    if not name or any(port.name == name for port in ports):
        raise SurgeryError(f'the name "{name}" is taken or empty', "choose another name")


def rename_ports(program: Program, names: Mapping[str, str]) -> Renamed:
    """An inner tensor that has one of the new names gives way at the next clean-up."""
    if taken := program.internal_outputs.intersection(names.values()) - names.keys():
        rename_ports(program, {name: program.tensor_names.fresh(name) for name in taken})
    for half in program.halves:
        for tensor in {*half.graph.inputs, *half.graph.outputs}:
            tensor.name = names.get(tensor.name, tensor.name)
    program.internal_outputs = {names.get(name, name) for name in program.internal_outputs}
    program.state = [
        replace(w, input=names.get(w.input, w.input), output=names.get(w.output, w.output))
        for w in program.state
    ]
    return Renamed(dict(names))


def _rename_dims(program: Program, dims: Mapping[str, str]) -> None:
    ports = [t for half in program.halves for t in (*half.graph.inputs, *half.graph.outputs)]
    declared = [tensor.declared for tensor in ports if tensor.declared]
    known = {d for info in declared for d in read_type(info.type)[1] or () if isinstance(d, str)}
    known |= {
        str(public_name(d))
        for t in program.graph.inputs
        for d in t.shape or ()
        if isinstance(d, str)
    }
    for name in dims:
        if name not in known:
            help = suggest(name, sorted(filter(is_named, known)), "dimensions")
            raise SurgeryError(f'no dimension is called "{name}"', help)
    for info in declared:
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_param in dims:
                dim.dim_param = dims[dim.dim_param]
    for tensor in (tensor for half in program.halves for tensor in half.graph.inputs):
        if tensor.shape:
            tensor.shape = tuple(_renamed(dim, dims) for dim in tensor.shape)


@transform("reorder")
class Reorder:
    """Put inputs and outputs in a new order. Those not named follow, in their old order.

    Options:
        inputs: The first inputs.
        outputs: The first outputs.
    """

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    def apply(self, program: Program) -> Change:
        inputs = [find(name, every_input(program), "input") for name in self.inputs]
        outputs = [find(name, every_output(program), "output") for name in self.outputs]
        for half in program.halves:
            half.graph.inputs = _ordered(half.graph.inputs, inputs)
            half.graph.outputs = _ordered(half.graph.outputs, outputs)
        wanted = _ordered(program.inputs, inputs), _ordered(program.outputs, outputs)
        if wanted != (program.inputs, program.outputs):
            program.notes.append("the tail's inputs and outputs still come after the model's")
        return Reordered()


def _ordered(tensors: Sequence[T], first: list[T]) -> list[T]:
    return sorted(tensors, key=lambda t: first.index(t) if t in first else len(first))


def _renamed(dim: Dim, names: Mapping[str, str]) -> Dim:
    old = public_name(dim)
    return names[old] + str(dim).removeprefix(old) if isinstance(old, str) and old in names else dim
