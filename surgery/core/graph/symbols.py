"""Free dimensions. Equal strings are equal sizes; a leading `?` marks one with no public name."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeAlias

from surgery.core.graph.nodes import Dim, Shape, Tensor

# What exporters write for "any size", without meaning that two such sizes are equal.
PLACEHOLDERS = frozenset({"", "?", "-1", "None"})

SEPARATOR = "\x1f"  # between a public name and what tells apart the axes that share it

Product: TypeAlias = tuple[int, Counter[str]]


def is_named(dim: Dim) -> bool:
    return isinstance(dim, str) and not dim.startswith("?")


def public_name(dim: Dim) -> Dim:
    return dim.partition(SEPARATOR)[0] if isinstance(dim, str) else dim


def separate_wildcards(inputs: Sequence[Tensor]) -> None:
    """A name that one input gives to two axes, as in [1, 3, dynamic, dynamic], promises nothing.

    Runtimes do not hold those axes to one size, so each gets its own symbol, which keeps the name.
    """
    counts = (Counter(filter(is_named, tensor.shape or ())) for tensor in inputs)
    wildcards = {dim for count in counts for dim, times in count.items() if times > 1}
    for index, tensor in enumerate(inputs):
        if tensor.shape and not wildcards.isdisjoint(tensor.shape):
            tensor.shape = tuple(
                f"{dim}{SEPARATOR}{index}.{axis}" if dim in wildcards else dim
                for axis, dim in enumerate(tensor.shape)
            )


def own_symbols(shape: Shape, owner: str) -> Shape:
    """The shape for a new input. Unnamed symbols mean nothing outside the pass that made them."""
    return tuple(
        dim if isinstance(dim, int) or is_named(dim) else f"?{owner}[{axis}]"
        for axis, dim in enumerate(shape)
    )


def show_shape(shape: Shape | None) -> str:
    if shape is None:
        return "[unknown rank]"
    dims = (public_name(dim) if isinstance(dim, int) or is_named(dim) else "?" for dim in shape)
    return f"[{', '.join(map(str, dims))}]"


class Symbols:
    """Makes symbols, and remembers which are products of others so that Reshape can divide."""

    def __init__(self) -> None:
        self.count = 0
        self._derived: dict[Hashable, str] = {}
        self._products: dict[str, Product] = {}

    def fresh(self) -> str:
        self.count += 1
        return f"?{self.count}"

    def derived(self, *recipe: Hashable) -> str:
        """The same symbol for the same computation."""
        if recipe not in self._derived:
            self._derived[recipe] = self.fresh()
        return self._derived[recipe]

    def factors(self, dims: Iterable[Dim]) -> Product:
        numbers: list[int] = []
        symbols: Counter[str] = Counter()
        for dim in dims:
            if isinstance(dim, str):
                number, inner = self._products.get(dim) or (1, Counter([dim]))
                numbers.append(number)
                symbols += inner
            else:
                numbers.append(dim)
        return math.prod(numbers), symbols

    def product(self, dims: Iterable[Dim]) -> Dim:
        return self._dim(*self.factors(dims))

    def quotient(self, dividend: Iterable[Dim], divisor: Iterable[Dim]) -> Dim | None:
        """The quotient of two products, if it is exact for every size."""
        number, symbols = self.factors(dividend)
        by_number, by_symbols = self.factors(divisor)
        if by_number <= 0 or number % by_number or by_symbols - symbols:
            return None
        return self._dim(number // by_number, symbols - by_symbols)

    def _dim(self, number: int, symbols: Counter[str]) -> Dim:
        if number == 0 or not symbols:
            return number
        if number == 1 and symbols.total() == 1:
            return next(iter(symbols))
        name = self.derived("*", number, *sorted(symbols.elements()))
        self._products[name] = (number, symbols)
        return name
