"""Made-up inputs: sizes for the free dimensions, and values that suit each input's role."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, TypeAlias

import numpy as np

from surgery.core.base.errors import NativeError
from surgery.core.graph import Array, Tensor, Variable
from surgery.core.graph.conventions import BATCH_NAME, TIME_NAME
from surgery.core.program import Program
from surgery.verification.budget import can_make_up
from surgery.verification.roles import Role, role_of

Flavour: TypeAlias = Literal["normal", "unit", "gaps", "blocks", "pixels"]
Sizes: TypeAlias = dict[str, int]

FLAVOURS: tuple[Flavour, ...] = ("normal", "unit", "gaps")
# Tried only when the usual ones leave a detector with nothing to report.
DETECTOR_FLAVOURS: tuple[Flavour, ...] = ("blocks", "pixels")
FRACTIONS = {"normal": 0.5, "unit": 0.3, "gaps": 0.05, "blocks": 1e-3, "pixels": 1e-6}
BATCHES = (1, 3, 2)
LENGTHS = ((5, 8, 4), (32, 48, 64), (256, 320, 288), (576, 512, 576), (16000, 4096, 8000))
IMAGE_SIDES = ((64, 96, 128), (224, 256, 192), (416, 640, 320))


def bind_sizes(inputs: Iterable[Variable], feeds: Mapping[str, Array]) -> Sizes:
    """The sizes that `feeds` show. Other batch dimensions follow the first batch among them."""
    inputs = list(inputs)
    sizes: Sizes = {}
    for tensor in (tensor for tensor in inputs if tensor.name in feeds):
        dims = zip(tensor.shape or (), np.shape(feeds[tensor.name]), strict=False)
        sizes |= {dim: size for dim, size in dims if isinstance(dim, str)}
    batches = batch_symbols(inputs)
    batch = next((sizes[dim] for dim in batches if dim in sizes), None)
    return sizes if batch is None else dict.fromkeys(batches, batch) | sizes


def shape_at(tensor: Tensor, sizes: Sizes) -> tuple[int, ...]:
    return tuple(sizes.get(dim, 1) if isinstance(dim, str) else dim for dim in tensor.shape or ())


def fits(tensor: Tensor, shape: Sequence[int]) -> bool:
    dims = zip(tensor.shape or (), shape, strict=False)
    return tensor.rank in (None, len(shape)) and all(isinstance(d, str) or d == n for d, n in dims)


def batch_symbols(inputs: Sequence[Variable]) -> list[str]:
    """Dimensions that are probably the batch. A wrong guess costs only a skipped size."""
    symbols = []
    for tensor in inputs:
        shape = tensor.shape or ()
        free = [dim for dim in shape if isinstance(dim, str)]
        named = [dim for dim in free if BATCH_NAME.fullmatch(dim)]
        # Recurrent state is laid out as [layers, batch, width].
        leading = shape[:2] if len(shape) == 3 and tensor is not inputs[0] else shape[:1]
        unnamed = [
            d for d in free if d in leading and (d.startswith("?") or not TIME_NAME.fullmatch(d))
        ]
        symbols += named or unnamed[:1]
    return symbols


def size_choices(inputs: Sequence[Variable], index: int, known: Sequence[Sizes]) -> Iterator[Sizes]:
    """Sizes to try for the case at `index`, until the original accepts one."""
    batch = dict.fromkeys(batch_symbols(inputs), BATCHES[index % 3])
    ranks = {d: t.rank for t in inputs for d in t.shape or () if isinstance(d, str)}
    choices = []
    for rung, lengths in enumerate(LENGTHS):
        side = IMAGE_SIDES[min(rung, len(IMAGE_SIDES) - 1)][index % 3]
        by_rank = {4: side, 5: side // 4}  # images and volumes
        choices.append({d: by_rank.get(rank or 0, lengths[index % 3]) for d, rank in ranks.items()})
    choices = [sizes | batch for sizes in (*choices, *known)]
    choices += [
        *known,
        dict.fromkeys(ranks, BATCHES[index % 3]),
        choices[0] | dict.fromkeys(batch, 1),
    ]
    yield from {tuple(sorted(sizes.items())): sizes for sizes in choices}.values()


def make_value(
    tensor: Variable, role: Role, sizes: Sizes, flavour: Flavour, rng: np.random.Generator
) -> Array:
    if tensor.dtype is None or tensor.dtype.kind == "O":
        raise NativeError(f'no values can be made up for "{tensor.name}", which is not numeric')
    shape = shape_at(tensor, sizes)
    if not can_make_up([shape]):
        raise NativeError(f'"{tensor.name}" is too large to make up')
    value: Array
    match role.kind:
        case "mask":
            value = _mask(shape, flavour, rng)
        case "fraction":
            value = np.full(shape, FRACTIONS[flavour])
        case "integer":
            value = rng.integers(role.low, role.high, shape, endpoint=True)
        case "choice":
            # The last flavour also tries a value that the model compares with nothing.
            choices = (role.choices[0] // 2,) if flavour == "gaps" else role.choices
            value = np.full(shape, rng.choice(choices))
        case "uniform":
            value = rng.random(shape, np.float32)
        case "signal":
            value = _signal(shape, flavour, rng)
    return np.asarray(value).astype(tensor.dtype, copy=False)


def complete_feeds(program: Program, feeds: Mapping[str, Array]) -> dict[str, Array]:
    """Add values for the inputs that `feeds` lacks, at matching sizes."""
    missing = [tensor for tensor in program.graph.inputs if tensor.name not in feeds]
    if not missing:
        return dict(feeds)
    sizes, rng = bind_sizes(program.graph.inputs, feeds), np.random.default_rng(0)
    return {t.name: make_value(t, role_of(t), sizes, "unit", rng) for t in missing} | dict(feeds)


def _mask(shape: tuple[int, ...], flavour: Flavour, rng: np.random.Generator) -> Array:
    """At most one entry of a row is masked, as a row with no choice left means nothing."""
    if not shape or shape[-1] < 2:
        return np.full(shape, flavour != "unit")
    if flavour == "normal":
        return np.ones(shape)
    return np.arange(shape[-1]) != rng.integers(shape[-1], size=(*shape[:-1], 1))


def _signal(shape: tuple[int, ...], flavour: Flavour, rng: np.random.Generator) -> Array:
    if flavour == "unit":
        return np.asarray(rng.random(shape, np.float32))
    if flavour in DETECTOR_FLAVOURS:
        value = np.asarray(rng.random([min(dim, 12) for dim in shape], np.float32))
        for axis, dim in enumerate(shape):
            value = value.take(np.arange(dim) * value.shape[axis] // max(dim, 1), axis)
        return value * 255 if flavour == "pixels" else value
    value = np.asarray(rng.standard_normal(shape, np.float32))
    if flavour == "gaps" and len(shape) == 3 and shape[1] > 2:
        # Rows of zeros are how padded time steps and absent entities are marked.
        value[:, rng.integers(1, shape[1])] = 0
    return value
