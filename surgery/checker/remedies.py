"""Fixes that rules of every family need."""

from collections.abc import Iterable
from copy import copy
from itertools import pairwise

from surgery.checker.findings import Fix, Phase
from surgery.checker.target import Target
from surgery.core.base.errors import listing
from surgery.core.graph import Dim, Shape, Variable, is_named, show_shape
from surgery.core.graph.conventions import BATCH_NAME, TIME_NAME
from surgery.core.graph.symbols import public_name
from surgery.core.program import Program
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.interface.noise_inputs import NoiseInputs
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.optimise.storage import Resave

GIVE_SIZES = "give the sizes with --inputs SAMPLE.npz, --shape NAME=1,3,416,416 or --dim NAME=N"
MERGE_AXES = "merge neighbouring axes in the model's source, and export it again"


def first_of(*fixes: Fix | None) -> Fix | None:
    """One fix that tries these in turn."""
    options = [copy(option) for fix in fixes if fix for option in fix.alternatives()]
    for option, fallback in pairwise(options):
        option.otherwise = fallback
    return options[0] if options else None


def fold() -> Fix:
    return Fix(FoldConstants(), phase=Phase.FOLD)


def resave() -> Fix:
    return Fix(Resave(), phase=Phase.FOLD)


def noise_as_input() -> Fix:
    effect = "the caller fills a new input with fresh noise for each draw"
    return Fix(NoiseInputs(), safety="interface", phase=Phase.STATE, effect=effect)


def is_batch(dim: Dim, axis: int) -> bool:
    """Whether a dimension of an input is its free batch."""
    if isinstance(dim, int):
        return False
    if not is_named(dim):
        return axis == 0
    name = str(public_name(dim))
    return bool(BATCH_NAME.fullmatch(name)) or (axis == 0 and not TIME_NAME.fullmatch(name))


def settle_shapes(
    program: Program,
    target: Target,
    inputs: Iterable[Variable] | None = None,
    *,
    keep_batch: bool = False,
) -> Fix | None:
    """Fix the inputs' free sizes as the samples have them. Without a sample the batch becomes 1."""
    shapes = {}
    for tensor in program.graph.inputs if inputs is None else inputs:
        sample = target.sample_shapes.get(tensor.name)
        shape = _settled(tensor, sample, keep_batch or target.free_batch)
        if shape is not None and shape != tensor.shape:
            shapes[tensor.name] = tuple(map(public_name, shape))
    if not shapes:
        return None
    effect = listing(f"{name} must be {show_shape(shape)}" for name, shape in shapes.items())
    spelt = {name: free_as_minus_one(shape) for name, shape in shapes.items()}
    return Fix(FixShapes(shapes=spelt), safety="interface", phase=Phase.PIN, effect=effect)


def free_as_minus_one(shape: Shape) -> tuple[int, ...]:
    """As `fix_shapes` takes it, to which -1 is any size that stays, also one of 0."""
    return tuple(dim if isinstance(dim, int) and dim else -1 for dim in shape)


def _settled(tensor: Variable, sample: tuple[int, ...] | None, keep_batch: bool) -> Shape | None:
    if tensor.shape is None:
        return sample
    if sample is not None and (len(sample) != tensor.rank or 0 in sample):
        sample = None
    dims = list(tensor.shape)
    for axis, dim in enumerate(dims):
        batch = is_batch(dim, axis)
        if isinstance(dim, int) or (batch and keep_batch):
            continue
        if sample or batch:
            dims[axis] = sample[axis] if sample else 1
    return tuple(dims)
