"""Lays a tail's buffers out in one array, reusing the room of those that are no longer read."""

from collections.abc import Callable, Collection, Mapping
from typing import Protocol, TypeVar

from surgery.core.base.errors import SurgeryError
from surgery.emit.c.bounds import Bound
from surgery.emit.c.capacities import Capacities, Limits
from surgery.emit.c.packing import Tenancy, pack
from surgery.emit.lowering.statements import VIEW_KERNELS, Call, Lowered, walk
from surgery.emit.lowering.values import LARGEST_INT, Value

CELL_BYTES = 4
MODEST_BYTES = 8 * 2**20
# Tried in order, where the true bounds need more memory than that.
FALLBACKS = [Limits(None, 1000), Limits(None, 300), Limits(None, 100), Limits(1000, 100)]


class Workspace:
    def __init__(
        self, lowered: Lowered, capacities: Capacities, converted_inputs: Collection[Value]
    ) -> None:
        self.capacities = capacities
        self.scratch: Value | None = None  # the heap of the kernels that sort
        self.sizes = {value: capacities.of(value) for value in converted_inputs}
        self._lives = {value: [0, 0] for value in converted_inputs}
        self._trace(lowered)
        tenancies = [[Tenancy(size, *self._lives[value])] for value, size in self.sizes.items()]
        self.offsets = dict(zip(self.sizes, pack(tenancies), strict=True))
        self.cells = max([1, *(at + self.sizes[value] for value, at in self.offsets.items())])
        output_cells = sum(map(capacities.of, lowered.outputs.values()))
        self.total_bytes = CELL_BYTES * (self.cells + output_cells)

    def _trace(self, lowered: Lowered) -> None:
        """Find when each buffer is first written and last read, through any view of it."""
        owners: dict[Value, Value] = {}
        for time, statement in enumerate(walk(lowered.body)):
            for value in statement.reads:
                if life := self._lives.get(owners.get(value, value)):
                    life[1] = time
            if not isinstance(statement, Call):
                continue
            if statement.kernel in VIEW_KERNELS:
                source = statement.reads[0]
                owners[statement.result] = owners.get(source, source)
            elif statement.result not in lowered.outputs.values():
                self._reserve(statement.result, self.capacities.of(statement.result), time)
            length = sorted_length(statement, self.capacities)
            if length is not None:
                self.scratch = self.scratch or Value("int", "scratch")
                self._reserve(self.scratch, length, time)

    def _reserve(self, value: Value, size: int, time: int) -> None:
        self.sizes[value] = max(size, self.sizes.get(value, 0))
        self._lives.setdefault(value, [time, time])[1] = time


def sorted_length(call: Call, capacities: Capacities) -> int | None:
    """The size of the heap that the call needs, if it sorts."""
    if call.kernel == "top_k" and isinstance(call.arguments[1], int):
        return int(capacities.bounds[call.reads[0]].dims[call.arguments[1]].high)
    if call.kernel == "non_max_suppression":
        return int(capacities.bounds[call.reads[1]].dims[2].high)
    return None


class Sized(Protocol):
    @property
    def total_bytes(self) -> int: ...


Layout = TypeVar("Layout", bound=Sized)


def plan_workspace(
    lowered: Lowered, inputs: Mapping[Value, Bound], converted: Collection[Value], asked: Limits
) -> Workspace:
    def lay_out(limits: Limits) -> Workspace:
        return Workspace(lowered, Capacities(lowered, inputs, limits), converted)

    return within_modest_memory(lay_out, asked)


def within_modest_memory(lay_out: Callable[[Limits], Layout], asked: Limits) -> Layout:
    """The true bounds if their memory is modest, or else the loosest limits that help much."""
    choices = []
    for fallback in (Limits(), *FALLBACKS):
        limits = Limits(
            asked.candidates or fallback.candidates, asked.detections or fallback.detections
        )
        choices.append(lay_out(limits))
        if choices[-1].total_bytes <= MODEST_BYTES:
            break
    enough = max(MODEST_BYTES, 2 * choices[-1].total_bytes)
    chosen = next(choice for choice in choices if choice.total_bytes <= enough)
    if chosen.total_bytes > LARGEST_INT:
        raise SurgeryError(
            f"the code would need {chosen.total_bytes / 2**30:.0f} GB in C",
            "set smaller limits, as in --emit c:candidates=500,detections=20",
        )
    return chosen
