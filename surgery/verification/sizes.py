"""Sizes for the inputs' free dimensions: ordinary ones, and ones that look for trouble."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from surgery.core.graph import Array, Tensor, Variable
from surgery.core.graph.conventions import BATCH_NAME, TIME_NAME
from surgery.core.program import Port, StateWire

Sizes: TypeAlias = dict[str, int]

BATCHES = (1, 3, 2)
LENGTHS = ((5, 8, 4), (32, 48, 64), (256, 320, 288), (576, 512, 576), (16000, 4096, 8000))
IMAGE_SIDES = ((64, 96, 128), (224, 256, 192), (416, 640, 320))
SEVERAL_DOZEN = 37
STRIDE = 32  # what a network's poolings together divide an image by, as a rule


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


def first_state_shape(wire: StateWire, tensor: Tensor, sizes: Sizes) -> tuple[int, ...]:
    return tuple(map(int, wire.first_shape(shape_at(tensor, sizes))))


def fits(tensor: Tensor, shape: Sequence[int]) -> bool:
    dims = zip(tensor.shape or (), shape, strict=False)
    return tensor.rank in (None, len(shape)) and all(isinstance(d, str) or d == n for d, n in dims)


def batch_symbols(inputs: Sequence[Variable | Port]) -> list[str]:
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


def edge_sizes(usual: Sizes, limits: Sequence[int]) -> Iterator[Sizes]:
    """Variations on sizes that are known to work. `limits` are sizes that the graph mentions."""
    unequal = _unequal(usual, list(usual))
    yield unequal
    yield dict.fromkeys(usual, 1)
    yield _unequal(usual, list(usual)[::-1])
    for size in (*(limit + 1 for limit in limits), SEVERAL_DOZEN):
        yield from (usual | {dim: size} for dim in usual)
    yield from (unequal | {dim: 1} for dim in usual)
    yield {dim: size + 1 if size >= STRIDE else size for dim, size in unequal.items()}
    for size in limits:
        yield from (usual | {dim: size} for dim in usual)


def _unequal(usual: Sizes, order: Sequence[str]) -> Sizes:
    sizes: Sizes = {}
    for dim in order:
        step = STRIDE if usual[dim] >= STRIDE else 1
        size = usual[dim] + step
        while size in sizes.values():
            size += step
        sizes[dim] = size
    return sizes
