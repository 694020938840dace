"""A rewrite that is not exact says what it assumes, and the verdict is then `conditional`."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from surgery.core.base.errors import listing
from surgery.core.graph import Array, Tensor
from surgery.core.values.bounds import Bounds


@dataclass(frozen=True)
class Assumption:
    """Something that has to be true of one tensor's value."""

    failure: str  # reads on from the tensor's name, as in "holds NaN"
    holds: Callable[[Array], object]
    is_certain: Callable[[Tensor, Bounds], bool] = lambda tensor, bounds: False
    span: float | None = None  # of the range, if the assumption is one


FINITE = Assumption(
    "holds NaN or an infinity",
    lambda value: np.isfinite(value).all(),
    lambda _, bounds: bounds.finite,
)
NOT_NAN = Assumption(
    "holds NaN", lambda value: not np.isnan(value).any(), lambda _, bounds: not bounds.may_be_nan
)
NOT_EMPTY = Assumption("is empty", lambda value: value.size, lambda tensor, _: bool(tensor.size))


def within(low: float, high: float) -> Assumption:
    return Assumption(
        f"holds a value outside {low:,} to {high:,}",
        lambda value: ((value >= low) & (value <= high)).all(),
        lambda _, bounds: bounds.within(low, high),
        span=high - low,
    )


@dataclass(frozen=True)
class Condition:
    node: str  # the node that was rewritten
    tensor: str  # its name after the step, or else before it
    inputs: tuple[str, ...]  # that the tensor is computed from
    assumption: Assumption

    def sentence(self, others: int = 0) -> str:
        nodes = f'node "{self.node}"' + (f" (like {others} more)" if others else "")
        failure = f'"{self.tensor}" {self.assumption.failure}'
        if self.inputs in ((), (self.tensor,)):
            return f"{nodes} is wrong when {failure}"
        return f"{nodes} is wrong for values of {listing(self.inputs)} at which {failure}"


def sentences(conditions: Iterable[Condition]) -> tuple[str, ...]:
    """One for each kind, as an unrolled model repeats a condition at every step.

    All ranges on the same inputs are one kind, of which the narrowest is spelt out.
    """
    kinds = defaultdict(list)
    for condition in conditions:
        is_range = condition.assumption.span is not None and condition.inputs
        kinds[None if is_range else condition.assumption.failure, condition.inputs].append(
            condition
        )
    return tuple(map(_summary, kinds.values()))


def _summary(conditions: list[Condition]) -> str:
    first = min(conditions, key=lambda each: each.assumption.span or 0)
    alike = [each for each in conditions if each.assumption.failure == first.assumption.failure]
    sentence = first.sentence(len({each.node for each in alike}) - 1)
    others = {(each.tensor, each.assumption.failure) for each in conditions if each not in alike}
    if not others:
        return sentence
    limits = "1 more limit" if len(others) == 1 else f"{len(others)} more limits"
    source = listing(first.inputs)
    return f"{sentence}; {limits} on values computed from {source} must hold too"
