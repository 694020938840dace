"""Formulas that Sentis recognises and makes one layer of, without a close look at the operands."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from surgery.checker import Finding, Target, rule
from surgery.checker.remedies import fold
from surgery.checker.rules.sentis.neighbours import is_fixed, origin
from surgery.core.graph import Node, Tensor, is_float
from surgery.core.program import Program
from surgery.transforms.sentis.barriers import BlockFusion

# An op with its operands in order, the name of any tensor, or a constant with that one value.
Formula: TypeAlias = tuple["Formula", ...] | str | float


def _spread(x: Formula) -> Formula:
    return "Sqrt", ("Add", ("ReduceMean", ("Pow", x, 2.0)), "epsilon")


CENTRED = ("Sub", "x", ("ReduceMean", "x"))
CUBIC = ("Add", "x", ("Mul", ("Pow", "x", 3.0), 0.044715))
FORMULAS: dict[str, Formula] = {
    "Swish": ("Mul", "x", ("Sigmoid", "x")),
    "Gelu": ("Mul", ("Mul", "x", ("Add", ("Erf", ("Div", "x", math.sqrt(2))), 1.0)), 0.5),
    "GeluFast": ("Mul", ("Mul", "x", 0.5), ("Add", ("Tanh", ("Mul", CUBIC, 0.7978846)), 1.0)),
    "LayerNormalization": ("Add", ("Mul", ("Div", CENTRED, _spread(CENTRED)), "scale"), "bias"),
    "RMSNormalization": ("Mul", "scale", ("Mul", "x", ("Div", 1.0, _spread("x")))),
}


@dataclass
class Match:
    nodes: set[Node] = field(default_factory=set)
    named: dict[str, set[Tensor]] = field(default_factory=lambda: defaultdict(set))
    numbers: list[Tensor] = field(default_factory=list)

    def extend(self, formula: Formula, tensor: Tensor) -> bool:
        tensor = origin(tensor)
        if isinstance(formula, str):
            self.named[formula].add(tensor)
            return True
        if not isinstance(formula, tuple):
            self.numbers.append(tensor)
            value = tensor.value if tensor.size == 1 else None
            return value is not None and math.isclose(value.item(), formula, rel_tol=1e-6)
        node = tensor.producer
        if not node or node.op != formula[0] or is_fixed(tensor):
            return False
        self.nodes.add(node)
        if node.op == "ReduceMean" and node.operand(1, "axes") != [-1]:
            return False
        return all(map(self.extend, formula[1:], node.inputs))

    @property
    def operands(self) -> set[Tensor]:
        return set().union(*self.named.values())

    def outside_readers(self, root: Node) -> set[Node]:
        inner = self.nodes - {root}
        return {reader for node in inner for reader in node.outputs[0].consumers} - self.nodes


@rule(
    "sentis-formula",
    errors=[
        r"RankError: incorrect rank, expecting \d, got 1",
        "Cannot get value of element with type != ElementType.Value",
    ],
)
def formula(program: Program, target: Target, *, by_ops_alone: bool = False) -> Iterator[Finding]:
    """Nodes that look like Swish, Gelu or a normalisation become that layer, though they differ.

    A normalisation's scale and bias are taken for vectors. Before 2.3 only the ops are compared,
    so that even a constant times Sigmoid(x) becomes Swish(x).
    """
    for node in program.nodes("Add", "Mul"):
        for layer, pattern in FORMULAS.items():
            match = Match()
            if not match.extend(pattern, node.outputs[0]):
                continue
            is_fused = _is_fused_loosely if by_ops_alone else _is_fused
            if not is_fused(match, node):
                continue
            if not _is_that_layer(match, node):
                message = f"is taken for the end of a {layer}, and is none"
                yield Finding(node, message, BlockFusion((node.name,)))
            elif not by_ops_alone and not all(map(_is_known_unfolded, match.named["epsilon"])):
                message = f"ends a {layer} whose epsilon is computed, which stops the import"
                yield Finding(node, message, fold())


def _is_known_unfolded(tensor: Tensor) -> bool:
    """In 2.4, formulas are fused before constants are folded."""
    node = origin(tensor).producer
    if not node or node.op == "Constant":
        return True
    return node.op in ("Add", "Div", "Mul", "Sub") and all(map(_is_known_unfolded, node.inputs))


def _is_fused(match: Match, root: Node) -> bool:
    """Two means that share their `axes` input are not recognised."""
    means = [node for node in match.nodes if node.op == "ReduceMean"]
    axes = [mean.input(1) for mean in means if mean.input(1)]
    whole = all(mean.attrs.get("keepdims", 1) for mean in means) and len(set(axes)) == len(axes)
    return whole and len(match.named["x"]) == 1 and not match.outside_readers(root)


def _is_fused_loosely(match: Match, root: Node) -> bool:
    """It counts the computed operands, and overlooks a reader that reads the result too."""
    fed = [t for t in match.operands if not is_fixed(t) and t.producer not in match.nodes]
    numbers = [*match.numbers, *match.named["epsilon"]]
    plain = all(is_fixed(t) and t.shape in ((), (1,)) for t in numbers)
    overlooked = match.outside_readers(root) <= set(root.outputs[0].consumers)
    return len(fed) == 1 and plain and overlooked


def _is_that_layer(match: Match, root: Node) -> bool:
    x, *others = match.named["x"]
    vectors = match.named["scale"] | match.named["bias"]
    return (
        not others
        and is_float(x.dtype)
        and not match.outside_readers(root)
        and x.shape == root.outputs[0].shape
        and all(node.attrs.get("keepdims", 1) for node in match.nodes)
        and all(spans_last_axis(vector, x) for vector in vectors)
        and all(is_fixed(epsilon) and epsilon.size == 1 for epsilon in match.named["epsilon"])
    )


def spans_last_axis(vector: Tensor, x: Tensor) -> bool:
    """Whether it has a value for each entry there, and so needs no broadcasting."""
    if vector.shape is None or x.shape is None:
        return vector.rank in (1, None)
    return vector.rank == 1 and (vector.shape != (1,) or x.shape[-1:] == (1,))


@rule("sentis-truncated-quotient")
def truncated_quotient(program: Program, target: Target) -> Iterator[Finding]:
    """In 2.4, a quotient of integers stays an integer if it is cast to one and then to a float."""
    for node in program.nodes("Cast"):
        whole = node.inputs[0]
        inner = whole.producer
        if not (inner and inner.op == "Cast" and is_float(node.outputs[0].dtype)):
            continue
        quotient = inner.inputs[0]
        divides = quotient.producer and quotient.producer.op == "Div"
        if divides and not is_float(quotient.dtype) and not is_float(whole.dtype):
            yield Finding(inner, "is dropped with the cast behind it", BlockFusion((inner.name,)))
