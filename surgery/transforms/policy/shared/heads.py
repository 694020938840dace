"""Which outputs of a policy from another trainer are its actions, by their names and their ops."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.graph import Node, Tensor, is_float, upstream
from surgery.core.graph.names import bare
from surgery.core.graph.ops import ARITHMETIC, CONVOLUTIONS, NORMAL_DRAWS, PRODUCTS, RESHAPES
from surgery.core.program import Port, Program
from surgery.transforms.policy.shared.discrete import logits_of
from surgery.transforms.policy.shared.masks import find_mask

Kind: TypeAlias = Literal["continuous", "indices", "scores"]

ACTION_NAME = re.compile(r"(\w+_)?actions?|(action_)?(mu|mean)", re.IGNORECASE)
SCORES_NAME = re.compile(r"(\w+_)?logits|q_?values|q", re.IGNORECASE)
SPREAD_NAME = re.compile(r"(\w+_)?(log_?)?(std|stddev|sigma)", re.IGNORECASE)
VALUE_NAME = re.compile(r"(state_)?(values?|vf?|critic|entropy)(_\w+)?", re.IGNORECASE)
ENDING_PROBABILITIES = PRODUCTS | CONVOLUTIONS | {"Einsum", "Log", "LogSoftmax"}


class Heads(NamedTuple):
    continuous: Tensor | None
    discrete: list[Tensor]  # each holds one branch or more


def find_heads(program: Program, outputs: Sequence[Tensor]) -> Heads:
    """Refuses, with the options that settle it, where the graph allows several readings."""
    kinds = {t: _kind(t, program) for t in outputs if t.value is None and t.producer}
    actions = [t for t in kinds if ACTION_NAME.fullmatch(bare(t.name))]
    scores = [t for t in kinds if SCORES_NAME.fullmatch(bare(t.name))]
    named = _by_name(actions, scores, kinds)
    if named and (not actions or (len(actions) == 1 and not _separate(scores, actions[0]))):
        return named
    spreads = [t for t in kinds if SPREAD_NAME.fullmatch(bare(t.name))]
    heads = [t for t in kinds if t not in spreads and not VALUE_NAME.fullmatch(bare(t.name))]
    for head in heads:
        if SCORES_NAME.fullmatch(bare(head.name)):
            kinds[head] = kinds[head] or "scores"
        elif ACTION_NAME.fullmatch(bare(head.name)) or _width(head) in map(_width, spreads):
            kinds[head] = kinds[head] or "continuous"
    continuous = [t for t in heads if kinds[t] == "continuous"]
    discrete = _distinct([t for kind in ("indices", "scores") for t in heads if kinds[t] == kind])
    # One bounded number beside the odds of moves is as likely to be the value of a position.
    doubtful = discrete and any(_width(t) == 1 and "action" not in t.name for t in continuous)
    if len(continuous) > 1 or doubtful or not (continuous or discrete):
        if named:
            return named
        raise _question(continuous + discrete or heads or list(outputs))
    return Heads(next(iter(continuous), None), sorted(discrete, key=heads.index))


def _by_name(
    actions: list[Tensor], scores: list[Tensor], kinds: Mapping[Tensor, Kind | None]
) -> Heads | None:
    """The one output that is named like an action, or else the one that is named like scores."""
    if len(actions) == 1:
        # A Softmax of this name may be shares of something, so it counts as continuous too.
        return Heads(None, actions) if kinds[actions[0]] == "indices" else Heads(actions[0], [])
    return Heads(None, scores) if len(scores) == 1 else None


def score_parts(scores: Tensor) -> list[Tensor]:
    """The logits of each branch that is normalised by itself, or else the tensor as it is."""
    return _normalised_parts(scores) or [scores]


def holds_probabilities(scores: Tensor) -> bool:
    """Whether a Softmax over the actions lies behind it, with no layer and no Log between them."""
    odds = [node.outputs[0] for node in upstream([scores])[0] if node.op == "Softmax"]
    between, reached = upstream([scores], stop=odds)
    over_actions = [tensor.rank == scores.rank for tensor in odds if tensor in reached]
    is_reworked = any(node.op in ENDING_PROBABILITIES for node in between)
    return bool(over_actions) and all(over_actions) and not is_reworked


def is_picked(tensor: Tensor) -> bool:
    """Whether it holds indices, as integers or not."""
    node = _maker(tensor)
    if node and node.op == "Concat":
        return all(map(is_picked, node.inputs))
    return not is_float(tensor.dtype) or (node is not None and node.op in ("ArgMax", "Multinomial"))


def _question(heads: Sequence[Tensor]) -> SurgeryError:
    wide = [tensor for tensor in heads if _width(tensor) != 1] or heads
    name = wide[0].name if len(wide) == 1 else "OUTPUT"
    return SurgeryError(
        f"the graph does not show what the actions are in {listing(map(Port.of, heads))}",
        f"say so with --wrap continuous={name} or --wrap discrete={name} "
        "(in a recipe, the option `continuous` or `discrete`)",
    )


def _kind(output: Tensor, program: Program) -> Kind | None:
    if is_picked(output):
        return "indices"
    is_normalised = _normalised_parts(output) or _is_trimmed_softmax(output)
    if is_normalised or find_mask(program, [output], program.inputs):
        return "scores"
    return "continuous" if _is_continuous(output) else None


def _is_trimmed_softmax(tensor: Tensor) -> bool:
    node = _maker(tensor)
    return bool(node and node.op in ("Clip", "Max") and _normalised_parts(node.inputs[0]))


def _separate(scores: Sequence[Tensor], actions: Tensor) -> list[Tensor]:
    """Those that `actions` is not picked by."""
    return _distinct([actions, *scores])[1:]


def _normalised_parts(scores: Tensor) -> list[Tensor]:
    node = _maker(scores)
    if node is None:
        return []
    if node.op == "Concat":
        parts = [_normalised_parts(part) for part in node.inputs]
        return [tensor for part in parts for tensor in part] if all(parts) else []
    if node.op == "Log" or (node.op == "Add" and node.inputs[1].size == 1):  # against log(0)
        return _normalised_parts(node.inputs[0])
    over_last = node.attrs.get("axis", -1) in (-1, (node.outputs[0].rank or 0) - 1)
    return [node.inputs[0]] if node.op in ("LogSoftmax", "Softmax") and over_last else []


def _is_continuous(tensor: Tensor) -> bool:
    """Whether it is bounded, has normal noise added, or is the mean of a Gaussian's density."""
    node = _maker(tensor)
    if node is None:
        return False
    live = [t for t in node.inputs if t.name and t.value is None]
    if node.op in ("Clip", "Tanh") or (node.op in ("Max", "Min") and len(live) == 1):
        return True
    passes_on = node.op == "Concat" or (node.op in ARITHMETIC and len(live) == 1)
    if passes_on and all(map(_is_continuous, live)):
        return True
    return _holds_noise(tensor) or any(map(_is_squared_gap, node.outputs[0].consumers))


