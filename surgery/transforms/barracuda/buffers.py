"""Two faults of the CPU workers' memory pool. Fast and slow kernels wrap their arrays differently.

A Reshape, and an output that is a Cast or an Identity, share their input's array. When a fast
kernel first meets a slow kernel's array, it wraps it anew for that one tensor. The pool then takes
the array for free as soon as either tensor dies, and hands it to another layer.

Before 2.0, the array of a Concat that no fast kernel has read fails an assertion once the pool
hands it to a smaller tensor.
"""

import math
from collections.abc import Iterator

import numpy as np

from surgery.core.contract.steps import transform
from surgery.core.graph import Graph, Node, Tensor, is_float
from surgery.core.graph.ops import ARITHMETIC, COMPARISONS, LOGIC, POOLS, PRODUCTS
from surgery.core.program import Program
from surgery.rewrite import Builder, rewrite_nodes
from surgery.rewrite.blocks import variant
from surgery.transforms.barracuda.layout.importers import ACTIVATIONS, BarracudaVersion

# In every version, these have a kernel for `CSharpBurst`.
FAST_OPS = ARITHMETIC | POOLS | PRODUCTS | {"BatchNormalization", "Clip", "Conv", "Max", "Min"}
FAST_OPS |= {"GlobalAveragePool", "GlobalMaxPool", "Pow", "Sum"}
FAST_OPS |= {*ACTIVATIONS["1.0"].split(), *ACTIVATIONS["1.3"].split()}
# These make arrays of the slow kinds. Other slow kernels get one only by way of the pool.
SLOW_ARRAY_OPS = COMPARISONS | LOGIC | {"Concat", "Pad", "Sign", "Where"}
SKIPPED_OPS = frozenset({"Cast", "Dropout", "Identity"})
SKIPPED_ON_LEGACY = SKIPPED_OPS | {"Flatten", "Squeeze", "Transpose", "Unsqueeze"}
FREE_SIZE = 1000  # for comparing the sizes of tensors


@transform("separate_buffers")
class SeparateBuffers:
    """Copy, by Max(x, x), each tensor whose memory Barracuda's CPU workers may reuse wrongly.

    Options:
        version: The importer to build for: "1.0", "1.3", "2.0" or "3.0".
    """

    version: BarracudaVersion = "3.0"

    def apply(self, program: Program) -> None:
        concats = set(loose_concats(program.graph, self.version))

        def copy_result(node: Node, b: Builder) -> Tensor | None:
            return _copied(variant(b, node, *node.inputs)[0], b) if node in concats else None

        rewrite_nodes(program, ("Concat",), copy_result)
        graph = program.graph
        sharing = set(sharing_nodes(graph, self.version))
        nodes, graph.nodes = graph.nodes, []
        for node in nodes:
            if node in sharing:
                node.inputs[0] = _copied(node.inputs[0], Builder(program, node.name))
            graph.nodes.append(node)


def sharing_nodes(graph: Graph, version: BarracudaVersion) -> list[Node]:
    """The nodes whose result may share an array of a slow kind, while that is still read."""
    skipped = _skipped_ops(version)
    makers: dict[Tensor, str] = {}  # the op whose array each tensor has; an input has its caller's
    sharing = []
    for node in _layers(graph):
        x, result = node.inputs[0], node.outputs[0]
        is_skipped = node.op in skipped and result not in graph.outputs
        shares = not is_skipped and (node.op in skipped or _is_bare_reshape(node, version))
        if not is_skipped and not (shares and x in makers):
            makers |= dict.fromkeys(node.outputs, node.op)
        elif x in makers:
            makers[result] = makers[x]
            is_read_again = bool(result.consumers) or _is_read_elsewhere(x, skipped)
            if shares and is_read_again and makers[x] not in FAST_OPS and x.dtype != np.bool_:
                sharing.append(node)
                makers[result] = "Max"
    copies_input = version != "3.0" and "Reshape" in makers.values()
    return sharing if copies_input or not SLOW_ARRAY_OPS.isdisjoint(makers.values()) else []


def loose_concats(graph: Graph, version: BarracudaVersion) -> list[Node]:
    """The Concats whose array may pass, as it is, to a smaller result of a slow kernel."""
    if version >= "2.0":
        return []
    skipped, layers = _skipped_ops(version), list(_layers(graph))
    harmless = FAST_OPS | SLOW_ARRAY_OPS | skipped | ({"Reshape"} if version == "1.0" else set())
    sizes = (_size(node.outputs[0]) for node in layers if node.op not in harmless)
    smallest = min(sizes, default=math.inf)
    concats = (node for node in layers if node.op == "Concat" and node.outputs[0].dtype != np.bool_)
    return [
        node
        for node in concats
        if _size(node.outputs[0]) > smallest and not _is_read_fast(node.outputs[0], skipped)
    ]


def _layers(graph: Graph) -> Iterator[Node]:
    """The nodes that depend on the inputs' values."""
    computed = set[Tensor](graph.inputs)
    for node in graph.nodes:
        if node.op != "Shape" and not computed.isdisjoint(node.inputs):
            computed.update(node.outputs)
            yield node


def _skipped_ops(version: BarracudaVersion) -> frozenset[str]:
    return SKIPPED_ON_LEGACY if version == "1.0" else SKIPPED_OPS


def _is_bare_reshape(node: Node, version: BarracudaVersion) -> bool:
    """1.3 and 2.0 put Transposes, which copy, around all but a vector. 3.0's Reshape copies."""
    if node.op != "Reshape" or version == "3.0":
        return False
    return version == "1.0" or 1 in (node.inputs[0].rank, node.outputs[0].rank)


def _is_read_elsewhere(x: Tensor, skipped: frozenset[str]) -> bool:
    while len(x.consumers) == 1 and x.producer and x.producer.op in skipped:
        x = x.producer.inputs[0]
    return len(x.consumers) > 1


def _is_read_fast(x: Tensor, skipped: frozenset[str]) -> bool:
    return any(
        _is_read_fast(node.outputs[0], skipped) if node.op in skipped else node.op in FAST_OPS
        for node in x.consumers
    )


def _size(x: Tensor) -> int:
    return math.prod(dim if isinstance(dim, int) else FREE_SIZE for dim in x.shape or ())


def _copied(x: Tensor, b: Builder) -> Tensor:
    values = x if is_float(x.dtype) else b.cast(x, np.float32)
    copy = b.op("Max", values, values)
    return copy if x.dtype is None else b.cast(copy, x.dtype)
