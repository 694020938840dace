"""Inner tensors as outputs, and the part of a model between named tensors."""

from collections.abc import Iterable, Mapping
from dataclasses import field

import numpy as np

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.changes import Chain, Change, Exposed
from surgery.core.contract.steps import transform
from surgery.core.graph import DType, Node, Shape, Tensor, Variable, downstream, redirect, upstream
from surgery.core.graph.symbols import own_symbols
from surgery.core.program import Port, Program
from surgery.transforms.interface.change_dtype import TypeName
from surgery.transforms.interface.select_outputs import drop_outputs
from surgery.transforms.lower.opsets.fit import mistyped_inputs, mixed_inputs


@transform("expose_tensors")
class ExposeTensors:
    """Make inner tensors outputs, after the existing ones.

    Options:
        names: The tensors. Netron shows their names on a node's outputs.
    """

    names: tuple[str, ...]

    def apply(self, program: Program) -> Change:
        tensors = _find_typed(program, self.names)
        new = [tensor for tensor in tensors if tensor not in program.outputs]
        program.graph.outputs += [tensor for tensor in new if tensor not in program.graph.outputs]
        program.internal_outputs -= {tensor.name for tensor in new}
        if state := [tensor.name for tensor in new if tensor not in program.outputs]:
            program.notes.append(f"generated code does not return {listing(state)}, which is state")
        return Exposed(outputs=tuple(tensor.name for tensor in new))


