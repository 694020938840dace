"""State that is a list of past entries: a shift register, or a cache that grows."""

from collections.abc import Iterator, Sequence

from surgery.core.graph import Node, Tensor, is_named
from surgery.core.graph.conventions import PAST_NAME

SAME_ENTRIES = frozenset({"Cast", "Identity"})


def updates_of(buffer: Tensor, outputs: Sequence[Tensor]) -> Iterator[Tensor]:
    """The outputs that are the buffer with new entries behind it, less perhaps its oldest."""
    for concat, axis, has_dropped in _appendings(buffer):
        # Two inputs that are merely joined make no cache, unless the model goes on to read them.
        is_read = any(node.op not in SAME_ENTRIES for node in concat.outputs[0].consumers)
        grows = is_read and not isinstance((buffer.shape or ())[axis], int)
        for output in outputs:
            result, is_cut = _before_dropping(output, axis)
            if result.producer is concat and (has_dropped or is_cut or grows):
                yield output


def growing_axis(buffer: Tensor, output: Tensor) -> int | None:
    """The free axis that is appended to. Inside a fused op, only its name can show that."""
    shape, later = buffer.shape or (), output.shape or ()
    appended = [axis for _, axis, has_dropped in _appendings(buffer) if not has_dropped]
    named = [
        axis
        for axis, dim in enumerate(shape)
        if is_named(dim) and PAST_NAME.search(str(dim)) and later[axis : axis + 1] != (dim,)
    ]
    return next((axis for axis in (*appended, *named) if not isinstance(shape[axis], int)), None)


def trimming_of(output: Tensor) -> Node | None:
    """A Slice on the way to a buffer's next value, whether or not its bounds are known."""
    node = output.producer
    while node and node.op in SAME_ENTRIES | {"Concat"}:
        node = node.inputs[0].producer
    return node if node and node.op == "Slice" else None


def _appendings(buffer: Tensor) -> Iterator[tuple[Node, int, bool]]:
    """Each Concat that begins with the buffer, its axis, and whether the oldest has gone."""
    waiting: list[tuple[Tensor, Node | None]] = [(buffer, None)] if buffer.rank else []
    while waiting:
        tensor, cut = waiting.pop()
        for node in (node for node in tensor.consumers if node.inputs[0] is tensor):
            if node.op in SAME_ENTRIES:
                waiting.append((node.outputs[0], cut))
            elif node.op == "Slice" and not cut:
                waiting.append((node.outputs[0], node))
            elif node.op == "Concat" and any(t.value is None for t in node.inputs[1:]):
                axis = node.attrs.get("axis", 1) % (buffer.rank or 1)
                if not cut or _drops_oldest(cut, axis):
                    yield node, axis, cut is not None


def _before_dropping(tensor: Tensor, axis: int) -> tuple[Tensor, bool]:
    is_cut = False
    while (node := tensor.producer) and (node.op in SAME_ENTRIES or _drops_oldest(node, axis)):
        tensor, is_cut = node.inputs[0], is_cut or node.op == "Slice"
    return tensor, is_cut


def _drops_oldest(node: Node, axis: int) -> bool:
    if node.op != "Slice" or not (rank := node.inputs[0].rank):
        return False
    starts = node.operand(1, "starts") or []
    axes = node.operand(3, "axes") or range(len(starts))
    return [at % rank for at, start in zip(axes, starts, strict=False) if start] == [axis]
