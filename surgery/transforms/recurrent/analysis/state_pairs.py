"""Finds the state that a model already takes and gives back."""

from collections import defaultdict

from surgery.core.graph import Tensor, is_float
from surgery.core.graph.conventions import KEPT_NAME, state_pairs_by_name
from surgery.core.graph.names import bare
from surgery.core.graph.ops import RESHAPES
from surgery.core.program import Program
from surgery.transforms.recurrent.analysis.buffers import updates_of
from surgery.transforms.recurrent.analysis.recurrences import Slot, find_recurrences

PACKING_OPS = RESHAPES | {"Cast", "Concat", "Gather", "Slice", "Split", "Transpose"}


def find_state_pairs(program: Program) -> dict[str, str]:
    """Each outer input that is evidently fed from an outer output, with that output.

    An input that is only unpacked into the initial state of layers goes with the output that
    their final state is packed into, and a buffer with the output that appends to it. Names decide
    the rest, such as a cell made of plain ops.
    """
    inputs, outputs = program.inputs, program.outputs
    slots: dict[Tensor, list[Slot]] = defaultdict(list)
    for recurrence in find_recurrences(program.graph, program.opset):
        for slot in recurrence.slots:
            for source in _unpacked_from(slot.initial) if slot.initial else ():
                slots[source].append(slot)
    pairs: dict[Tensor, Tensor] = {}
    for tensor in (tensor for tensor in inputs if tensor in slots):
        free = [t for t in outputs if t not in pairs.values() and can_feed(t, tensor)]
        own = slots[tensor]
        matches = [t for t in free if _unpacked_from(t) == {slot.final for slot in own}]
        matches += [t for t in free if t.shape == tensor.shape and _holds_final_values(t, own)]
        if matches:
            pairs[tensor] = matches[0]
    for tensor in (tensor for tensor in inputs if tensor not in pairs and inputs[1:]):
        updates = [t for t in updates_of(tensor, outputs) if t not in pairs.values()]
        if output := next((t for t in updates if can_feed(t, tensor)), None):
            pairs[tensor] = output
    takers = {tensor.name: tensor for tensor in inputs if tensor not in pairs}
    givers = {tensor.name: tensor for tensor in outputs if tensor not in pairs.values()}
    for taker, giver in state_pairs_by_name(takers, givers).items():
        if can_feed(givers[giver], takers[taker]):
            pairs[takers[taker]] = givers[giver]
    return {tensor.name: pairs[tensor].name for tensor in inputs if tensor in pairs}


def unpaired_state(program: Program) -> list[Tensor]:
    """The outer inputs that look like state, and that no output evidently feeds."""
    if not program.inputs[1:] and not program.state:
        return []  # a policy's one observation is often called its state
    layers = find_recurrences(program.graph, program.opset)
    starts = [slot.initial for layer in layers for slot in layer.slots if slot.initial]
    unpacked = {source for start in starts for source in _unpacked_from(start)}
    suspects = [t for t in program.inputs if t in unpacked or KEPT_NAME.search(bare(t.name))]
    suspects = [tensor for tensor in suspects if is_float(tensor.dtype)]
    paired = find_state_pairs(program) if suspects else {}
    return [tensor for tensor in suspects if tensor.name not in paired]


def can_feed(output: Tensor, input: Tensor) -> bool:
    """Whether nothing that is known of their types rules it out."""
    if output.dtype is not None and input.dtype is not None and output.dtype != input.dtype:
        return False
    if output.shape is None or input.shape is None:
        return True
    dims = zip(output.shape, input.shape, strict=False)
    clash = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in dims)
    return output.rank == input.rank and not clash


def _holds_final_values(output: Tensor, slots: list[Slot]) -> bool:
    """A layer's h may also be taken from the end of its Y."""
    sources = _unpacked_from(output)
    missing = [slot for slot in slots if slot.final not in sources]
    return all(slot.name == "h" and slot.node.outputs[0] in sources for slot in missing)


def _unpacked_from(tensor: Tensor) -> set[Tensor]:
    sources, seen, stack = set(), {tensor}, [tensor]
    while stack:
        current = stack.pop()
        node = current.producer
        if node is None or node.op not in PACKING_OPS:
            sources.add(current)
            continue
        parts = set(node.inputs if node.op == "Concat" else node.inputs[:1])
        stack += parts - seen
        seen |= parts
    return sources
