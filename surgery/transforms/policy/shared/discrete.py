"""Discrete actions: finding each branch's scores, and turning scores into a choice."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Chain, Change, Converted, Derived, Exposed, Formula
from surgery.core.graph import Array, Node, Tensor
from surgery.core.graph.ops import PRODUCTS, RESHAPES
from surgery.core.graph.randomness import draw_key
from surgery.core.graph.weights import onnx_dtype
from surgery.core.program import Port, Program
from surgery.rewrite import Builder
from surgery.transforms.interface.split_output import spans
from surgery.transforms.policy.shared.contract import width_of
from surgery.transforms.policy.shared.edits import put_output

MASK_PENALTY = np.float32(1e8)  # as ML-Agents' trainers have it
NEVER = -1e4  # a log-probability whose exponential is 0, and that float16 holds
LEAST_PROBABILITY = np.float32(1e-30)  # keeps a logarithm finite
KEEPING_INDICES = RESHAPES | {"Cast", "Transpose"}


class ActionBranch(NamedTuple):
    """The columns of a tensor that score one branch's actions."""

    scores: Tensor
    columns: range
    as_probabilities: bool = False  # and not as logits

    def build(self, builder: Builder) -> Tensor:
        width = scores_per_agent(self.scores)
        rows = self.scores if self.scores.rank == 2 else builder.reshape(self.scores, [-1, width])
        if len(self.columns) < width:
            rows = builder.slice(rows, 1, self.columns.start, self.columns.stop)
        rows = builder.cast(rows, np.float32)
        if not self.as_probabilities:
            return rows
        return builder.op("Log", builder.op("Max", rows, float(LEAST_PROBABILITY)))


def scores_per_agent(scores: Tensor) -> int:
    """Scores may come as [agents, branches, actions]."""
    width, rows = width_of(scores), (scores.shape or ())[1:-1]
    return width * math.prod(dim for dim in rows if isinstance(dim, int))


