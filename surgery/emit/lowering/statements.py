"""A lowered graph: the one thing that every printer prints."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from surgery.emit.lowering.values import Argument, Value, values_among

# These kernels give another shape to the same memory.
VIEW_KERNELS = ("reshape", "squeeze", "squeeze_all", "unsqueeze")


@dataclass
class Call:
    result: Value
    kernel: str
    arguments: tuple[Argument, ...]
    remark: str = ""  # the op, where it takes several calls
    node: str = ""  # the name of the node that it computes

    @property
    def reads(self) -> list[Value]:
        return values_among(self.arguments)


@dataclass
class Branch:
    """Each side ends by copying to the same results."""

    condition: Value
    then: "Block"
    otherwise: "Block"
    node: str = ""

    @property
    def reads(self) -> list[Value]:
        return [self.condition]


@dataclass
class Repeat:
    """The counter goes from 0 up to `count`. Its body ends by copying to what the turns share."""

    counter: Value
    count: int
    body: "Block"
    node: str = ""

    @property
    def reads(self) -> list[Value]:
        return []


Statement: TypeAlias = Call | Branch | Repeat
Block: TypeAlias = list[Statement]


@dataclass
class Lowered:
    """Each output is a value of its own, written by a kernel that is not a view."""

    inputs: dict[str, Value]
    outputs: dict[str, Value]
    body: Block
    conditions: list[str]  # a sentence for each way in which its 32 bits can go wrong unreported

    @property
    def calls(self) -> list[Call]:
        return [statement for statement in walk(self.body) if isinstance(statement, Call)]

    @property
    def loops(self) -> list[Repeat]:
        return [statement for statement in walk(self.body) if isinstance(statement, Repeat)]

    @property
    def reads(self) -> list[Value]:
        return list(dict.fromkeys(v for statement in walk(self.body) for v in statement.reads))

    @property
    def constants(self) -> list[Value]:
        return [value for value in self.reads if value.data is not None]

    @property
    def temporaries(self) -> list[Value]:
        counters = (loop.counter for loop in self.loops)
        results = dict.fromkeys([*counters, *(call.result for call in self.calls)])
        return [value for value in results if value not in self.outputs.values()]


def walk(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        if isinstance(statement, Branch):
            yield from walk(statement.then + statement.otherwise)
        elif isinstance(statement, Repeat):
            yield from walk(statement.body)


def without_dead_calls(block: Block, needed: set[Value]) -> Block:
    """It adds what the rest read to `needed`."""
    kept: Block = []
    for statement in reversed(block):
        if isinstance(statement, Branch):
            sides = (without_dead_calls(s, needed) for s in (statement.then, statement.otherwise))
            statement = Branch(statement.condition, next(sides), next(sides), statement.node)
            is_live = bool(statement.then)
        elif isinstance(statement, Repeat):
            statement = replace(statement, body=_live_turn(statement.body, needed))
            is_live = bool(statement.body)
        else:
            is_live = statement.result in needed
        if is_live:
            needed.update(statement.reads)
            kept.append(statement)
    return kept[::-1]


def _live_turn(body: Block, needed: set[Value]) -> Block:
    """What one turn reads is needed of the turn before."""
    while True:
        known, live = len(needed), without_dead_calls(body, needed)
        if len(needed) == known:
            return live
