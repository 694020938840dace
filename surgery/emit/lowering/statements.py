"""A lowered tail: the one thing that every printer prints."""

from collections.abc import Iterator
from dataclasses import dataclass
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

    @property
    def reads(self) -> list[Value]:
        return values_among(self.arguments)


@dataclass
class Branch:
    """Each side ends by copying to the same results."""

    condition: Value
    then: "Block"
    otherwise: "Block"

    @property
    def reads(self) -> list[Value]:
        return [self.condition]


Block: TypeAlias = list[Call | Branch]


@dataclass
class LoweredTail:
    """Each output is a value of its own, written by a kernel that is not a view."""

    inputs: dict[str, Value]
    outputs: dict[str, Value]
    body: Block
    conditions: list[str]  # a sentence for each way in which its 32 bits can go wrong unreported

    @property
    def calls(self) -> list[Call]:
        return [statement for statement in walk(self.body) if isinstance(statement, Call)]

    @property
    def reads(self) -> list[Value]:
        return list(dict.fromkeys(v for statement in walk(self.body) for v in statement.reads))

    @property
    def constants(self) -> list[Value]:
        return [value for value in self.reads if value.data is not None]

    @property
    def temporaries(self) -> list[Value]:
        results = dict.fromkeys(call.result for call in self.calls)
        return [value for value in results if value not in self.outputs.values()]


def walk(block: Block) -> Iterator[Call | Branch]:
    for statement in block:
        yield statement
        if isinstance(statement, Branch):
            yield from walk(statement.then + statement.otherwise)
