"""Plugins that onnxruntime lacks. Our own form of one runs in its place, which proves less."""

from collections.abc import Collection

from surgery.core.base.errors import NativeError, SurgeryError, listing
from surgery.core.program import Program
from surgery.rewrite import rewrite_nodes
from surgery.rewrite.efficient_nms import EFFICIENT_NMS, efficient_nms


def stand_in_for_plugins(program: Program) -> set[str]:
    nodes = {str(node) for node in program.nodes(*EFFICIENT_NMS)}
    if nodes:
        try:
            rewrite_nodes(program, EFFICIENT_NMS, efficient_nms)
        except SurgeryError as error:
            raise NativeError(error.message) from None
        program.tidy()
    return nodes


def what_was_compared(nodes: Collection[str]) -> str:
    return (
        f"onnxruntime cannot run {listing(sorted(nodes))}, so nothing here checks the ops that "
        "replace it; with those in its place, the original agrees with the result"
    )
