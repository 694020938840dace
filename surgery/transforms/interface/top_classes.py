"""A score for each class becomes the best few classes and their scores."""

from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.changes import Chain, Change, Derived, Formula
from surgery.core.contract.steps import transform
from surgery.core.graph import Array, Tensor, Variable, is_float
from surgery.core.graph.ops import CASTS, QUANTISERS, REARRANGEMENTS
from surgery.core.program import Port, Program
from surgery.rewrite import Builder
from surgery.rewrite.blocks import widened
from surgery.rewrite.known import dtype_of, rank_of
from surgery.transforms.interface.rename import require_free
from surgery.transforms.interface.select_outputs import drop_outputs

Activation: TypeAlias = Literal["softmax", "sigmoid", "none"]


@transform("top_classes")
class TopClasses:
    """Replace an output by its `k` best classes and their scores, the best first.

    The classes lie along the last axis, so a tagger or a language model gets them for each token.
    Of two equal classes, the lower comes first.

    Options:
        k: How many classes.
        output: The output with a value for each class. By default, the only one, or `logits`.
        activation: What turns those values into scores: `softmax` over all classes, `sigmoid` where
            several can be right, or `none`. By default `softmax`, unless the model ends in one of
            the two already.
        classes: The new output with the numbers of the classes, as int64.
        scores: The new output with their scores.
    """

    k: int
    output: str | None = None
    activation: Activation | None = None
    classes: str = "classes"
    scores: str = "scores"

    def __post_init__(self) -> None:
        if self.k < 1:
            raise SurgeryError(f"k is {self.k}", "ask for 1 class or more")
        if self.classes == self.scores:
            raise SurgeryError("`classes` and `scores` have the same name", "choose two names")

    def apply(self, program: Program) -> Change:
        logits = self._find_logits(program)
        feeds_tail = program.tail and logits.name in (t.name for t in program.tail.graph.inputs)
        for name in (self.classes, self.scores):
            if name != logits.name or feeds_tail:
                require_free(program, name)
        activation = self.activation or ("none" if _is_activated(logits) else "softmax")
        if not self.activation and activation == "softmax":
            program.notes.append(f'"{self.scores}" are shares of a softmax over "{logits.name}"')
        source = (logits.name,)
        formulas = {
            self.classes: Formula(source, partial(_best_classes, self.k)),
            self.scores: Formula(source, partial(_best_scores, self.k, activation)),
        }
        half = program.half_with(logits)
        b, outputs = Builder(half, self.classes), [Variable(name) for name in formulas]
        for output, value in zip(outputs, _build(b, logits, self.k, activation), strict=True):
            b.define(output, value)
        place = half.graph.outputs.index(logits)
        half.graph.outputs[place:place] = outputs
        dropped = drop_outputs(program, [logits], keep_inputs=True)
        return Chain([Derived(formulas), None if logits.name in formulas else dropped])

    def _find_logits(self, program: Program) -> Tensor:
        names = [tensor.name for tensor in program.outputs]
        if not self.output and len(names) > 1 and "logits" not in names:
            raise SurgeryError(f"the outputs are {listing(names)}", "name one with `output`")
        logits = program.find_output(self.output or ("logits" if names[1:] else names[0]))
        count = logits.shape[-1] if logits.shape else None
        if not is_float(logits.dtype) or not isinstance(count, int):
            raise SurgeryError(
                f"{Port.of(logits)} has no fixed number of floats on its last axis",
                "choose another output, or run fix_shapes and fold_constants first",
            )
        if count < max(self.k, 2):
            advice = f"give a k of at most {count}" if count > 1 else "choose another output"
            classes = f"{count} classes" if count > 1 else "no classes to rank"
            raise SurgeryError(f"{Port.of(logits)} has {classes} on its last axis", advice)
        return logits


def _is_activated(scores: Tensor) -> bool:
    node = scores.producer
    while node and node.op in REARRANGEMENTS | CASTS | QUANTISERS:
        node = node.inputs[0].producer
    return node is not None and node.op in ("Sigmoid", "Softmax")


def _build(b: Builder, logits: Tensor, k: int, activation: Activation) -> tuple[Tensor, Tensor]:
    """Ranked before the activation, which rounds different values to the same 0 or 1."""
    x, axis = widened(b, logits), rank_of(logits) - 1
    if b.has_attribute("TopK", "k"):
        best, classes = b.node("TopK", x, outputs=2, axis=axis, k=k).outputs
    else:
        best, classes = b.node("TopK", x, [k], outputs=2, axis=axis).outputs
    if activation == "sigmoid":
        best = b.op("Sigmoid", best)
    elif activation == "softmax":
        largest = b.reduce("ReduceMax", x, [axis], keepdims=True)
        every, few = (b.op("Exp", b.op("Sub", values, largest)) for values in (x, best))
        best = b.op("Div", few, b.reduce("ReduceSum", every, [axis], keepdims=True))
    return classes, b.cast(best, dtype_of(logits))


def _best_classes(k: int, logits: Array) -> Array | None:
    if np.isnan(logits).any():
        return None  # NaN has no rank
    return np.argsort(-logits.astype(np.float64), kind="stable")[..., :k].astype(np.int64)


def _best_scores(k: int, activation: Activation, logits: Array) -> Array:
    x = logits.astype(np.float64)
    with np.errstate(all="ignore"):
        if activation == "sigmoid":
            x = 1 / (1 + np.exp(-x))
        elif activation == "softmax":
            x = np.exp(x - x.max(-1, keepdims=True))
            x /= x.sum(-1, keepdims=True)
    best = -np.sort(-x)[..., :k]
    return np.where(np.isnan(x).any(-1, keepdims=True), np.nan, best).astype(logits.dtype)
