"""What inputs are said to hold: reading that, and following it through changes of interface."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from surgery.core.base.errors import NativeError, SurgeryError
from surgery.core.config.document import Item
from surgery.core.config.options import read_value
from surgery.core.contract.changes import Chain, Change, Converted, Trace
from surgery.core.graph import Array, is_float
from surgery.core.program import Port
from surgery.core.values.bounds import Bounds

HOW_TO_WRITE = "write it as 0:255, or as [0, 255]; leave an end out, as in 0:, if there is none"


def read_ranges(item: Item) -> dict[str, Bounds]:
    return {name: _read_range(entry) for name, entry in item.as_mapping().items()}


def plain_ranges(ranges: Mapping[str, Bounds]) -> dict[str, list[float | None]]:
    return {
        name: [end if math.isfinite(end) else None for end in (bounds.low, bounds.high)]
        for name, bounds in ranges.items()
    }


def _read_range(item: Item) -> Bounds:
    ends = item.as_list()
    if isinstance(item.value, str):
        ends = [Item(text.strip() or None, item.where) for text in item.value.split(":")]
    if len(ends) != 2:
        raise item.error("a range is its lowest and its highest value", HOW_TO_WRITE)
    low, high = (read_value(float | None, end) for end in ends)
    bounds = Bounds(-math.inf if low is None else low, math.inf if high is None else high)
    if not bounds.low <= bounds.high or math.inf in (bounds.low, -bounds.high):
        raise item.error(f"no value lies from {bounds.low:g} to {bounds.high:g}", HOW_TO_WRITE)
    return bounds


def for_input(bounds: Bounds, port: Port) -> Bounds:
    """The part of a range that the input's type can hold."""
    if port.dtype is None or is_float(port.dtype):
        return bounds
    if port.dtype.kind not in "biu":
        raise SurgeryError(f"{port} holds no numbers, so it has no range", "leave that range out")
    least, most = (0, 1) if port.dtype.kind == "b" else _limits(port)
    low, high = math.ceil(max(bounds.low, least)), math.floor(min(bounds.high, most))
    if low > high:
        message = f"{port} cannot hold a value from {bounds.low:g} to {bounds.high:g}"
        raise SurgeryError(message, "correct that range")
    return Bounds(low, high, whole=True)


def carry_ranges(
    ranges: Mapping[str, Bounds], inputs: Sequence[Port], change: Change
) -> dict[str, Bounds]:
    """The ranges of the new inputs. A conversion that can be undone keeps ends at the ends."""
    ranged = [port for port in inputs if port.name in ranges]
    ends = [
        {port.name: _filled(port, ranges[port.name].low) for port in ranged},
        {port.name: _filled(port, ranges[port.name].high) for port in ranged},
    ]
    try:
        with np.errstate(all="ignore"):
            low, high = (change.carry([feeds], _knows_nothing)[0] for feeds in ends)
            if not all(map(_comes_back, (low, high), ends, (change, change))):
                return {name: ranges[name] for name in low if low[name] is ends[0].get(name)}
    except (NativeError, LookupError, ValueError):
        return {}
    carried = {}
    for name in low:
        if low[name] is ends[0].get(name):
            carried[name] = ranges[name]
        elif (both := np.concatenate([low[name].ravel(), high[name].ravel()])).size:
            finite = name not in ranges or ranges[name].finite
            carried[name] = Bounds(both.min().item(), both.max().item(), finite=finite)
    return {name: bounds for name, bounds in carried.items() if bounds.low <= bounds.high}


def _comes_back(carried: dict[str, Array], given: dict[str, Array], change: Change) -> bool:
    """Whether the old interface gets `given` again, as it does not after a cast that wraps."""
    seen: dict[str, Array] = {}

    def spy(feeds: Trace, wanted: Sequence[str]) -> Trace:
        seen.update(feeds[0])
        return _knows_nothing(feeds, wanted)

    if any(isinstance(each, Converted) for each in Chain([change]).flat()):
        change.adapt(spy)([carried], [])
    pairs = [(seen[name].astype(float), given[name].astype(float)) for name in seen.keys() & given]
    return all(np.allclose(back, sent, rtol=0.01, atol=0.01) for back, sent in pairs)


def _filled(port: Port, value: float) -> Array:
    shape = [dim if isinstance(dim, int) else 1 for dim in port.shape or ()]
    with np.errstate(over="ignore"):
        return np.broadcast_to(np.array(value, port.dtype), shape)


def _limits(port: Port) -> tuple[int, int]:
    limits = np.iinfo(port.dtype or np.int64)
    return limits.min, limits.max


def _knows_nothing(feeds: Trace, wanted: Sequence[str]) -> Trace:
    return [{} for _ in feeds]
