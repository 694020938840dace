"""Values that look for trouble. The likeliest to find it come first, as large models get few."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from surgery.core.graph import Array
from surgery.core.values.bounds import Bounds

# The values for a shape, given what the input can hold. They are then fitted to that.
Fill: TypeAlias = Callable[[tuple[int, ...], np.random.Generator, Bounds], Array]

LARGEST_WHOLE = 2**62
# Past each of these some arithmetic wraps or rounds: 8 and 16 bits, float32's 24, and 32.
WHOLE_LIMITS = (12, 400, 50_000, 2**25, 2**31 - 1)
SOME_COLUMNS = (
    *(slice(1, None), slice(None, -1), slice(1), slice(-1, None)),
    *(slice(start, None, 2) for start in (0, 1)),
)
REACHED_LEVEL = 100  # values in the thousands go far past a smaller one, even behind a layer


class Pattern(NamedTuple):
    label: str
    fill: Fill
    inputs: Literal["all", "real", "counted"] = "all"  # the others get ordinary values
    is_random: bool = True
    columns: slice | None = None  # only these are filled, and with no regard to the readers


def patterns(new_levels: Sequence[float]) -> Iterator[Pattern]:
    """`new_levels` are the thresholds that only one of the two models has."""
    yield ZEROS
    yield Pattern("small whole numbers", _drawn_from([-2, -1, 0, 0, 1, 1, 2]))
    yield Pattern("values of every size", _of_every_size, "real")
    yield Pattern("whole numbers from the whole range", _whole_range, "counted")
    yield Pattern("pixel values", _drawn_from(range(256)), "real")
    yield Pattern("values in the thousands", _scaled(3000), "real")
    if new_levels:
        yield Pattern("values around the thresholds", _around(new_levels))
    yield _filled(1)
    yield Pattern("values in the tens", _scaled(25), "real")
    yield Pattern("zeros and ones", _drawn_from([0, 1]))
    yield Pattern("tiny values", _scaled(1e-6), "real")
    yield Pattern("halves", _drawn_from(np.arange(-3.5, 4, 0.5)), "real")
    yield Pattern("rows of zeros", _with_empty_rows)
    yield Pattern("the ends of the range", _ends)
    yield _filled(-1)
    yield from (_filled(value, "real") for value in (0.3, -40, 40, -4000, 4000))
    for limit in WHOLE_LIMITS:
        yield Pattern(f"whole numbers up to {limit:,}", _whole(0, limit), "counted")
        yield Pattern(f"whole numbers within ±{limit:,}", _whole(-limit, limit), "counted")


def in_columns(pattern: Pattern, columns: slice) -> Pattern:
    return pattern._replace(
        label=f"{pattern.label} in some columns", is_random=False, columns=columns
    )


def patterns_around(level: float) -> Iterator[Pattern]:
    yield Pattern(f"values around {level:g}", _around([level]))
    yield from map(_filled, sides_of(level))
    if abs(level) > REACHED_LEVEL:
        yield Pattern(f"values far past ±{abs(level):g}", _scaled(30 * abs(level)), "real")


def among_splits(levels: Sequence[Array]) -> Pattern:
    """Each column on one of its own levels, or just to either side, so that trees are walked."""

    def fill(shape: tuple[int, ...], rng: np.random.Generator, _: Bounds) -> Array:
        columns = [rng.choice(each if each.size else [0.0], shape[:-1]) for each in levels]
        drawn = np.stack(columns, -1).astype(np.float32)
        step = np.maximum(np.spacing(abs(drawn)), np.finfo(np.float32).tiny)  # never a denormal
        return np.asarray(drawn + step * rng.choice([-1, 0, 1, -1e4, 1e4], shape))

    return Pattern("values at the trees' thresholds", fill)


def with_gaps(pattern: Pattern) -> Pattern:
    def fill(shape: tuple[int, ...], rng: np.random.Generator, limits: Bounds) -> Array:
        return np.where(rng.random(shape) < 0.2, np.nan, pattern.fill(shape, rng, limits))

    return pattern._replace(label=f"{pattern.label}, with NaN for some", fill=fill)


def _filled(value: float, inputs: Literal["all", "real"] = "all") -> Pattern:
    label = f"values that are all {value:.7g}"
    return Pattern(label, lambda shape, *_: np.full(shape, float(value)), inputs, is_random=False)


def _ramp(sign: int) -> Fill:
    return lambda shape, *_: sign * np.linspace(0.1, 4, math.prod(shape)).reshape(shape)


ZEROS = _filled(0)
ORDINARY = Pattern("ordinary values", lambda shape, rng, _: rng.standard_normal(shape), "real")
# The last entry of each axis is then its largest or its smallest, which shows where a slice ends.
RAMPS = Pattern("rising values", _ramp(1)), Pattern("falling values", _ramp(-1))


def _drawn_from(values: Sequence[float] | Array) -> Fill:
    choices = np.array(values, np.float64)
    return lambda shape, rng, _: np.asarray(choices[rng.integers(len(choices), size=shape)])


def _scaled(scale: float) -> Fill:
    return lambda shape, rng, _: np.asarray(rng.standard_normal(shape, np.float32) * scale)


def _of_every_size(shape: tuple[int, ...], rng: np.random.Generator, _: Bounds) -> Array:
    exponents = rng.integers(-12, 12, shape, np.int8)
    return np.asarray(np.ldexp(rng.standard_normal(shape, np.float32), exponents))


def _with_empty_rows(shape: tuple[int, ...], rng: np.random.Generator, _: Bounds) -> Array:
    kept = rng.integers(2, size=(*shape[:-1], 1) if shape else ())
    return np.asarray(rng.standard_normal(shape, np.float32) * kept)


def _whole(low: int, high: int) -> Fill:
    def fill(shape: tuple[int, ...], rng: np.random.Generator, limits: Bounds) -> Array:
        least, most = math.ceil(max(low, limits.low)), math.floor(max(min(high, limits.high), low))
        return np.asarray(rng.integers(min(least, most), most, shape, endpoint=True))

    return fill


_whole_range = _whole(-LARGEST_WHOLE, LARGEST_WHOLE)


def _ends(shape: tuple[int, ...], rng: np.random.Generator, limits: Bounds) -> Array:
    ends = [end for end in (limits.low, limits.high) if abs(end) < 2**53]
    return _drawn_from(ends or [-1, 1])(shape, rng, limits)


def sides_of(threshold: float) -> list[float]:
    """Far enough for a clipped value to show, and for a whole number to be another."""
    step = abs(threshold) / 8
    if threshold == round(threshold):
        step = max(step, 1)
    return [threshold - step, threshold, threshold + step]


def _around(thresholds: Sequence[float]) -> Fill:
    return _drawn_from([0, *(value for threshold in thresholds for value in sides_of(threshold))])
