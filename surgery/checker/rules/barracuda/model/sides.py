"""Which tensors are taken to be NHWC already, and which nodes are dropped as changes of layout."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from surgery.core.graph import Graph, Node, Tensor
from surgery.core.graph.ops import CONVOLUTIONS
from surgery.transforms.barracuda.layout.importers import (
    LAYOUT_PERMS,
    NCHW_OPS,
    OTHER,
    looks_like_transpose,
)

MOST_VISITS = 64  # per link, after which the sides are taken as settled


@dataclass
class Sides:
    """Empty where the importer finds no NHWC section."""

    nhwc: set[Tensor] = field(default_factory=set)
    dropped: set[Node] = field(default_factory=set)
    unreached: set[Tensor] = field(default_factory=set)


def sides_by_spreading(graph: Graph, fixed: Collection[Tensor], *, flatten_turns: bool) -> Sides:
    """From 2.0 on, "NCHW" spreads from each Conv, both ways, and flips at each seeming turn."""
    nodes = _live_nodes(graph, fixed)
    seeds = (node.outputs[0] for node in nodes if node.op in NCHW_OPS)
    queue: deque[tuple[Tensor, str, str]] = deque((seed, "conv", "seed") for seed in seeds)
    sides: dict[Tensor, str] = {}
    for _ in range(MOST_VISITS * sum(len(node.inputs) for node in nodes)):
        if not queue:
            break
        tensor, side, flow = queue.popleft()
        known = sides.get(tensor)
        if known in (side, "conv") or (known == "NHWC" and side != "conv"):
            continue
        node = tensor.producer
        turn = _turn(node) if node else None
        if node and flatten_turns and _flattens_map(node):
            turn = "NHWC"
        # A turn flips the side that reaches it from the end where that layout belongs.
        arriving = "NHWC" if side == "NHWC" else "NCHW"
        if turn and flow == ("up" if arriving == turn else "down"):
            side = f"to {turn}"
            if side == known:
                continue
        sides[tensor] = side
        after = side.removeprefix("to ")
        before = side if after == side else OTHER[after]
        queue += [(t, before, "up") for t in (node.inputs if node else ()) if _is_live(t, fixed)]
        results = (t for reader in tensor.consumers for t in reader.outputs)
        queue += [(t, after, "down") for t in results if _is_live(t, fixed)]
    if "NHWC" not in sides.values():
        return Sides()
    return _collect(sides, {*graph.inputs, *(node.outputs[0] for node in nodes)} - set(sides))


def sides_by_pattern(graph: Graph, fixed: Collection[Tensor]) -> Sides:
    """1.3 looks down the list of nodes for a turn, a Conv and a turn back, or a Conv and a turn."""
    nodes = _live_nodes(graph, fixed)
    turned = conv_after_turn = conv_first = nhwc_inputs = nhwc_outputs = False
    for node in nodes:
        turn, conv = _turn(node), node.op in CONVOLUTIONS
        turned |= turn == "NCHW"
        nhwc_inputs |= conv_after_turn and (turn == "NHWC" or _flattens_map(node))
        conv_after_turn |= turned and conv
        nhwc_outputs |= conv_first and turn == "NHWC" and node.op != "Squeeze"
        conv_first |= conv and not turned
    if not nhwc_inputs and not nhwc_outputs:
        return Sides()
    sides: dict[Tensor, str] = dict.fromkeys(graph.inputs, "NCHW" if nhwc_outputs else "NHWC")
    for node in nodes:
        side = next((sides[t].removeprefix("to ") for t in node.inputs if t in sides), None)
        turn = _turn(node)
        if turn and (node.op == "Transpose" or (node.op == "Reshape" and side == OTHER[turn])):
            side = f"to {turn}"
        if side:
            sides.update(dict.fromkeys(node.outputs, side))
    return _collect(sides, set())


def _collect(sides: dict[Tensor, str], unreached: set[Tensor]) -> Sides:
    turns = (tensor.producer for tensor, side in sides.items() if side.startswith("to "))
    nhwc = {tensor for tensor, side in sides.items() if side == "NHWC"}
    return Sides(nhwc, {node for node in turns if node}, unreached)


def _turn(node: Node) -> str | None:
    """The layout that the node looks like a change to."""
    if node.op == "Transpose":
        return LAYOUT_PERMS.get(tuple(node.attrs.get("perm", ())))
    if node.op == "Reshape" and node.inputs[0].shape is not None:
        return looks_like_transpose(node.inputs[0].shape, node.operand(1, "shape") or [])
    to_vector = node.op == "Squeeze" and node.inputs[0].rank == 4 and node.outputs[0].rank in (1, 2)
    return "NHWC" if to_vector else None


def _flattens_map(node: Node) -> bool:
    return node.op == "Flatten" and node.inputs[0].rank == 4


def _is_live(tensor: Tensor, fixed: Collection[Tensor]) -> bool:
    return bool(tensor.name) and tensor not in fixed


def _live_nodes(graph: Graph, fixed: Collection[Tensor]) -> list[Node]:
    return [node for node in graph.nodes if node.outputs and node.outputs[0] not in fixed]
