"""The rewrites that most models need, done without starting onnxsim."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from surgery.core.graph import Constant, Node, Tensor, Variable, redirect
from surgery.core.graph.conventions import is_policy_constant
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.graph.randomness import is_random
from surgery.core.graph.traversal import remove_dead_nodes
from surgery.core.graph.weights import LARGE_BYTES, FileRange, StoredValues
from surgery.core.program import Program
from surgery.rewrite import Builder, rewrite_nodes
from surgery.transforms.recurrent.analysis.repeated import repeated_value

INITIAL_STATES = (5, 6)  # among the inputs of a recurrent layer
SAMPLE_BYTES = 256


def fuse_unsqueezes(program: Program) -> None:
    """Two Unsqueezes in a row, as `mask[:, None, None]` exports, become one."""

    def fuse(second: Node, builder: Builder) -> Tensor | None:
        first, rank = second.inputs[0].producer, second.outputs[0].rank
        if first is None or first.op != "Unsqueeze" or first.domain or rank is None:
            return None
        inner, outer = first.operand(1, "axes"), second.operand(1, "axes")
        if not isinstance(inner, list) or not isinstance(outer, list):
            return None
        added = {axis % rank for axis in outer}
        carried = [axis for axis in range(rank) if axis not in added]
        return builder.unsqueeze(first.inputs[0], sorted(added | {carried[a] for a in inner}))

    rewrite_nodes(program, ["Unsqueeze"], fuse)


def drop_zero_states(program: Program) -> None:
    """Zeros are the default, but Barracuda gives a one-way LSTM with no state its last call's."""
    for node in program.nodes(*RECURRENT_LAYERS):
        if node.domain or (node.op == "LSTM" and node.attrs.get("direction") != "bidirectional"):
            continue
        for index in INITIAL_STATES:
            state = node.input(index)
            if state and (value := repeated_value(state)) is not None and not value.any():
                node.inputs[index] = Variable("")
        while not node.inputs[-1].name:
            node.inputs.pop()


def merge_constants(program: Program) -> None:
    """Equal constants of a graph become one. Only those whose samples agree are read whole."""
    graphs = list(program.graph.graphs())
    owners = {constant: graph for graph in graphs for constant in graph.constants}
    outputs = {tensor for graph in graphs for tensor in graph.outputs}
    alike: dict[Hashable, list[Constant]] = defaultdict(list)
    for tensor in program.graph.all_tensors():
        if isinstance(tensor, Constant) and tensor not in outputs and _may_merge(tensor):
            owner = owners.get(tensor, program.graph)
            alike[owner, tensor.dtype, tensor.shape, _sample(tensor)].append(tensor)
    for group in (group for group in alike.values() if len(group) > 1):
        first: dict[bytes, Constant] = {}
        for constant in group:
            digest = hashlib.sha256(constant.value.ravel().view(np.uint8).data).digest()
            if first.setdefault(digest, constant) is not constant:
                redirect(constant, first[digest])


def _may_merge(constant: Constant) -> bool:
    """A Concat must not name one twice, and only small ones are separated again."""
    if constant.nbytes >= LARGE_BYTES and any(node.op == "Concat" for node in constant.consumers):
        return False
    return constant.dtype != object and not is_policy_constant(constant.name)


def _sample(constant: Constant) -> bytes:
    """From the middle, since tables often start with zeros."""
    blob = constant.contents.blob if isinstance(constant.contents, StoredValues) else None
    start = constant.nbytes // 2
    if isinstance(blob, FileRange):
        length = min(SAMPLE_BYTES, blob.nbytes - start)
        return FileRange(blob.path, blob.offset + start, length).read()
    return constant.value.ravel().view(np.uint8)[start : start + SAMPLE_BYTES].tobytes()


def merge_duplicates(program: Program) -> None:
    """Nodes that compute the same thing from the same tensors become one."""
    for scope in program.graph.graphs():
        outputs = set(scope.outputs)
        first: dict[Hashable, Node] = {}
        for node in scope.nodes:
            if node.domain or node.bodies or is_random(node):
                continue
            inputs = tuple(tensor if tensor.name else None for tensor in node.inputs)
            named_outputs = tuple(bool(tensor.name) for tensor in node.outputs)
            key = node.op, node.attribute_key(), inputs, named_outputs
            twin = first.setdefault(key, node)
            if twin is not node and outputs.isdisjoint(node.outputs):
                for old, new in zip(node.outputs, twin.outputs, strict=True):
                    redirect(old, new)
    remove_dead_nodes(program.graph, keep=program.graph.constants)
