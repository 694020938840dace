"""Decides which results are stored, which overwrite their input, and where each buffer lies."""

from collections import Counter
from dataclasses import dataclass

from surgery.emit.c.model import planes, products
from surgery.emit.c.model.steps import Nest, Step, Turns, blocks_in, walk
from surgery.emit.c.model.views import Buffer, View
from surgery.emit.c.packing import Tenancy, pack
from surgery.emit.lowering.values import Value


@dataclass(frozen=True)
class Scratch:
    offsets: dict[Buffer, int]
    cells: int
    by_node: dict[str, int]  # the cells that are in use while each node is computed


def lay_out(steps: list[Step]) -> Scratch:
    """It also settles each nest's stores and staging, and drops the nests that nothing reads."""
    while _drop_unread(steps, {buffer for step in walk(steps) for buffer in step.reads}):
        pass
    order = list(walk(steps))
    lives = _lives(order)
    writers = Counter(buffer for step in order for buffer in _written(step))
    rooms = {buffer: [buffer] for buffer in lives}  # those in one list start at the same place
    for time, step in enumerate(order):
        if not isinstance(step, Nest):
            continue
        dying = {buffer for buffer in step.reads if buffer in lives and lives[buffer][1] == time}
        for result in step.stored:
            is_new = result.buffer in lives and writers[result.buffer] == 1 and result.is_whole
            if is_new and (source := _overwritten(step, result, dying)):
                dying.remove(source)
                rooms[source].append(result.buffer)
                rooms[result.buffer] = rooms[source]
        if size := products.staging_size(step) or planes.staging_size(step):
            step.staging = Buffer(Value("float", "staged"), size)
            lives[step.staging], rooms[step.staging] = (time, time), [step.staging]
    distinct = list({id(room): room for room in rooms.values()}.values())
    places = pack([[Tenancy(buffer.size, *lives[buffer]) for buffer in room] for room in distinct])
    offsets = {buffer: at for room, at in zip(distinct, places, strict=True) for buffer in room}
    cells = max((offset + buffer.size for buffer, offset in offsets.items()), default=0)
    return Scratch(offsets, cells, _use_by_node(order, lives, offsets))


def _drop_unread(steps: list[Step], read: set[Buffer]) -> bool:
    """Tell whether anything went. A result loses its reader where an empty tensor is made of it."""
    dropped = False
    for step in list(steps):
        if isinstance(step, Nest):
            kept = (view for view in step.results if view.buffer in read or view.buffer.home)
            step.stored = list(dict.fromkeys(kept))
            dropped |= step.drop_unstored()
            if not step.stored:
                steps.remove(step)
        for block in blocks_in(step):
            dropped |= _drop_unread(block, read)
    return dropped


def _written(step: Step) -> list[Buffer]:
    return [view.buffer for view in step.stored] if isinstance(step, Nest) else list(step.writes)


def _lives(order: list[Step]) -> dict[Buffer, tuple[int, int]]:
    """When each buffer of the scratch is first and last used. A loop uses it up to its end."""
    lives: dict[Buffer, tuple[int, int]] = {}
    for time, step in enumerate(order):
        for buffer in (each for each in (*step.reads, *_written(step)) if each.is_scratch):
            lives[buffer] = lives.get(buffer, (time, time))[0], time
    for start, loop in enumerate(order):
        if isinstance(loop, Turns):
            end = start + len(list(walk(loop.body))) + 1
            for buffer, (first, last) in lives.items():
                if first < start < last < end:
                    lives[buffer] = first, end
    return lives


def _overwritten(nest: Nest, result: View, dying: set[Buffer]) -> Buffer | None:
    """A buffer whose entries the nest has read by the time that it writes the result over them."""
    views = [*nest.head_reads, *nest.loads]
    readings = Counter(view.buffer for view in views)
    free = [v for v in views if v.buffer in dying and readings[v.buffer] == 1 and v.is_whole]
    if same := next((view for view in free if view in nest.loads), None):
        return same.buffer
    source = products.overwritable(nest) or planes.overwritable(nest)
    if source and not nest.is_in_place and any(view.buffer is source for view in free):
        nest.is_in_place = True
        return source
    return None


def _use_by_node(
    order: list[Step], lives: dict[Buffer, tuple[int, int]], offsets: dict[Buffer, int]
) -> dict[str, int]:
    use: dict[str, int] = {}
    for time, step in enumerate(order):
        own = [b for b in (*step.reads, *_written(step)) if b in lives and lives[b][1] >= time]
        by_place = {offsets[buffer]: buffer.size for buffer in sorted(own, key=lambda b: b.size)}
        use[step.node] = max(use.get(step.node, 0), sum(by_place.values()))
    return use
