"""What may cure a fault that a judge has found, in the order in which it is worth a call."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from surgery.checker import Fix, Target
from surgery.checker.forms import spelling_of, traits_of
from surgery.checker.remedies import fold, noise_as_input, resave, settle_shapes
from surgery.checker.removal import move_to_host, plain_outputs, reach_of, remove_node, unroll
from surgery.checker.rewrites import for_all, rewrites_of
from surgery.checker.rules.general.ports import port_fixes
from surgery.core.graph import Constant, Node
from surgery.core.graph.ops import FILTERS
from surgery.core.graph.protos import find_schema
from surgery.core.graph.randomness import holds_random
from surgery.core.program import Program
from surgery.judging.narrowing import Fault
from surgery.transforms.interface.set_precision import SetPrecision
from surgery.transforms.lower.dequantise import QUANTISED_OPS, Dequantise
from surgery.transforms.lower.opsets.fit import standard_ops
from surgery.transforms.lower.set_opset import SetOpset
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.optimise.simplify import Simplify
from surgery.transforms.optimise.storage import CopyConstants, EmbedWeights
from surgery.transforms.recurrent.analysis.layers import is_recurrent
from surgery.transforms.sentis.barriers import BlockFusion

OTHER_OPSETS = (13, 11, 17)
MOST_FOLDED_BYTES = 16 * 2**20


@dataclass
class Lessons:
    """What the judge's answers have shown so far."""

    working_ops: set[str] = field(default_factory=set)
    missing_ops: set[str] = field(default_factory=set)  # that nothing could make work
    cures: dict[str, str] = field(default_factory=dict)  # by op, the last that helped
    opsets: set[int] = field(default_factory=set)  # that the model has had


@dataclass(frozen=True)
class Cures:
    """`program` is the one that the fault was found in, or its like with a tail and state."""

    program: Program
    target: Target
    lessons: Lessons

    def general(self) -> Iterator[Fix]:
        """Fixed sizes and folding, which need no fault to aim at."""
        yield from filter(None, [plain_outputs(self.program)])
        yield from filter(None, [settle_shapes(self.program, self.target)])
        yield fold()

    def of(self, fault: Fault) -> list[Fix]:
        """What helped with the same op before comes first."""
        if not (node := self._own_node(fault)):
            return list(self._of_the_file())
        healthy = {each.name for each in fault.working}
        untried = [each for each in self.program.graph.nodes if each.name not in healthy]
        is_dynamic = node in reach_of(self.program).behind_dynamic
        fixes = self.tail(fault) if is_dynamic else []
        fixes += self._of_node(node, untried, is_refused=fault.failure.kind == "refusal")
        return sorted(fixes, key=lambda fix: str(fix) != self.lessons.cures.get(node.full_op))

    def tail(self, fault: Fault) -> list[Fix]:
        node = self._own_node(fault)
        fix = move_to_host(node, self.program, self.target) if node else None
        return list(fix.alternatives()) if fix else []

    def _own_node(self, fault: Fault) -> Node | None:
        name = fault.node and fault.node.name
        return next((node for node in self.program.graph.nodes if node.name == name), None)

    def _of_the_file(self) -> Iterator[Fix]:
        yield from port_fixes(self.program)
        if self.program.external_data:
            yield Fix(EmbedWeights())
        yield from (resave(), Fix(Simplify()))
        yield from (Fix(SetOpset(n)) for n in OTHER_OPSETS if n not in self.lessons.opsets)

    def _of_node(self, node: Node, untried: list[Node], *, is_refused: bool) -> Iterator[Fix]:
        program = self.program
        if any(t.producer and t not in reach_of(program).fed for t in node.inputs):
            yield Fix(FoldConstants(max_growth=MOST_FOLDED_BYTES))  # the fault may lie in those
        yield from self._of_its_kind(node)
        yield from self._respellings(node, untried, is_refused=is_refused)
        yield from port_fixes(program, node)
        producers = dict.fromkeys(t.producer for t in node.inputs if t.producer and t.value is None)
        if producers:
            alike = self._alike(node, untried, with_producers=True)
            yield Fix(BlockFusion(tuple(each.name for each in alike)))
        if any(isinstance(t, Constant) and len(t.outputs) > 1 for t in node.inputs):
            yield Fix(CopyConstants(tuple(each.name for each in self._alike(node, untried))))
        yield fold()
        yield from (Fix(SetOpset(n)) for n in OTHER_OPSETS if self._spells_it_otherwise(node, n))
        yield Fix(Simplify())
        for producer in producers:  # it may only look right from outside
            yield from self._respellings(producer, [producer], is_refused=False)
        if any(tensor.producer is None and tensor.value is None for tensor in node.inputs):
            yield from self._of_the_file()

    def _of_its_kind(self, node: Node) -> Iterator[Fix]:
        """Unrolling, noise as an input, and plain types."""
        program, tensors = self.program, (*node.reads(), *node.outputs)
        if any(tensor.dtype == np.float16 for tensor in tensors):
            ports = [t.name for t in (*program.inputs, *program.outputs) if t.dtype == np.float16]
            effect = "; ".join(f"{name} is float32" for name in ports)
            step = SetPrecision("float32", keep_interface=False)
            yield Fix(step, safety="interface" if ports else "exact", effect=effect)
        if any(each.op in QUANTISED_OPS for each in (node, *filter(None, _producers(node)))):
            yield Fix(Dequantise())
        removal = None
        if is_recurrent(node):
            removal = unroll(node, program, self.target)
        elif holds_random(node):
            removal = noise_as_input()
        elif node.domain or node.bodies or any(tensor.other_type for tensor in tensors):
            removal = remove_node(node, program, self.target)
        yield from removal.alternatives() if removal else ()

    def _respellings(self, node: Node, untried: list[Node], *, is_refused: bool) -> Iterator[Fix]:
        """An op that is refused and has never worked is likelier missing than misspelt."""
        known = self.target.ops or standard_ops()
        allowed = set(known) - self.lessons.missing_ops - FILTERS
        rewrites = rewrites_of(node, self.program, allowed)
        may_be_missing = is_refused and node.op not in self.lessons.working_ops
        if may_be_missing:
            rewrites.sort(key=lambda rewrite: node.op in rewrite.ops)
        is_repeat = node.full_op in self.lessons.cures
        for rewrite in rewrites:
            takes_all = is_repeat or (may_be_missing and node.op not in rewrite.ops)
            same_op = [each for each in untried if each.full_op == node.full_op]
            nodes = same_op if takes_all else self._alike(node, untried)
            yield Fix(for_all(rewrite.step, nodes, self.program, allowed))

    def _alike(
        self, node: Node, nodes: Collection[Node], with_producers: bool = False
    ) -> list[Node]:
        def form(each: Node) -> object:
            before = [p and p.op for p in _producers(each)] if with_producers else []
            return traits_of(each, self.program.opset), before

        own = form(node)
        return [each for each in nodes if each.full_op == node.full_op and form(each) == own]

    def _spells_it_otherwise(self, node: Node, opset: int) -> bool:
        own, other = (find_schema(node.op, node.domain, n) for n in (self.program.opset, opset))
        if opset in self.lessons.opsets or not own or not other:
            return False
        return spelling_of(own) != spelling_of(other)


def _producers(node: Node) -> list[Node | None]:
    return [tensor.producer for tensor in node.inputs]
