"""The fix for everything that comes of Barracuda's holding tensors in its own order."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import transform
from surgery.core.graph import Constant, Node, Tensor, Variable, is_float, take_over
from surgery.core.graph.randomness import is_random
from surgery.core.program import Port, Program
from surgery.core.shapes.inference import Inference
from surgery.rewrite import Builder, Declined, Results, rewrite_nodes
from surgery.rewrite.blocks import clip
from surgery.rewrite.rounding import declare_lost_digits
from surgery.transforms.barracuda.buffers import SeparateBuffers

# Importing these, and what they import, fills LOWERINGS.
from surgery.transforms.barracuda.layout import draws, elementwise, layers, lookups  # noqa: F401
from surgery.transforms.barracuda.layout.importers import ACTIVATIONS, BarracudaVersion
from surgery.transforms.barracuda.layout.integers import is_integer, may_wrap
from surgery.transforms.barracuda.layout.scene import LOWERINGS, Scene
from surgery.transforms.barracuda.layout.views import SAMPLES, Unfit, View, require_room
from surgery.transforms.barracuda.layout.windows import simplify_windows
from surgery.transforms.lower.decompose import decomposition_for
from surgery.transforms.lower.decompositions.table import expand
from surgery.transforms.lower.fixed_indices import ResizeToGathers
from surgery.transforms.lower.opsets.fit import standard_ops
from surgery.transforms.optimise.fold_constants import FoldConstants

MOST_AXES = 4  # of an input or an output
LARGEST_FOLDED_BYTES = 16 * 1024 * 1024
HELD_TYPES = {"bool", "float16", "float32", "float64"}
FIX_SIZES = "give the inputs fixed sizes with fix_shapes, or move the node out with split_tail"


@transform("lay_out_for_barracuda")
class LayOutForBarracuda:
    """Rebuild the model from float32 tensors of rank 2 and 4 that Barracuda reads correctly.

    Barracuda holds every tensor with its channels last, and guesses what a Reshape, a Transpose or
    an axis means for that order. This step leaves it nothing to guess. The result has opset 9 and
    the same interface. Sizes must be fixed, but for a batch on axis 0 whose samples never mix.

    Integers are held as floats, so arithmetic on them is exact up to 2^24. On 1.0 a Where cannot
    leave out a NaN, and on no version can a lookup in computed values. A Cast to float16 does
    not round, which matters to a test or a truncation behind it, and float64 inputs lose digits.
    Where the graph does not rule these cases out, the verdict is `conditional`.

    Options:
        version: The importer to build for: "1.0", "1.3", "2.0" or "3.0".
    """

    version: BarracudaVersion = "3.0"

    def apply(self, program: Program) -> None:
        for port in (*program.graph.inputs, *program.graph.outputs):
            if port.rank is None or port.rank > MOST_AXES:
                message = f"{Port.of(port)} does not have a rank of 4 or less"
                raise SurgeryError(message, "give it one with fix_shapes or reshape_ports")
            if not _has_held_type(port):
                message = f"{Port.of(port)} has a type that Barracuda cannot hold"
                raise SurgeryError(message, "leave it out with --keep NAME, or use split_tail")
        given = {tensor.name for tensor in program.graph.all_tensors()}
        self._simplify_ops(program)
        scene = Scene(program, self.version)
        _refuse_large_tensors(scene)
        _empty(program)
        for tensor, sized in zip(program.graph.inputs, scene.original.graph.inputs, strict=True):
            if sized.size != 0:
                _admit(tensor, sized, scene)
                declare_lost_digits(sized, scene.original)
        holders = _lower_nodes(scene, self.version)
        outputs = zip(program.graph.outputs, scene.original.graph.outputs, strict=True)
        results = {tensor: _present(tensor, sized, scene) for tensor, sized in outputs}
        uses = Counter(results.values())
        program.graph.outputs = [
            _as_output(tensor, results[tensor], scene, shared=uses[results[tensor]] > 1)
            for tensor in program.graph.outputs
        ]
        SeparateBuffers(self.version).apply(program)
        _restore_names(program, scene)
        # A tensor that `_simplify_ops` made has its name neither before this step nor after it.
        program.conditions = [
            replace(each, tensor=holders[each.tensor].name)
            if each.tensor not in given and each.tensor in holders
            else each
            for each in (*program.conditions, *scene.original.conditions)
        ]

    def obstacles(self, program: Program) -> Iterator[Node]:
        """The nodes that the step has no form for, whatever their sizes."""
        allowed = _ops_for(self.version) | {"Shape"}
        return (
            node
            for node in program.graph.nodes
            if not _is_lowered(node, self.version)
            and not any(output.value is not None for output in node.outputs)
            and node.op not in ("Shape", *ResizeToGathers.ops)
            and not decomposition_for(program, node, allowed)
        )

    def _simplify_ops(self, program: Program) -> None:
        def unwanted(node: Node) -> bool:
            if node.op == "Where" and self.version == "1.0" and node.inputs[0].value is None:
                # Its decomposition can often keep a NaN from arising in the side not chosen.
                return any(program.bounds_of(side).may_be_nan for side in node.inputs[1:])
            return node.op != "Shape" and not _is_lowered(node, self.version)

        def decompose(node: Node, builder: Builder) -> Results | None:
            try:
                return expand(node, builder, unwanted) if unwanted(node) else None
            except Declined:
                return None

        FoldConstants(LARGEST_FOLDED_BYTES).apply(program)
        simplify_windows(program)
        if rewrite_nodes(program, standard_ops(), decompose):
            program.tidy()
            FoldConstants(LARGEST_FOLDED_BYTES).apply(program)
        program.tidy()


@cache
def _ops_for(version: BarracudaVersion) -> frozenset[str]:
    later = (ops for since, ops in ACTIVATIONS.items() if since > version)
    return frozenset(LOWERINGS).difference(" ".join(later).split())


def _is_lowered(node: Node, version: BarracudaVersion) -> bool:
    known = not node.domain and node.op in _ops_for(version)
    held = all(_has_held_type(tensor) for tensor in (*node.inputs, *node.outputs))
    return known and held and not _needs_decomposing(node, version)


def _needs_decomposing(node: Node, version: BarracudaVersion) -> bool:
    has_computed_settings = any(t.name and t.value is None for t in node.inputs[1:])
    match node.op:
        case "BatchNormalization" | "InstanceNormalization":
            return node.inputs[0].rank != 4 or has_computed_settings
        case "LRN":
            return node.inputs[0].rank != 4 or version == "1.0"
        case "Clip":
            return has_computed_settings
        case "Dropout":
            return is_random(node) or len(node.outputs) > 1
    return lookups.is_too_large(node)


def _has_held_type(tensor: Tensor) -> bool:
    if tensor.other_type:
        return False
    return tensor.dtype is None or is_integer(tensor) or tensor.dtype.name in HELD_TYPES


def _refuse_large_tensors(scene: Scene) -> None:
    for tensor in scene.original.graph.all_tensors():
        try:
            if isinstance(tensor, Variable):
                require_room(tensor.static_shape or ())
        except Unfit as reason:
            help = "export the model with smaller inputs, or give smaller sizes with --shape"
            raise SurgeryError(f'"{tensor.name}" {reason}', help) from None


def _empty(program: Program) -> None:
    for node in program.graph.nodes:
        node.disconnect()
    program.graph.nodes = []
    program.opsets[""] = layers.OPSET
    program.inference = Inference(program.opsets, {})


def _admit(tensor: Variable, sized: Tensor, scene: Scene) -> None:
    free = [axis for axis, dim in enumerate(tensor.shape or ()) if isinstance(dim, str)]
    if free not in ([], [0]):
        message = f"{Port.of(tensor)} has a free size that is not a batch on axis 0"
        raise SurgeryError(message, "give it a fixed size with fix_shapes")
    scene.canvas.b.prefix = tensor.name
    scene.admit_input(sized, scene.canvas.b.cast(tensor, np.float32))


def _lower_nodes(scene: Scene, version: BarracudaVersion) -> dict[str, Tensor]:
    """By the name of each result, the new tensor that holds its values."""
    graph, holders = scene.original.graph, {}
    readers = Counter([*graph.outputs, *(tensor for node in graph.nodes for tensor in node.inputs)])
    for node in graph.nodes:
        if all(output.value is not None or output.size == 0 for output in node.outputs):
            continue
        scene.canvas.b.prefix = node.name
        try:
            if not _is_lowered(node, version):
                raise Unfit("has no form that Barracuda is known to get right")
            _lower(node, scene)
        except Unfit as reason:
            raise SurgeryError(f"{node} {reason}", FIX_SIZES) from None
        for tensor in node.outputs:
            if isinstance(value := scene.values.get(tensor), View):
                holders[tensor.name] = value.sheet.tensor
        readers.subtract(node.inputs)
        for tensor in node.inputs:
            if not readers[tensor]:  # a view is as large as the tensor that it describes
                scene.values.pop(tensor, None)
    return holders


def _lower(node: Node, scene: Scene) -> None:
    used = [t for t in node.outputs if t.consumers or t in scene.original.graph.outputs]
    batched = {tensor: bool(scene.batch.axes(tensor)) for tensor in used}
    live = [tensor for tensor in node.inputs if isinstance(scene.values.get(tensor), View)]
    if node.op != "Expand":  # which broadcasts one batch to the other
        scene.batch.require_related(live, [tensor for tensor in node.inputs if tensor not in live])
    scene.integers.follow(node)
    results = LOWERINGS[node.op](node, scene)
    if isinstance(results, View) and may_wrap(node, scene.original):
        assert node.outputs[0].dtype is not None
        wrap = partial(elementwise.wrap, scene.canvas.b, node.outputs[0].dtype)
        results = elementwise.combine([results], wrap, scene)
    results = results if isinstance(results, list) else [results]
    scene.values.update(zip(node.outputs, results, strict=False))
    for tensor in used:
        if tensor not in scene.values:
            raise Unfit(f'has a further output, "{tensor.name}"')
        value = scene.values[tensor]
        if isinstance(value, View) and value.sheet.batched != batched[tensor]:
            raise Unfit("drops or adds a free batch")


def _restore_names(program: Program, scene: Scene) -> None:
    """Under its old name a tensor can be cut at, and verification can settle a tie behind it."""
    graph = program.graph
    taken = {tensor.name for tensor in graph.all_tensors()}
    for new, old in scene.namesakes.items():
        is_inner = new.producer and new not in graph.outputs
        if is_inner and old.dtype == new.dtype and old.name not in taken:
            new.name = old.name
            taken.add(old.name)


def _present(output: Tensor, sized: Tensor, scene: Scene) -> Tensor:
    if sized in scene.original.graph.inputs or (
        not sized.producer and _is_stored_well(sized, scene)
    ):
        return output
    b = scene.canvas.b
    b.prefix = output.name
    try:
        if sized.size == 0:
            raise Unfit("is empty, and Barracuda has no empty tensors")
        value, axes = scene.value(sized), scene.batch.axes(sized)
        if not isinstance(value, View) and not axes and _is_stored_well(sized, scene):
            constant = Constant(output.name, np.array(value))
            constant.declared = output.declared
            return constant
        result = _in_its_shape(scene.computed(scene.view(sized)), axes, scene)
    except Unfit as reason:
        raise SurgeryError(f'the output "{output.name}" {reason}', FIX_SIZES) from None
    if sized.producer and is_integer(sized):
        scene.integers.require_exact(sized.producer, sized)
    # Barracuda skips a Cast. These make it plain that there is nothing for one to do.
    if output.dtype == np.bool_:
        result = b.op("Greater", result, 0.5)
    elif output.dtype is not None:
        if is_integer(output) and output.dtype.itemsize <= 2:
            result = clip(b, result, np.iinfo(output.dtype).min, np.iinfo(output.dtype).max)
        result = b.cast(result if is_float(output.dtype) else b.op("Floor", result), output.dtype)
    return result


def _is_stored_well(constant: Tensor, scene: Scene) -> bool:
    """1.0 stores a constant of rank 2 or 3 with its axes in another order."""
    is_line = constant.size == max(scene.shape(constant), default=1)
    return is_line or constant.rank == MOST_AXES or scene.canvas.version != "1.0"


def _as_output(output: Tensor, result: Tensor, scene: Scene, *, shared: bool) -> Tensor:
    if result is output or (isinstance(result, Constant) and result.name == output.name):
        return result
    if not isinstance(output, Variable):
        output = Variable(output.name, output.dtype, output.shape)
    if output.producer:  # it is listed twice
        return output
    # From 1.3 on, an output that a further node reads may be merged with that node.
    if shared or result.consumers or not result.producer:
        scene.canvas.b.graph.nodes.append(Node("Identity", "", {}, [result], [output]))
    else:
        take_over(output, result)
    return output


def _in_its_shape(view: View, batch_axes: list[int], scene: Scene) -> Tensor:
    if batch_axes in ([], [0]):
        return scene.present(view)
    if scene.canvas.version == "1.0" or len(batch_axes) > 1:
        raise Unfit("has a free batch that is not on axis 0")
    rows = scene.present(view.reshaped(SAMPLES, -1))
    target = [-1 if axis in batch_axes else size for axis, size in enumerate(view.places.shape)]
    return scene.canvas.b.op("Reshape", rows, target)
