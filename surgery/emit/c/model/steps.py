"""What the C of a whole model does, in order."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from surgery.emit.c.model.views import Buffer, View
from surgery.emit.lowering.statements import Call
from surgery.emit.lowering.values import Function, Value
from surgery.emit.lowering.windows import Slide

COPY, CHOOSE = "copy", "where"


@dataclass(frozen=True)
class Formula:
    """One entry of `result` from one of each operand. All have the shape of their nest."""

    function: str  # COPY, CHOOSE, or a function of the kernels' file
    operands: tuple[View, ...]
    result: View


@dataclass(frozen=True)
class MatrixProduct:
    left: View
    right: View


@dataclass(frozen=True)
class Convolution:
    x: View
    weights: View
    down: Slide
    across: Slide


@dataclass(frozen=True)
class Pooling:
    x: View
    function: Function
    initial: float
    down: Slide
    across: Slide


@dataclass(frozen=True)
class Reduction:
    x: View
    function: Function
    initial: float
    axis: int


Head: TypeAlias = MatrixProduct | Convolution | Pooling | Reduction


@dataclass(eq=False)
class Nest:
    """Loops over one shape. A head gives each entry's first value, and the formulas go on."""

    node: str
    head: Head | None = None
    first: View | None = None  # the head's result
    formulas: list[Formula] = field(default_factory=list)  # without axes of size 1
    # `memory` decides these three.
    stored: list[View] = field(default_factory=list)  # the results that another step reads
    is_in_place: bool = False  # one of those overwrites the head's input
    staging: Buffer | None = None  # for a copy of part of the head's input

    @property
    def results(self) -> list[View]:
        first = [self.first.squeezed()] if self.first else []
        return [*first, *(formula.result for formula in self.formulas)]

    @property
    def head_reads(self) -> list[View]:
        parts = vars(self.head).values() if self.head else ()
        return [part for part in parts if isinstance(part, View)]

    @property
    def loads(self) -> list[View]:
        """The formulas' operands that come from memory."""
        known, loads = {self.first.squeezed()} if self.first else set(), []
        for formula in self.formulas:
            loads += [view for view in formula.operands if view not in known]
            known.update([*formula.operands, formula.result])
        return list(dict.fromkeys(loads))

    @property
    def reads(self) -> list[Buffer]:
        return [view.buffer for view in (*self.head_reads, *self.loads)]

    @property
    def writes(self) -> list[Buffer]:
        return [view.buffer for view in self.results]

    def drop_unstored(self) -> bool:
        """Keep only what leads to a stored result. Tell whether anything went."""
        before, needed, kept = (self.head, self.formulas), set(self.stored), []
        for formula in reversed(self.formulas):
            if formula.result in needed:
                needed.update(formula.operands)
                kept.append(formula)
        self.formulas = kept[::-1]
        if self.first and self.first.squeezed() not in needed:
            self.head = self.first = None
        return before != (self.head, self.formulas)


@dataclass(frozen=True)
class Unsized:
    """A tensor whose shape is only known at run time. It starts where its buffer does."""

    buffer: Buffer
    value: Value


Operand: TypeAlias = View | Unsized


@dataclass(eq=False)
class KernelCall:
    """A call of one of the kernels that tails use. A view among its operands is dense."""

    node: str
    call: Call
    operands: dict[Value, Operand]
    result: Operand
    heap: Buffer | None = None  # for a kernel that sorts

    @property
    def reads(self) -> list[Buffer]:
        return [operand.buffer for operand in self.operands.values()]

    @property
    def writes(self) -> list[Buffer]:
        return [self.result.buffer, *([self.heap] if self.heap else [])]


@dataclass(eq=False)
class Line:
    """A line of C, with `{0}` for its operand: the name of an unsized one, or else its address."""

    node: str
    text: str
    operand: Operand
    is_written: bool = False

    @property
    def reads(self) -> list[Buffer]:
        return [] if self.is_written else [self.operand.buffer]

    @property
    def writes(self) -> list[Buffer]:
        return [self.operand.buffer] if self.is_written else []


@dataclass(eq=False)
class Choice:
    node: str
    condition: Operand
    then: "list[Step]"
    otherwise: "list[Step]"
    writes: tuple[Buffer, ...] = ()

    @property
    def reads(self) -> list[Buffer]:
        return [self.condition.buffer]


@dataclass(eq=False)
class Turns:
    node: str
    counter: Buffer
    count: int
    body: "list[Step]"
    reads: tuple[Buffer, ...] = ()
    writes: tuple[Buffer, ...] = ()


Step: TypeAlias = Nest | KernelCall | Line | Choice | Turns


def blocks_in(step: Step) -> list[list[Step]]:
    if isinstance(step, Choice):
        return [step.then, step.otherwise]
    return [step.body] if isinstance(step, Turns) else []


def walk(steps: list[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for block in blocks_in(step):
            yield from walk(block)


def unsized_in(step: Step) -> list[Value]:
    """Those that the step or its inner steps read or write."""
    operands: list[Operand] = []
    for inner in walk([step]):
        if isinstance(inner, KernelCall):
            operands += [*inner.operands.values(), inner.result]
        elif isinstance(inner, Line):
            operands.append(inner.operand)
        elif isinstance(inner, Choice):
            operands.append(inner.condition)
    return list(dict.fromkeys(each.value for each in operands if isinstance(each, Unsized)))
