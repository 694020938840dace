"""One importer's reading of one model, which all the rules share."""

from collections import defaultdict
from functools import cached_property

from surgery.checker import Target
from surgery.checker.rule import once_per_check
from surgery.checker.rules.barracuda.model import sides, tracking
from surgery.checker.rules.barracuda.model.tracking import Tracked
from surgery.core.graph import Constant, Node, Tensor, downstream
from surgery.core.graph.ops import CONVOLUTIONS, POOLS, PRODUCTS
from surgery.core.graph.randomness import is_random
from surgery.core.program import Program
from surgery.transforms.barracuda.layout.importers import nhwc_by_convention, sized_copy

NOMINAL_BATCHES = (3, 5, 7, 11, 13, 17, 19, 23)
NOMINAL_SIZE = 64  # of any other free dimension
# The importers evaluate these on constants as they parse. 1.3 and later fold the rest afterwards.
PARSED_ON_CONSTANTS = frozenset({"Gather", "Reshape", "Squeeze", "Transpose", "Unsqueeze"})
REDUCERS = {"ArgMax", "ArgMin", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"}


class Reading:
    """`graph` has the model's names, and nominal sizes in place of free ones.

    The importer has values for the `fixed` tensors in the end, and for the `parsed` ones at once.
    """

    def __init__(self, program: Program, target: Target) -> None:
        self.program, self.target = program, target
        self.version = target.barracuda_version
        self.legacy, self.newest = self.version == "1.0", self.version == "3.0"
        self.producer = program.header.producer_name
        self.from_tensorflow = "tf2onnx" in self.producer or "keras2onnx" in self.producer
        self.sized, self.batch = _with_sizes(program)
        self.graph = self.sized.graph
        self.declared = {tensor.name: tensor for tensor in program.graph.all_tensors()}
        self.fixed: set[Tensor] = {t for t in self.graph.all_tensors() if isinstance(t, Constant)}
        self.parsed = set(self.fixed)
        self.tracked: dict[Tensor, Tracked] = defaultdict(lambda: tracking.UNTRACKED)
        self.tracked |= {constant: Tracked(constant.rank or 0) for constant in self.fixed}
        self.tracked |= {t: tracking.of_input(self.declared[t.name]) for t in self.graph.inputs}
        for node in self.graph.nodes:
            self._parse(node)

    def nodes(self, *ops: str, folded: bool = False) -> list[Node]:
        """The nodes of these ops that become layers, and with `folded` those on constants too."""
        nodes = (node for node in self.graph.nodes if node.op in ops or not ops)
        known = (n for n in nodes if n.outputs and not n.domain and self.target.accepts(n.op))
        return [node for node in known if folded or node.outputs[0] not in self.fixed]

    def own(self, node: Node) -> Node:
        """The model's node for one of `graph`."""
        own = self.declared[next(t.name for t in node.outputs if t.name)].producer
        assert own
        return own

    def folded_nodes(self) -> list[Node]:
        """The nodes that the importer computes itself, as they read constants and shapes alone."""
        return [node for node in self.graph.nodes if node.outputs and node.outputs[0] in self.fixed]

    @cached_property
    def sides(self) -> sides.Sides:
        if self.legacy:
            return sides.Sides()
        if self.version == "1.3":
            return sides.sides_by_pattern(self.graph, self.fixed)
        return sides.sides_by_spreading(self.graph, self.fixed, flatten_turns=not self.newest)

    @cached_property
    def nhwc_for_caller(self) -> set[Tensor]:
        return nhwc_by_convention(self.graph, self.fixed)

    @cached_property
    def misjudged(self) -> set[Tensor]:
        """The tensors whose shapes 1.3 and later infer wrongly, though the layers run."""
        found: set[Tensor] = set()
        narrowed: set[Tensor] = set()  # a Flatten is taken to be 1 wide, until a dense layer
        for node in () if self.legacy else self.graph.nodes:
            results = [tensor for tensor in node.outputs if tensor.name]
            if not found.isdisjoint(node.inputs) or _misjudges_sizes(node):
                found.update(results)
            is_dense = node.op in PRODUCTS and node.inputs[1] in self.fixed
            if node.op == "Flatten" or not (is_dense or narrowed.isdisjoint(node.inputs)):
                narrowed.update(results)
        return found | narrowed

    @cached_property
    def uncertain(self) -> set[Tensor]:
        """Those, and all behind a rank above 4, whose shapes have not been seen to be right."""
        nodes = [] if self.legacy else self.graph.nodes
        high = [n for n in nodes if any((t.rank or 0) > 4 for t in (*n.inputs, *n.outputs))]
        behind = downstream(self.graph, high).union(high)
        return self.misjudged.union(*(node.outputs for node in behind))

    def _parse(self, node: Node) -> None:
        inputs = [tensor for tensor in node.inputs if tensor.name]
        if not node.outputs:
            return
        folds = node.op == "Shape" or (self.fixed.issuperset(inputs) and not is_random(node))
        if folds and not node.bodies:
            self.fixed.update(node.outputs)
            if self.legacy or (node.op in PARSED_ON_CONSTANTS and self.parsed.issuperset(inputs)):
                self.parsed.update(node.outputs)
                rank = len(tracking.shape_as_parsed(node.outputs[0]))
                self.tracked[node.outputs[0]] = Tracked(rank)
                return
        result = tracking.of_result(node, [self.tracked[t] for t in inputs], self.version)
        self.tracked.update(dict.fromkeys(node.outputs, result))


reading_of = once_per_check(Reading)


def _with_sizes(program: Program) -> tuple[Program, int]:
    """A copy with nominal sizes, and its batch, which no fixed size can be mistaken for."""
    if all(tensor.static_shape is not None for tensor in program.graph.inputs):
        return program, 1
    sizes = {size for tensor in program.graph.all_tensors() for size in tensor.shape or ()}
    batch = next((each for each in NOMINAL_BATCHES if each not in sizes), NOMINAL_BATCHES[0])
    sized = sized_copy(program, batch, NOMINAL_SIZE)
    # A batch may be free in name only.
    return (
        (sized_copy(program, 1, NOMINAL_SIZE), 1) if sized.inference.conflicts else (sized, batch)
    )


def _misjudges_sizes(node: Node) -> bool:
    if node.op in (*CONVOLUTIONS, *POOLS) and node.inputs[0].rank == 3:  # it slides across the axis
        is_plain = node.op == "Conv" and node.attrs.get("strides", [1]) == [1]
        return not is_plain or shape_of(node.inputs[0])[2:] != shape_of(node.outputs[0])[2:]
    match node.op:
        case "Squeeze" | "Unsqueeze":
            return min(node.operand(1, "axes") or [0]) < 0
        case "Gather":
            return node.inputs[1].rank == 0 and node.attrs.get("axis", 0) < 0
        case "Where":  # which is given its mask's shape
            return node.inputs[0].shape != node.outputs[0].shape
    return node.op == "RoiAlign"  # which is given as many boxes as there are maps


def source_of(tensor: Tensor) -> Tensor:
    """What a layer reads once the importer has removed the nodes that do nothing for it."""
    while tensor.producer and tensor.producer.op in ("Cast", "Dropout", "Identity"):
        tensor = tensor.producer.inputs[0]
    return tensor


def shape_of(tensor: Tensor) -> tuple[int, ...]:
    return tensor.static_shape or ()


def reduced_axes(node: Node) -> list[int]:
    if node.op.startswith("Arg"):
        return [node.attrs.get("axis", 0)]
    return node.operand(1, "axes") or list(range(node.inputs[0].rank or 0))
