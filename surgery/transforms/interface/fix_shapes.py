"""Free dimensions become numbers."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import field

from surgery.core.base.errors import SurgeryError, listing, suggest
from surgery.core.contract.changes import Change, Narrowed
from surgery.core.contract.steps import transform
from surgery.core.graph import Dim, Shape, Variable, is_named, show_shape
from surgery.core.graph.conventions import BATCH_NAME, TIME_NAME
from surgery.core.graph.names import find
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.graph.symbols import public_name
from surgery.core.program import Port, Program
from surgery.transforms.interface.rename import every_input
from surgery.transforms.recurrent.analysis.buffers import growing_axis
from surgery.transforms.recurrent.analysis.layers import Layer
from surgery.transforms.recurrent.analysis.state_pairs import find_state_pairs

STILL_FREE = "sizes are still free in"


@transform("fix_shapes")
class FixShapes:
    """Give free dimensions of the inputs fixed sizes.

    Options:
        batch: The size of every input's batch: a dimension named like one, or else axis 0
            unless a recurrent layer shows that to be time or layers.
        shapes: A whole shape per input. A name or -1 leaves that dimension free.
        dims: A size per dimension name.
    """

    batch: int | None = None
    shapes: Mapping[str, tuple[int | str, ...]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        sizes = [size for shape in self.shapes.values() for size in shape if size != -1]
        sizes += self.dims.values()
        if self.batch is None and not self.shapes and not self.dims:
            raise SurgeryError("no size is given", "give batch, shapes or dims")
        if any(isinstance(size, int) and not 0 < size < 2**31 for size in (self.batch, *sizes)):
            raise SurgeryError("a size is below 1 or above 32 bits", "give the real size")

    def apply(self, program: Program) -> Change:
        inputs = every_input(program)
        given = {find(name, inputs, "input"): shape for name, shape in self.shapes.items()}
        sizes = self._named_sizes(inputs)
        shapes = {tensor: _merge(tensor, shape, sizes) for tensor, shape in given.items()}
        sizes = _of_namesakes([t for t in inputs if t not in given], sizes) | sizes
        if self.batch is not None:
            sizes = dict.fromkeys(self._batch_dims(inputs, program), self.batch) | sizes
        for tensor in inputs:
            shape = shapes.get(tensor, tensor.shape)
            if shape is not None:
                shapes[tensor] = tuple(sizes.get(d, d) if isinstance(d, str) else d for d in shape)
        _refuse_fixed_growth(program, shapes)
        with program.refusing_new_conflicts("give the sizes that the model was built for"):
            for tensor, shape in shapes.items():
                tensor.shape = shape
        note_free_sizes(program)
        return Narrowed({tensor.name: shape for tensor, shape in shapes.items()})

    def _named_sizes(self, inputs: list[Variable]) -> dict[str, int]:
        symbols = [str(dim) for tensor in inputs for dim in tensor.shape or () if is_named(dim)]
        known = [str(public_name(dim)) for dim in symbols]
        for name in self.dims:
            if name not in known:
                help = suggest(name, dict.fromkeys(known), "named dimensions")
                raise SurgeryError(f'no input has a dimension called "{name}"', help)
        pairs = zip(symbols, known, strict=True)
        return {symbol: self.dims[name] for symbol, name in pairs if name in self.dims}

    def _batch_dims(self, inputs: list[Variable], program: Program) -> list[str]:
        dims: list[str] = []
        state = {wire.input: wire.growing for wire in program.state}
        for taker, giver in find_state_pairs(program).items():
            state[taker] = growing_axis(program.find_input(taker), program.find_output(giver))
        lengths = {Layer(node).length for node in program.nodes(*RECURRENT_LAYERS)}
        for tensor in inputs:
            declared, growing = enumerate(tensor.shape or ()), state.get(tensor.name)
            shape = tuple(0 if axis == growing else dim for axis, dim in declared)
            names = [str(dim) for dim in shape if is_named(dim)]
            # State is often [layers, batch, width], and a sequence can be [time, batch, width].
            may_be_second = len(shape) == 3 and (tensor.name in state or shape[0] in lengths - {1})
            front = shape[:2] if may_be_second else shape[:1]
            free = [dim for dim in front if isinstance(dim, str) and dim not in lengths]
            if named := [name for name in names if BATCH_NAME.fullmatch(str(public_name(name)))]:
                dims += named
            elif free and not (free[0] in names and TIME_NAME.fullmatch(free[0])):
                dims.append(free[0])
        first = next((tensor for tensor in inputs if tensor.shape), None)
        if not dims and first and first.shape and self.batch not in (1, first.shape[0]):
            raise SurgeryError(
                f"the model has no free batch to set to {self.batch}: it takes {Port.of(first)}",
                "export it with that batch size, or with a dynamic one",
            )
        return dims


def note_free_sizes(program: Program) -> None:
    """It replaces what an earlier step had to say of them."""
    program.notes = [note for note in program.notes if not note.startswith(STILL_FREE)]
    if free := [Port.of(t) for t in every_input(program) if t.static_shape is None]:
        program.notes.append(f"{STILL_FREE} {listing(free)}")


def _refuse_fixed_growth(program: Program, shapes: Mapping[Variable, Shape]) -> None:
    growing = {wire.input: wire.growing for wire in program.state}
    for tensor, shape in shapes.items():
        if (axis := growing.get(tensor.name)) is not None and isinstance(shape[axis], int):
            message = f'the state "{tensor.name}" grows along axis {axis}, so that cannot be fixed'
            raise SurgeryError(message, "export the model with a cache of fixed size")


def _of_namesakes(inputs: list[Variable], sizes: Mapping[str, int]) -> dict[str, int]:
    """Axes that only share a name take its size, where all that were given one agree."""
    given = defaultdict(set)
    for symbol, size in sizes.items():
        given[public_name(symbol)].add(size)
    free = {dim for tensor in inputs for dim in tensor.shape or () if isinstance(dim, str)}
    return {dim: min(found) for dim in free if len(found := given[public_name(dim)]) == 1}


def _merge(tensor: Variable, given: Shape, sizes: dict[str, int]) -> Shape:
    """The input's new shape. Sizes that it settles for other inputs are added to `sizes`."""
    free = tuple(f"?{tensor.name}[{axis}]" for axis in range(len(given)))
    current = free if tensor.shape is None else tensor.shape
    contradiction = SurgeryError(
        f"the shape {show_shape(given)} contradicts the input {Port.of(tensor)}",
        "keep its rank and its fixed sizes, and give equal sizes to dimensions of one name",
    )
    if len(current) != len(given):
        raise contradiction
    settled = dict(sizes)
    merged: list[Dim] = []
    for old, new in zip(current, given, strict=True):
        if isinstance(new, int) and new != -1:
            expected = settled.get(old, new) if isinstance(old, str) else old
            if expected != new:
                raise contradiction
            if isinstance(old, str):
                sizes[old] = new
        merged.append(old if new in (-1, "?", public_name(old)) or isinstance(old, int) else new)
    return tuple(merged)
