"""Measures what a lossy result loses, and turns that into a verdict."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from surgery.core.analysis.summary import summarise
from surgery.core.base.errors import NativeError, SurgeryError
from surgery.core.contract.accuracy import Accuracy, Examples, Loss, last_tenth
from surgery.core.contract.changes import Oracle, Trace
from surgery.core.graph import Array, Tensor, is_float
from surgery.core.graph.ops import CONVOLUTIONS, PRODUCTS, QUANTISERS, RESHAPES, SOFTMAXES
from surgery.core.program import Program
from surgery.verification.executor import Executor
from surgery.verification.feeds import FeedMaker
from surgery.verification.samples import LabelledSamples
from surgery.verification.sampling import FLAVOURS
from surgery.verification.sizes import bind_sizes, size_choices
from surgery.verification.verdict import Verdict

DRIFT_STEPS = 1000
MOST_ROLLOUTS = 4
MADE_UP_EXAMPLES = 100
MOST_MULTIPLY_ADDS = 10**10  # in one rollout, or in all made-up examples
FEWEST_CALLS = 4  # however large the model
FEWEST_FOR_A_SPREAD = 16  # values
SCALE_LEAP = 20  # beside values this much larger, int8 has about a dozen steps left
CLASS_NAME = re.compile(r"logit|prob|class|label|score", re.IGNORECASE)
LINEAR_HEADS = PRODUCTS | CONVOLUTIONS | {"Add", "GlobalAveragePool", "ReduceMean"}


def find_examples(model: Executor, maker: FeedMaker, samples: LabelledSamples) -> Examples:
    """`samples` are for this model. Inputs that they lack, such as noise, are made up."""
    runs = []
    for sample in samples.values():
        sizes = bind_sizes(model.program.graph.inputs + maker.inputs, sample[0])
        runs.append(maker.completed(sizes, sample))
    made = runs or _make_up(model, maker)
    if not model.program.state:
        made = [[call] for run in made for call in run]
    return Examples(made, made_up=not runs)


def _make_up(model: Executor, maker: FeedMaker) -> list[Trace]:
    """Nothing, if the model runs at none of the usual sizes."""
    program = model.program
    for sizes in size_choices(maker.sized, 0, []):
        try:
            model(maker.ordinary(sizes, "normal", 1), measured_outputs(program))
        except NativeError:
            continue
        if program.state:
            calls = (
                maker.calls_in_a_row if _fills_up(program) else _affordable(program, DRIFT_STEPS)
            )
            return [maker.ordinary(sizes, "normal", calls)]
        calls = _affordable(program, MADE_UP_EXAMPLES)
        return [maker.ordinary(sizes, flavour, calls // 2) for flavour in FLAVOURS[:2]]
    return []


def rollouts(program: Program, runs: Sequence[Trace]) -> list[Trace]:
    """With state, sequences are cut or joined end to end, so that each shows the drift."""
    if not program.state or _fills_up(program):
        return list(runs)
    steps, wired = _affordable(program, DRIFT_STEPS), {wire.input for wire in program.state}
    count = min(math.ceil(sum(map(len, runs)) / steps), len(runs), MOST_ROLLOUTS)
    joined = []
    for start in (index * len(runs) // count for index in range(count)):
        first = runs[start][0]
        alike = [run for run in (*runs[start:], *runs[:start]) if _fits_after(first, run[0])]
        later = itertools.islice(itertools.cycle(itertools.chain(*alike)), 1, steps)
        joined.append([first, *({k: v for k, v in c.items() if k not in wired} for c in later)])
    return joined


def _fits_after(first: dict[str, Array], other: dict[str, Array]) -> bool:
    return all(np.shape(value) == np.shape(first.get(name, value)) for name, value in other.items())


def _fills_up(program: Program) -> bool:
    return any(wire.capacity or wire.growing is not None for wire in program.state)


def _affordable(program: Program, calls: int) -> int:
    work = max(summarise(program).cost.multiply_adds, 1)
    return min(calls, max(MOST_MULTIPLY_ADDS // work, FEWEST_CALLS))


def measured_outputs(program: Program) -> list[str]:
    """The model's own, as a tail's have sizes that depend on the values."""
    state = {wire.output for wire in program.state}
    names = [tensor.name for tensor in program.graph.outputs]
    return [name for name in names if name not in state] or names


def measure(
    program: Program, exact: Oracle, lossy: Oracle, examples: Examples, form: str, file: str
) -> Accuracy:
    """Each oracle carries its own state, so errors add up as they will on the device."""
    names = measured_outputs(program)
    runs = rollouts(program, _measurable(examples.runs, exact, names))
    batches = runs if program.state else [[call for run in runs for call in run]]
    expected, actual = ([oracle(run, names) for run in batches] for oracle in (exact, lossy))
    outputs = {}
    for tensor in (tensor for tensor in program.graph.outputs if tensor.name in names):
        pairs = [
            [
                _aligned(one[tensor.name], other[tensor.name])
                for one, other in zip(*run, strict=True)
            ]
            for run in zip(expected, actual, strict=True)
        ]
        outputs[tensor.name] = _loss(tensor, program, pairs)
    steps = max(map(len, runs)) if program.state else None
    return Accuracy(form, file, len(runs), examples.made_up, steps, outputs)


def _measurable(runs: Sequence[Trace], exact: Oracle, names: list[str]) -> list[Trace]:
    """An empty sample, or an output full of NaN or infinities, would count as free of error."""

    def is_empty(run: Trace) -> bool:
        sizes = [value.size for call in run for value in call.values()]
        if all(sizes):
            return False
        outputs = (call[name] for call in exact(run, names) for name in names)
        return not any(sizes) or not any(output.size for output in outputs)

    def is_spoilt(run: Trace) -> bool:
        if not any(_not_finite(value).any() for call in run for value in call.values()):
            return False
        gaps = (_not_finite(call[name]) for call in exact(run, names) for name in names)
        return any(each.size and each.all() for each in gaps)

    filled = [run for run in runs if not is_empty(run)]
    if runs and not filled:
        message = "the error cannot be measured, as the samples are empty"
        raise SurgeryError(message, "give samples that have no axis of size 0")
    kept = [run for run in filled if not is_spoilt(run)]
    if runs and not kept:
        raise SurgeryError(
            "the error cannot be measured, as NaN or infinities in the samples fill a whole output",
            "fill in the missing values: an empty cell, NA and null are read as NaN",
        )
    return kept


def _not_finite(value: Array) -> Array:
    return ~np.isfinite(value) if is_float(value.dtype) else np.zeros(value.shape, bool)


def _aligned(exact: Array, lossy: Array) -> tuple[Array, Array]:
    """Missing entries count as zeros, and nothing is asked where the exact value is not finite."""
    exact, lossy = np.asarray(exact, float), np.asarray(lossy, float)
    if exact.shape != lossy.shape:
        size = max(exact.size, lossy.size)
        exact, lossy = (np.pad(value.ravel(), (0, size - value.size)) for value in (exact, lossy))
    asked = np.isfinite(exact)
    return np.where(asked, exact, 0), np.where(asked, lossy, 0)


def _loss(tensor: Tensor, program: Program, runs: list[list[tuple[Array, Array]]]) -> Loss:
    calls = [call for run in runs for call in run]
    exact, lossy = (np.concatenate([value.ravel() for value in side]) for side in zip(*calls))  # noqa: B905
    loss = _plain_loss(exact, lossy)
    if (small := _small_values(exact, {call[0].shape for call in calls})) is not None:
        loss = replace(loss, small=_plain_loss(exact[small], lossy[small]))
    if not is_float(tensor.dtype) and tensor.value is None:
        loss = replace(loss, agreed=int((exact == lossy).sum()), choices=exact.size)
    elif (axis := _class_axis(tensor, program)) is not None:
        whole = (call for call in calls if call[0].ndim == tensor.rank)
        same = [one.argmax(axis) == other.argmax(axis) for one, other in whole]
        loss = replace(loss, agreed=int(sum(map(np.sum, same))), choices=sum(map(np.size, same)))
    if program.state:
        late = [(a - b).ravel() for run in runs for a, b in run[-last_tenth(len(run)) :]]
        loss = replace(loss, drift=_rms(np.concatenate(late)))
    return loss


def _plain_loss(exact: Array, lossy: Array) -> Loss:
    errors = np.abs(exact - lossy)
    return Loss(
        _rms(errors),
        _rms(exact),
        _rms(exact - exact.mean()) if exact.size >= FEWEST_FOR_A_SPREAD else _rms(exact),
        float(errors.max(initial=0)),
        float(np.abs(exact).max(initial=0)),
    )


def _small_values(values: Array, shapes: set[tuple[int, ...]]) -> Array | None:
    """Where values lie far below others: logits beside masked ones, or scores beside boxes.

    `values` are those of all calls in a row, and `shapes` those that a call's have.
    """
    sizes = np.abs(values)
    if len(shapes) == 1 and sizes.size:
        sizes = sizes.reshape(-1, *next(iter(shapes)))
    axes = set(range(sizes.ndim))
    peaks_by_channel = (sizes.max(tuple(axes - {axis}), keepdims=True) for axis in axes - {0})
    for peaks in (sizes, *peaks_by_channel):
        levels = np.unique(peaks[peaks > 0])
        leaps = levels[1:] >= SCALE_LEAP * np.maximum(levels[:-1], 1)
        for level in levels[:-1][leaps]:
            small = np.broadcast_to(peaks <= level, sizes.shape).ravel()
            if np.count_nonzero(values[small]) >= FEWEST_FOR_A_SPREAD:
                return small
    return None


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values)))) if values.size else 0.0


def _class_axis(output: Tensor, program: Program) -> int | None:
    """Bare logits are told from other vectors by their name, or as all that a model gives."""
    sizes = enumerate(output.shape or ())
    axes = [axis for axis, size in sizes if isinstance(size, int) and size > 1]
    head = output.producer
    while head and head.op in RESHAPES | QUANTISERS:
        head = head.inputs[0].producer
    if not axes or not head:
        return None
    if head.op in SOFTMAXES:
        is_reshaped = head.outputs[0].shape != output.shape
        return axes[-1] if is_reshaped else head.attrs.get("axis", -1)
    if len(axes) > 1:
        return axes[-1] if "logit" in output.name.lower() else None
    is_sole = len(program.graph.outputs) == 1 and head.op in LINEAR_HEADS
    sums_up = any((t.rank or 0) > 2 and t.rank != output.rank for t in program.graph.inputs)
    return axes[0] if CLASS_NAME.search(output.name) or (is_sole and sums_up) else None


def as_approximate(verdict: Verdict, accuracy: Accuracy, tolerance: float | None) -> Verdict:
    """`verdict` is that of the exact steps. It stands if it is worse."""
    if verdict.status == "approximate" and not verdict.accuracy:  # through the way it was read
        verdict = replace(verdict, notes=(*verdict.notes, verdict.reason))
    verdict = replace(verdict, accuracy=(*verdict.accuracy, accuracy))
    if verdict.status == "differs":
        return verdict
    if problem := _beyond_approximate(accuracy, tolerance):
        return replace(verdict, status="differs", reason=f"with {accuracy.form}, {problem}")
    if verdict.status == "not verified":
        return replace(verdict, notes=(*verdict.notes, accuracy.sentence()))
    reason = "; ".join(each.sentence() for each in verdict.accuracy)
    return replace(verdict, status="approximate", reason=reason)


def _beyond_approximate(accuracy: Accuracy, tolerance: float | None) -> str:
    for name, loss in accuracy.outputs.items():
        if not math.isfinite(loss.rms_error):
            return f'"{name}" is not finite where the original is'
        for part in loss.parts:
            if tolerance is not None and part.largest_error > tolerance * part.largest:
                allowed = f"--tolerance allows {tolerance * part.largest:.2g}"
                return f'"{name}" is off by {part.largest_error:.2g}, and {allowed}'
    return ""
