"""The sizes that the user's samples give to inputs that have to be fixed."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from surgery.checker.remedies import is_batch
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.program import Program
from surgery.core.values.bounds import Bounds
from surgery.pipeline.history import History
from surgery.readers.source import Source
from surgery.transforms.recurrent.analysis.layers import Layer
from surgery.verification.samples import LabelledSamples, read_samples


def sample_shapes(
    source: Source, samples: Sequence[Path], ranges: Mapping[str, Bounds], one_a_call: bool
) -> dict[str, tuple[int, ...]]:
    """Where samples disagree, the first decides.

    With `one_a_call`, the rows along a free batch are separate examples, and not its size.
    """
    if not samples:
        return {}
    examples = [trace[0] for trace in samples_of(source, samples, ranges).values()]
    shapes = {name: value.shape for each in reversed(examples) for name, value in each.items()}
    if one_a_call:
        original = source.load()
        return {name: _of_one_example(original, name, shape) for name, shape in shapes.items()}
    return shapes


def samples_of(
    source: Source, samples: Sequence[Path], ranges: Mapping[str, Bounds]
) -> LabelledSamples:
    return read_samples(History(source, source.load(), ranges=ranges).program, samples)


def _of_one_example(program: Program, name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    lengths = {Layer(node).length for node in program.nodes(*RECURRENT_LAYERS)}
    declared = {tensor.name: tensor.shape or () for tensor in program.graph.inputs}
    # A lone axis is as likely a waveform's, unless another input has it as its batch.
    batches = {
        dim
        for dims in declared.values()
        for axis, dim in enumerate(dims)
        if len(dims) > 1 and is_batch(dim, axis) and dim not in lengths
    }
    if not declared[name]:
        return shape
    sizes = zip(declared[name], shape, strict=True)
    return tuple(1 if dim in batches else size for dim, size in sizes)
