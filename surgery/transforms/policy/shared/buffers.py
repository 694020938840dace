"""The two ways in which ML-Agents feeds a buffer sensor's entities to an input of [batch, N, F].

Package 3 gives each entity a row. Packages 1 and 2 write them flat into Barracuda's channels-last
tensor, so the input holds `entities.reshape(batch, F, N).transpose(0, 2, 1)`. Their trainers undo
that inside the policy. The shapes are alike, so Unity's inspector sees no difference.
"""

from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np

from surgery.core.graph import Array, Node, Tensor, Variable
from surgery.core.graph.ops import ELEMENTWISE, PRODUCTS, REDUCE_OPS
from surgery.core.program import Program
from surgery.rewrite.known import reduced_axes
from surgery.transforms.policy.shared.contract import Policy
from surgery.transforms.policy.shared.entries import for_one_agent, move, moved_inputs, numbered

Feed: TypeAlias = Literal["rows", "flat"]

FEED_KEY = "ml_agents.buffer_feed"  # in the model's metadata
FOREIGN = -1  # labels an entry that does not come from the buffer


def feed_of_package(package: int) -> Feed:
    return "rows" if package >= 3 else "flat"


def to_flat(rows: Array) -> Array:
    batch, count, width = rows.shape
    return rows.reshape(batch, width, count).transpose(0, 2, 1).copy()


def to_rows(flat: Array) -> Array:
    return flat.transpose(0, 2, 1).reshape(flat.shape)


def expected_feeds(program: Program) -> dict[Variable, Feed]:
    """For each buffer of fixed size. With one row or one column the feeds are the same."""
    buffers = [
        tensor
        for tensor in Policy.view(program).observations.values()
        if tensor.rank == 3 and all(isinstance(n, int) and n > 1 for n in (tensor.shape or ())[1:])
    ]
    stated = {entry.key: entry.value for entry in program.header.metadata_props}.get(FEED_KEY)
    if stated or not buffers:
        return dict.fromkeys(buffers, "flat" if stated == "flat" else "rows")
    sized = for_one_agent(program)
    return {tensor: _shown_feed(sized.find_input(tensor.name), sized) for tensor in buffers}


def record_feed(program: Program, feed: Feed) -> None:
    """A graph that flattens its entities at once cannot show which order it expects."""
    entries = program.header.metadata_props
    entry = next((entry for entry in entries if entry.key == FEED_KEY), None)
    (entry or entries.add(key=FEED_KEY)).value = feed


def _shown_feed(buffer: Tensor, program: Program) -> Feed:
    """The feed under which the first layers take one entity at a time, however that is spelt."""
    _, count, width = buffer.static_shape or ()
    entities_if_flat = to_flat(numbered(buffer) // width).ravel()
    for node, groups in _combined_entries(buffer, program):
        # In a square buffer, pooling over the entities looks like summing up each flat one.
        if groups.shape[1] == width and (count != width or node.op not in REDUCE_OPS):
            entities = entities_if_flat[groups]
            return "flat" if (entities == entities[:, :1]).all() else "rows"
    return "rows"


def _combined_entries(buffer: Tensor, program: Program) -> Iterator[tuple[Node, Array]]:
    """Each node that is first to combine the buffer's entries, with a row for each such group."""
    labels = {buffer: numbered(buffer)}
    for node in program.graph.nodes:
        reached = [labels[tensor] for tensor in node.inputs if tensor in labels]
        if not reached:
            continue
        if moved := moved_inputs(node):
            parts = [labels.get(t, np.full(t.static_shape or (), FOREIGN)) for t in moved]
            labels.update(zip(node.outputs, move(node, parts), strict=True))
        elif node.op in ELEMENTWISE and reached[0].shape == node.outputs[0].shape:
            labels[node.outputs[0]] = reached[0]
        elif node.inputs[0] in labels and (axis := _combined_axis(node)) is not None:
            groups = np.moveaxis(reached[0], axis, -1).reshape(-1, reached[0].shape[axis])
            own = groups != FOREIGN
            yield node, groups[:, own.all(axis=0)]


def _combined_axis(node: Node) -> int | None:
    if node.op in PRODUCTS and not node.attrs.get("transA"):
        return -1
    if node.op == "Conv":
        return 1
    if node.op in REDUCE_OPS and node.operand(1, "axes"):
        axes = reduced_axes(node)
        return axes[0] if len(axes) == 1 else None
    return None