def _holds_noise(tensor: Tensor) -> bool:
    node = _maker(tensor)
    if node is None or node.op in NORMAL_DRAWS:
        return node is not None
    return node.op in ("Add", "Mul") and any(map(_holds_noise, node.inputs))


def _is_squared_gap(node: Node) -> bool:
    gap = node.outputs[0]
    squared = any(n.op == "Pow" or list(n.inputs) == [gap, gap] for n in gap.consumers)
    return node.op == "Sub" and squared


def _distinct(heads: Sequence[Tensor]) -> list[Tensor]:
    """Leaves out each head that scores the same actions as one before it."""
    kept: list[Tensor] = []
    for head in heads:
        node = _maker(head)
        picks = node is not None and node.op in ("ArgMax", "Multinomial")
        own = score_parts(logits_of(node) if node and picks else head)
        if upstream(kept)[1].isdisjoint(source_of(tensor) for tensor in own):
            kept.append(head)
    return kept


def source_of(tensor: Tensor) -> Tensor:
    while tensor.producer and tensor.producer.op in (*RESHAPES, "Cast"):
        tensor = tensor.producer.inputs[0]
    return tensor


def _maker(tensor: Tensor) -> Node | None:
    return source_of(tensor).producer


def _width(tensor: Tensor) -> int | str:
    return tensor.shape[-1] if tensor.shape and len(tensor.shape) > 1 else 1
