"""Lays a tail's buffers out in one array, reusing the room of those that are no longer read."""

from collections.abc import Collection, Mapping

from surgery.core.base.errors import SurgeryError
from surgery.emit.c.bounds import Bound
from surgery.emit.c.capacities import Capacities, Limits
from surgery.emit.lowering.statements import VIEW_KERNELS, Call, LoweredTail, walk
from surgery.emit.lowering.values import LARGEST_INT, Value

CELL_BYTES = 4
MODEST_BYTES = 8 * 2**20
# Tried in order, where the true bounds need more memory than that.
FALLBACKS = [Limits(None, 1000), Limits(None, 300), Limits(None, 100), Limits(1000, 100)]


class Workspace:
    def __init__(
        self, lowered: LoweredTail, capacities: Capacities, converted_inputs: Collection[Value]
    ) -> None:
        self.capacities = capacities
        self.scratch: Value | None = None  # the heap of the kernels that sort
        self.sizes = {value: capacities.of(value) for value in converted_inputs}
        self._lives = {value: [0, 0] for value in converted_inputs}
        self._trace(lowered)
        self.offsets: dict[Value, int] = {}
        for value in sorted(self.sizes, key=self.sizes.__getitem__, reverse=True):
            self.offsets[value] = self._first_gap(value)
        self.cells = max([1, *(at + self.sizes[value] for value, at in self.offsets.items())])
        output_cells = sum(map(capacities.of, lowered.outputs.values()))
        self.total_bytes = CELL_BYTES * (self.cells + output_cells)

    def _trace(self, lowered: LoweredTail) -> None:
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
            length = self._sorted_length(statement)
            if length is not None:
                self.scratch = self.scratch or Value("int", "scratch")
                self._reserve(self.scratch, length, time)

    def _reserve(self, value: Value, size: int, time: int) -> None:
        self.sizes[value] = max(size, self.sizes.get(value, 0))
        self._lives.setdefault(value, [time, time])[1] = time

    def _sorted_length(self, call: Call) -> int | None:
        if call.kernel == "top_k" and isinstance(call.arguments[1], int):
            return int(self.capacities.bounds[call.reads[0]].dims[call.arguments[1]].high)
        if call.kernel == "non_max_suppression":
            return int(self.capacities.bounds[call.reads[1]].dims[2].high)
        return None

    def _first_gap(self, value: Value) -> int:
        first, last = self._lives[value]
        rivals = [
            v for v in self.offsets if self._lives[v][0] <= last and first <= self._lives[v][1]
        ]
        offset = 0
        for rival in sorted(rivals, key=self.offsets.__getitem__):
            if offset + self.sizes[value] <= self.offsets[rival]:
                break
            offset = max(offset, self.offsets[rival] + self.sizes[rival])
        return offset


def plan_workspace(
    lowered: LoweredTail, inputs: Mapping[Value, Bound], converted: Collection[Value], asked: Limits
) -> Workspace:
    """The true bounds if their memory is modest, or else the loosest limits that help much."""
    choices = []
    for fallback in (Limits(), *FALLBACKS):
        limits = Limits(
            asked.candidates or fallback.candidates, asked.detections or fallback.detections
        )
        choices.append(Workspace(lowered, Capacities(lowered, inputs, limits), converted))
        if choices[-1].total_bytes <= MODEST_BYTES:
            break
    enough = max(MODEST_BYTES, 2 * choices[-1].total_bytes)
    chosen = next(choice for choice in choices if choice.total_bytes <= enough)
    if chosen.total_bytes > LARGEST_INT:
        raise SurgeryError(
            f"the tail would need {chosen.total_bytes / 2**30:.0f} GB in C",
            "set smaller limits, as in --emit c:candidates=500,detections=20",
        )
    return chosen