@transform("cut")
class Cut:
    """Keep only the part of the model between the named tensors.

    Any other tensor that crosses a cut at `inputs` becomes an input too.

    Options:
        inputs: Tensors that become inputs. By default the model starts where it did.
        outputs: Tensors that become the only outputs. By default the model ends where it did.
        dtypes: The type of a tensor that lies behind an unknown op, by name.
        shapes: The shape of such a tensor. A word in place of a size leaves that size free.
    """

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    dtypes: Mapping[str, TypeName] = field(default_factory=dict)
    shapes: Mapping[str, tuple[int | str, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.inputs and not self.outputs:
            raise SurgeryError("there is nothing to cut at", "give inputs, outputs or both")

    def apply(self, program: Program) -> Change:
        if program.tail or program.state:
            raise SurgeryError("the model already has state or a tail", "move this step earlier")
        for name in {**self.dtypes, **self.shapes}:
            _describe(program.find_tensor(name), self.dtypes.get(name), self.shapes.get(name))
        stated = {program.find_tensor(name).name for name in {**self.dtypes, **self.shapes}}
        known_types = {t: t.dtype for t in program.graph.outputs if t.dtype is not None}
        starts = _find_typed(program, self.inputs)
        named_ends = list(dict.fromkeys(map(program.find_tensor, self.outputs)))
        untyped = [tensor for tensor in named_ends if not _is_typed(tensor)]
        ends = named_ends or program.outputs
        _, needed = upstream(ends, stop=starts)
        if unread := [tensor.name for tensor in starts if tensor not in needed]:
            raise SurgeryError(f"no output depends on {listing(unread)}", "name an earlier tensor")
        if crossing := _crossing(program, starts, ends):
            names = listing(tensor.name for tensor in crossing)
            program.notes.append(f"also crossing the cut, and so now fed too: {names}")
        fed = [t for t in _require_types(starts + crossing) if t not in program.graph.inputs]
        exposed = tuple(tensor.name for tensor in ends if tensor not in program.outputs)
        dropped = [tensor for tensor in program.outputs if tensor not in ends]
        program.graph.outputs = [*dropped, *ends]
        for tensor in fed:
            _make_input(program, tensor)
        change = Exposed(exposed, tuple(tensor.name for tensor in fed))
        changes = Chain([change, drop_outputs(program, dropped, keep_inputs=False)])
        if stated or untyped:  # whose types may follow from those that were stated
            program.tidy()
            _require_fit(program, stated, known_types)
            _require_types(untyped)
        return changes


def _describe(tensor: Tensor, dtype: TypeName | None, shape: Shape | None) -> None:
    """Add the user's word to what is known of a tensor, unless it contradicts that."""
    if shape is not None and any(isinstance(size, int) and size < 0 for size in shape):
        raise SurgeryError(f'a size of "{tensor.name}" is negative', "write a word for a free size")
    sizes = zip(shape or (), tensor.shape or (), strict=False)
    has_other_size = any(isinstance(known, int) and given != known for given, known in sizes)
    has_other_rank = shape is not None and tensor.rank not in (None, len(shape))
    has_other_type = dtype and tensor.dtype is not None and tensor.dtype != dtype
    if has_other_size or has_other_rank or has_other_type:
        raise SurgeryError(
            f"the model says otherwise: {Port.of(tensor)}", "correct it, or leave it out"
        )
    if isinstance(tensor, Variable):
        tensor.dtype = np.dtype(dtype) if dtype else tensor.dtype
        tensor.shape = tensor.shape if shape is None else shape


def _require_fit(program: Program, stated: set[str], known_types: Mapping[Tensor, DType]) -> None:
    """What the user said of an input has to suit the nodes behind it, and the outputs' types."""
    graph = program.graph
    fed = [tensor for tensor in graph.inputs if tensor.name in stated]
    behind = downstream(graph, (node for tensor in fed for node in tensor.consumers))
    for node in (node for node in graph.nodes if node in behind and not node.domain):
        if fault := _fault_of(node, program, known_types):
            causes = listing(Port.of(t) for t in fed if t in upstream(node.outputs)[1])
            raise SurgeryError(
                f"{causes} does not suit {node}: {fault}", "correct the options dtypes and shapes"
            )


def _fault_of(node: Node, program: Program, known_types: Mapping[Tensor, DType]) -> str | None:
    if mistyped := mistyped_inputs(node, program.opset):
        return f"it cannot take {mistyped[0].dtype}"
    if mixed := mixed_inputs(node, program.opset):
        return f"it would mix {mixed[0].dtype} and {mixed[1].dtype}"
    for output in node.outputs:
        if output.dtype is not None and output.dtype != known_types.get(output, output.dtype):
            return f'"{output.name}" would be {output.dtype}, and not {known_types[output]}'
    return program.inference.conflicts.get(node)


def _crossing(program: Program, starts: list[Tensor], ends: list[Tensor]) -> list[Tensor]:
    """What the kept nodes read from nodes in front of the cut. Constant branches just stay."""
    graph = program.graph
    fed = downstream(graph, (node for tensor in graph.inputs for node in tensor.consumers))
    behind = downstream(graph, (node for tensor in starts for node in tensor.consumers))
    front = (upstream(starts)[0] & fed) - behind
    made_in_front = [tensor for node in graph.nodes if node in front for tensor in node.outputs]
    _, reached = upstream(ends, stop={*starts, *made_in_front})
    return [tensor for tensor in made_in_front if tensor in reached and tensor not in starts]


def _make_input(program: Program, tensor: Tensor) -> None:
    graph = program.graph
    fed = Variable(tensor.name, tensor.dtype, own_symbols(tensor.shape or (), tensor.name))
    redirect(tensor, fed)
    graph.inputs.append(fed)
    graph.outputs = [fed if output is tensor else output for output in graph.outputs]


def _find_typed(program: Program, names: Iterable[str]) -> list[Tensor]:
    return _require_types(list(dict.fromkeys(map(program.find_tensor, names))))


def _is_typed(tensor: Tensor) -> bool:
    return tensor.dtype is not None and (tensor.shape is not None or tensor.declared is not None)


def _require_types(tensors: list[Tensor]) -> list[Tensor]:
    for tensor in tensors:
        if not _is_typed(tensor):
            raise SurgeryError(
                f'the type or rank of "{tensor.name}" cannot be inferred',
                "run pin_inputs, fix_shapes and fold_constants first, or state it in the options "
                "dtypes and shapes of cut",
            )
    return tensors