def branches_by_row(scores: Tensor) -> list[ActionBranch]:
    width = width_of(scores)
    return branches_in(scores, [width] * (scores_per_agent(scores) // width))


def branches_in(scores: Tensor, sizes: Sequence[int]) -> list[ActionBranch]:
    if sum(sizes) != scores_per_agent(scores) or min(sizes) < 1:
        message = f"the branches {list(sizes)} do not add up to the width of {Port.of(scores)}"
        raise SurgeryError(message, "copy the branch sizes from the agent's Behavior Parameters")
    return [ActionBranch(scores, columns) for columns in spans(sizes)]


def branch_sizes(log_probabilities: Tensor) -> list[int]:
    """Version 2 records only their sum, but normalises each branch before it joins them."""
    tensor, width = log_probabilities, width_of(log_probabilities)
    while node := tensor.producer:
        if node.op == "Concat" and len(node.inputs) > 1:
            return [width_of(part) for part in node.inputs]
        if node.op in ("Softmax", "LogSoftmax"):
            return [width]
        wide = [t for t in node.inputs if t.producer and t.shape and t.shape[-1] == width]
        if not wide or node.op in PRODUCTS:
            break
        tensor = wide[0]
    raise SurgeryError(
        f'the graph does not show how "{log_probabilities.name}" divides into branches',
        "give their sizes with the option `branches`, as in the agent's Behavior Parameters",
    )


def pickers_of(indices: Tensor) -> list[Node]:
    """The ArgMax or Multinomial behind each column of an output."""
    node = indices.producer
    if node and node.op in KEEPING_INDICES:
        return pickers_of(node.inputs[0])
    if node and node.op == "Concat":
        return [picker for part in node.inputs for picker in pickers_of(part)]
    if node and node.op == "Multinomial":
        return [node]
    if node and node.op == "ArgMax":
        last_axis = (node.inputs[0].rank or 0) - 1
        if node.attrs.get("axis", 0) in (-1, last_axis):
            return [node]
    raise SurgeryError(
        f'"{indices.name}" does not come from an ArgMax or a Multinomial, so it cannot be masked',
        "export the logits, and name them with --wrap discrete=OUTPUT (`discrete` in a recipe)",
    )


def logits_of(picker: Node) -> Tensor:
    """What it picks by, from before the Softmax and Log that leave the odds as they are."""
    scores = picker.inputs[0]
    node = scores.producer
    neutral = "Softmax" if picker.op == "ArgMax" else "LogSoftmax"
    if node and node.op == "Log":
        node, neutral = node.inputs[0].producer, "Softmax"
    if not node or node.op != neutral:
        return scores
    return node.inputs[0] if scores.rank == 2 and node.attrs.get("axis", 1) in (1, -1) else scores


@np.errstate(invalid="ignore")  # edge inputs make logits infinite
def softmax(logits: Array) -> Array:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def put_indices(
    program: Program, name: str, branches: list[ActionBranch], masks: Tensor | None, *, sample: bool
) -> Change:
    """Make `name` an output of one int64 column per branch: a sample, or the likeliest action."""
    b, picks, keys = Builder(program, name), [], []
    penalties = masks and b.op("Mul", b.op("Sub", masks, 1), float(MASK_PENALTY))
    places = spans([len(branch.columns) for branch in branches])
    for branch, place in zip(branches, places, strict=True):
        scores = branch.build(b)
        if penalties:
            scores = b.op("Add", scores, ActionBranch(penalties, place).build(b))
        if sample:
            scores = b.op("Log", b.op("Softmax", scores, axis=1)) if masks else scores
            draw = b.node("Multinomial", scores, dtype=onnx_dtype(np.int64), sample_size=1)
            keys.append(draw_key(draw))
            picks.append(draw.outputs[0])
        else:
            picks.append(b.op("ArgMax", scores, axis=1))
    sources = tuple(branch.scores.name for branch in branches)
    layouts = [
        (scores_per_agent(each.scores), each.columns, each.as_probabilities) for each in branches
    ]

    def compute(*values: Array) -> Array:
        logits = [_logits(value, *layout) for value, layout in zip(values, layouts, strict=False)]
        scores = np.concatenate(logits, axis=1)
        if masks:
            scores = scores + (values[-1] - 1) * MASK_PENALTY
        draws = values[len(sources) :] if sample else [None] * len(places)
        return np.stack([_pick(scores[:, p], d) for p, d in zip(places, draws, strict=False)], 1)

    put_output(program, name, b.concat(picks, 1))
    formula = Formula((*sources, *keys, *([masks.name] if masks else [])), compute)
    return Chain([Exposed(outputs=sources), Derived({name: formula})])


def _logits(scores: Array, width: int, columns: range, as_probabilities: bool) -> Array:
    rows = scores.reshape(-1, width)[:, columns]
    return np.log(np.maximum(rows, LEAST_PROBABILITY)) if as_probabilities else rows


def _pick(logits: Array, draws: Array | None) -> Array:
    if draws is None:
        return np.asarray(logits.argmax(axis=1))
    passed = softmax(logits).cumsum(axis=1)[:, :-1] < np.resize(draws, (len(logits), 1))
    return np.asarray(passed.sum(axis=1))


def make_certain(program: Program, output: Tensor, sizes: Sequence[int]) -> Change:
    """Leave each branch of log-probabilities one possible action: the first of its likeliest.

    Barracuda 1.0 has no ArgMax, so the best columns are ranked to single out the first.
    """
    b, name, parts = Builder(program, output.name), output.name, []

    def below_best(x: Tensor) -> Tensor:
        best = b.reduce("ReduceMax", x, [1], keepdims=True)
        return b.cast(b.op("Less", x, best), np.float32)

    for branch in branches_in(output, sizes):
        ranks = np.arange(len(branch.columns), 0, -1, dtype=np.float32)
        ranked = b.op("Mul", b.op("Sub", below_best(branch.build(b)), 1), -ranks)
        parts.append(b.op("Mul", below_best(ranked), NEVER))
    put_output(program, name, b.concat(parts, 1))

    def certain(value: Array) -> Array:
        others = [np.arange(len(c)) != value[:, c].argmax(axis=1)[:, None] for c in spans(sizes)]
        return np.concatenate(others, axis=1) * np.float32(NEVER)

    return Converted(outputs={name: certain})
