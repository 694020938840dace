"""Finds outputs that the original itself changes widely when its values move in their last bits.

Such a model can agree with its result here, where one runtime rounds alike in both, and still give
other answers in any other runtime. Trying that costs runs of the model, so it is done only for an
output behind a jump, or one in which the comparison has met noise.
"""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from surgery.core.contract.changes import Trace
from surgery.core.contract.emitters import Caution
from surgery.core.graph import Graph, Node, Tensor, downstream, is_float, upstream
from surgery.core.graph.ops import COMPARISONS, CONVOLUTIONS, FILTERS, PRODUCTS
from surgery.core.program import Program
from surgery.verification.agreement import Comparison, Jittered
from surgery.verification.arithmetic import UNROUNDED_OPS
from surgery.verification.comparison import MEANINGLESS_SHARE
from surgery.verification.decisions import DECIDING_OPS, Decisions
from surgery.verification.tolerance import quantises

JUMPS = COMPARISONS | {"Ceil", "Floor", "Round", "Sign"}
# A near tie among candidates is the nature of a choice, and no fault of the graph.
CHOICES = (DECIDING_OPS - JUMPS) | FILTERS
MAGNIFYING_OPS = ("Cos", "Div", "Log", "LpNormalization", "Mod", "Reciprocal", "Sin", "Tan")
WIDE = 0.02  # of the output's RMS, which is 20,000 times the jitter
CASES = 2  # a tie by chance does not come twice
RUNS = 2
HELP = (
    "expect other values on the device, and judge them there; to be rid of it, export that part "
    "in a stable form, such as a sine and a cosine in place of an angle"
)


class Conditioning:
    """Of the comparison's reference, on the first of these ordinary cases."""

    def __init__(
        self, comparison: Comparison, cases: Sequence[Trace], wanted: Sequence[str]
    ) -> None:
        self.drowned: set[str] = set()  # the outputs that no comparison can judge
        self._comparison, self._cases, self._wanted = comparison, cases[:CASES], wanted
        self._program = comparison.reference.program
        self._jumps = _jumps(self._program)
        self._own = {tensor.name for tensor in self._program.graph.outputs}
        self._shares: dict[tuple[str, ...], dict[str, float]] = {}

    def give_up_on_drowned(self, feeds: Trace) -> bool:
        """Add the ill-conditioned outputs that noise drowns on these feeds, if there are any."""
        names = [name for name in self._moved() if name not in self.drowned]
        found = _always_moved(self._comparison, [feeds], names, MEANINGLESS_SHARE)
        self.drowned.update(found)
        return bool(found)

    def cautions(self, noisy: Collection[str]) -> Iterator[Caution]:
        """`noisy` are the outputs that rounding is known to move."""
        if not (moved := self._moved(noisy)):
            return
        name = max(moved, key=moved.__getitem__)
        others = f" (like {len(moved) - 1} more)" if len(moved) > 1 else ""
        message = (
            f'the original\'s "{name}"{others} moves by {moved[name]:.0%} of its size when values '
            "change in their last bits, as they do in any other runtime"
        )
        yield Caution("ill-conditioned", "; ".join([message, *self._cause(name)]), HELP)

    def _moved(self, noisy: Collection[str] = ()) -> dict[str, float]:
        if any(map(quantises, self._program.nodes())):  # its author settled for flipped steps
            return {}
        suspects = _suspects(self._program, self._jumps, noisy)
        # Steps rename outputs and derive new ones, of which the original's graph says nothing.
        names = tuple(n for n in self._wanted if n in suspects or (suspects and n not in self._own))
        if names not in self._shares:
            self._shares[names] = _always_moved(self._comparison, self._cases, names, WIDE)
        return self._shares[names]

    def _cause(self, name: str) -> list[str]:
        """The first jump that flips, or else the first node that magnifies rounding that far."""
        outputs = self._program.graph.outputs
        before, _ = upstream(t for t in outputs if t.name == name or name not in self._own)
        magnifying = list(self._program.nodes(*MAGNIFYING_OPS))
        for nodes, least, what in ((self._jumps, 0, "flips"), (magnifying, WIDE, "magnifies that")):
            named = {node.outputs[0].name: node for node in nodes if node in before}
            askable = list(filter(self._comparison.reference.has_tensor, named))
            if moved := _always_moved(self._comparison, self._cases, askable, least):
                return [f"{named[next(iter(moved))]} {what}"]
        return []


def _jumps(program: Program) -> list[Node]:
    """The nodes that turn a rounded value into one of two far apart, in the graph's order."""
    decisions = Decisions(program.graph)
    operands = set(decisions.operands)
    return [
        node
        for node in program.nodes(*JUMPS)
        if node.outputs[0] in decisions.results
        and any(tensor in operands and _is_rounded(tensor) for tensor in node.inputs)
    ]


def _is_rounded(tensor: Tensor) -> bool:
    while tensor.producer and tensor.producer.op in UNROUNDED_OPS - {"Concat", "Where"}:
        if not tensor.producer.inputs:
            return False
        tensor = tensor.producer.inputs[0]
    return tensor.producer is not None and is_float(tensor.dtype)


def _suspects(program: Program, jumps: Sequence[Node], noisy: Collection[str]) -> set[str]:
    """A choice excuses an output, unless trained layers work on what a jump gives."""
    if not jumps and not noisy:
        return set()
    graph = program.graph

    def outputs_of(nodes: set[Node]) -> set[str]:
        return {tensor.name for tensor in graph.outputs if tensor.producer in nodes}

    jumped, chosen = _after(graph, jumps), _after(graph, program.nodes(*CHOICES))
    spread = _after(graph, (node for node in jumped if node.op in CONVOLUTIONS | PRODUCTS))
    return outputs_of(spread) | (outputs_of(jumped).union(noisy) - outputs_of(chosen))


def _after(graph: Graph, nodes: Iterable[Node]) -> set[Node]:
    """Those of the top graph that are, hold or follow one of these."""
    found = set(nodes)
    holders = (n for n in graph.nodes if any(found.intersection(b.walk()) for b in n.bodies))
    return downstream(graph, [*found.intersection(graph.nodes), *holders])


def _always_moved(
    comparison: Comparison, cases: Sequence[Trace], names: Sequence[str], least: float
) -> dict[str, float]:
    """Those that move by more than `least` of their RMS in every case, and by how much."""
    shares = dict.fromkeys(names if cases else (), np.inf)
    for feeds in cases:
        if not shares:
            break
        # The same names each time, as others would have the model loaded again.
        runs = itertools.islice(comparison.jittered(feeds, names), RUNS)
        found = {name: _share(name, run) for run in runs for name in shares}
        shares = {name: min(shares[name], share) for name, share in found.items() if share > least}
    return shares


def _share(name: str, run: Jittered) -> float:
    """A call at which the shape changes has met a tie of another kind, and does not count."""
    moved = size = 0.0
    for values, noise in zip(*run, strict=True):
        distance = noise.get(name)
        if isinstance(distance, np.ndarray) and values[name].dtype.kind != "O":
            finite = np.isfinite(values[name]) & np.isfinite(distance)
            moved += np.square(distance[finite], dtype=float).sum()
            size += np.square(values[name][finite], dtype=float).sum()
    return math.sqrt(moved / (size or 1))
