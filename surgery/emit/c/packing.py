"""Lays buffers out in one array. Those that are never in use together share their place."""

from collections.abc import Sequence
from typing import NamedTuple


class Tenancy(NamedTuple):
    size: int
    first: int  # the times between which it is in use
    last: int


def pack(rooms: Sequence[Sequence[Tenancy]]) -> list[int]:
    """An offset for each room, whose tenants all start there. The largest go first."""
    offsets: dict[int, int] = {}
    placed: list[tuple[int, Tenancy]] = []
    for index in sorted(range(len(rooms)), key=lambda i: -max(each.size for each in rooms[i])):
        offsets[index] = _first_gap(rooms[index], placed)
        placed += [(offsets[index], tenancy) for tenancy in rooms[index]]
    return [offsets[index] for index in range(len(rooms))]


def _first_gap(room: Sequence[Tenancy], placed: Sequence[tuple[int, Tenancy]]) -> int:
    barred = sorted(
        (start - own.size, start + rival.size)
        for own in room
        for start, rival in placed
        if rival.first <= own.last and own.first <= rival.last
    )
    offset = 0
    for after, before in barred:
        if offset <= after:
            break
        offset = max(offset, before)
    return offset
