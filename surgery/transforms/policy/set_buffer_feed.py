"""A policy with buffer sensors moves between package 2 and package 3."""

from surgery.core.contract.changes import Change, Converted
from surgery.core.contract.steps import transform
from surgery.core.graph import Tensor, Variable, redirect
from surgery.core.program import Program
from surgery.rewrite import Builder, adapt_input
from surgery.rewrite.known import sizes_of
from surgery.transforms.policy.shared.buffers import (
    Feed,
    expected_feeds,
    record_feed,
    to_flat,
    to_rows,
)
from surgery.transforms.policy.shared.contract import Policy

SWAP = [0, 2, 1]


@transform("set_buffer_feed")
class SetBufferFeed:
    """Make a policy read its buffer sensors in the order in which an ML-Agents package writes them.

    The order that it expects now is read off the graph. The new one is also recorded in the
    model's metadata. A policy that expects this order already is left as it is.

    Options:
        feed: `rows` for package 3 and later, and `flat` for package 2.
    """

    feed: Feed

    def apply(self, program: Program) -> Change | None:
        for tensor in Policy.of(program).observations.values():
            if tensor.rank == 3:
                sizes_of(tensor, 1)
        buffers = [t for t, feed in expected_feeds(program).items() if feed != self.feed]
        if not buffers:
            program.notes.append(f'no buffer sensor expects another feed than "{self.feed}"')
            return None
        conversions = (to_flat, to_rows) if self.feed == "flat" else (to_rows, to_flat)
        change = Converted({tensor.name: conversions for tensor in buffers})
        for tensor in buffers:
            if self.feed == "flat":
                adapt_input(program, tensor, tensor.dtype, tensor.shape, _build_rows)
            elif unpacked := _unpacked_rows(tensor):
                for rows in unpacked:
                    redirect(rows, tensor)
            else:
                adapt_input(program, tensor, tensor.dtype, tensor.shape, _build_flat)
        record_feed(program, self.feed)
        return change


def _build_rows(builder: Builder, flat: Tensor) -> Tensor:
    return builder.op("Reshape", builder.transpose(flat, SWAP), [-1, *sizes_of(flat, 1)])


def _build_flat(builder: Builder, rows: Tensor) -> Tensor:
    count, width = sizes_of(rows, 1)
    return builder.transpose(builder.reshape(rows, [-1, width, count]), SWAP)


def _unpacked_rows(flat: Variable) -> list[Variable]:
    """What `_build_rows` and the trainers make of the buffer, if nothing else reads it."""
    found = []
    for swap in flat.consumers:
        if swap.op != "Transpose" or swap.attrs.get("perm") != SWAP:
            return []
        for node in swap.outputs[0].consumers:
            rows = node.outputs[0]
            if node.op != "Reshape" or (rows.shape or ())[1:] != (flat.shape or ())[1:]:
                return []
            found.append(rows)
    return found
