"""Chooses a self-test's inputs, and how far each answer may be off.

An answer is the original's. It may be off by the verification's tolerance, and by twice what the
written files are off here, which is what a lossy result needs. Nothing is asked of an answer that
the last bits of the inputs decide, since another device rounds in another way.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.core.base.errors import NativeError, SurgeryError
from surgery.core.contract.changes import Oracle, Trace
from surgery.core.contract.emitters import Emission
from surgery.core.graph import Array, Tensor, is_float
from surgery.core.program import Program
from surgery.emit.lowering.values import is_beyond_32_bits
from surgery.emit.running.state_check import drawn_at_random
from surgery.verification.sampling import complete_feeds
from surgery.verification.sizes import bind_sizes, first_state_shape
from surgery.verification.tolerance import Tolerances

MOST_TRIED = 8
MOST_RUNS = 3
MOST_RUNS_OF_INTEGERS = 16  # a choice tells less than a float does
ANSWERED_CALLS = 6  # of a run with state
MOST_COMPARED = 2048  # values of one output, in one run
NUDGE = 1e-5  # of each float input
LARGEST_COMPARED = 2**24  # past that lie masks' constants, and integers that no float holds
LOOSEST = 0.5  # of an answer's largest value; a check that allows more shows nothing


@dataclass(frozen=True)
class Answer:
    length: int  # of the whole output
    stride: int
    values: Array  # every `stride`th, as floats; NaN where nothing is asked
    allowed: float
    largest: float


@dataclass(frozen=True)
class Call:
    feeds: dict[str, Array]
    answers: dict[str, Answer]


@dataclass(frozen=True)
class Run:
    """From the first state on."""

    calls: list[Call]
    batch: int

    @property
    def answers(self) -> list[Answer]:
        return [answer for call in self.calls for answer in call.answers.values()]

    def is_repeated(self, index: int, name: str) -> bool:
        """Whether an input is as at the call before."""
        calls = self.calls
        return index > 0 and np.array_equal(calls[index].feeds[name], calls[index - 1].feeds[name])

    @property
    def nbytes(self) -> int:
        fed = (
            value.size
            for index, call in enumerate(self.calls)
            for name, value in call.feeds.items()
            if not self.is_repeated(index, name)
        )
        return 4 * (sum(fed) + sum(answer.values.size for answer in self.answers))


def choose_runs(
    emission: Emission,
    written: Oracle,
    budget: int,
    cheaper: Callable[[Trace], Trace | None] = lambda _: None,
) -> list[Run]:
    """The best run whatever its size, and more while all fit in `budget` bytes.

    What `cheaper` makes of a case goes before it, if it tells as much.
    """
    program = emission.program
    random = drawn_at_random(program)
    outputs = [tensor for tensor in varying_outputs(program) if tensor.name not in random]
    wanted = [tensor.name for tensor in outputs]
    most = MOST_RUNS if any(is_float(t.dtype) for t in outputs) else MOST_RUNS_OF_INTEGERS
    cases = [_from_first_state(program, case) for case in _cases(emission)[: max(most, MOST_TRIED)]]
    cases = [*filter(None, map(cheaper, cases)), *cases]
    runs = []
    for case, expected in zip(cases, emission.answers(cases, wanted), strict=True):
        with contextlib.suppress(NativeError):
            runs.append(_run(emission, written, case, expected))
    chosen: list[Run] = []
    for run in sorted(filter(_outputs_shown, runs), key=_rank):
        if not chosen or sum(each.nbytes for each in (*chosen, run)) <= budget:
            chosen.append(run)
    if not chosen:
        raise SurgeryError(
            "the self-test has no answer to ask for: the outputs are constant, empty, random, or "
            "decided by rounding on every input that was tried",
            "pass real inputs with --inputs SAMPLE.npz, or add noise_inputs to a random model",
        )
    return chosen[:most]


def varying_outputs(program: Program) -> list[Tensor]:
    """A constant, such as a policy's version, is right whatever the device computes."""
    return [tensor for tensor in program.outputs if tensor.value is None]


def _cases(emission: Emission) -> list[Trace]:
    """Without state, the calls of a case are unrelated."""
    if emission.program.state:
        return emission.cases
    longest = max(map(len, emission.cases))
    return [[case[index]] for index in range(longest) for case in emission.cases if case[index:]]


def _from_first_state(program: Program, case: Trace) -> Trace:
    """A case may start from a state of the verifier's."""
    wired = {wire.input for wire in program.state}
    first, *later = (
        {k: v for k, v in complete_feeds(program, call).items() if k in call or k not in wired}
        for call in case
    )
    for wire in (wire for wire in program.state if wire.input in first):
        initial = 0 if wire.initial is None else wire.initial
        shape = wire.first_shape(first[wire.input].shape)
        first[wire.input] = np.full(tuple(map(int, shape)), initial, first[wire.input].dtype)
    return [first, *later]


def _run(emission: Emission, written: Oracle, case: Trace, expected: Trace) -> Run:
    program = emission.program
    answered = [index for index, answers in enumerate(expected) if answers][:ANSWERED_CALLS]
    whole = case[: max(answered, default=-1) + 1]
    feeds = [{t.name: np.asarray(call[t.name]) for t in program.inputs} for call in whole]
    if not feeds or any(is_beyond_32_bits(value) for call in feeds for value in call.values()):
        return Run([], 1)
    names = list(dict.fromkeys(name for answers in expected for name in answers))
    actual, nudged = written(feeds, names), written(_nudged(feeds), names)
    calls = [Call(call, {}) for call in feeds]
    tolerances = Tolerances([program], emission.tolerance)
    for name in names:
        known = [index for index in answered if name in expected[index]]
        triples = [(expected[i][name], actual[i][name], nudged[i][name]) for i in known]
        for index, answer in zip(known, _answers(triples, tolerances(name).relative), strict=True):
            if answer:
                calls[index].answers[name] = answer
    return Run(calls, _batch(program, feeds[0]))


def _answers(
    triples: Sequence[tuple[Array, Array, Array]], relative: float
) -> Iterator[Answer | None]:
    """Of one output, given at each call the original's, the written and the nudged values."""
    largest = error = noise = 0.0
    for exact, actual, nudged in triples:
        if np.size(exact) == np.size(actual) == np.size(nudged):
            largest = max(largest, _distance(exact, exact, np.zeros(np.shape(exact))))
            error = max(error, _distance(exact, exact, actual))
            noise = max(noise, _distance(exact, actual, nudged))
    for exact, actual, nudged in triples:
        if not np.size(exact) == np.size(actual) == np.size(nudged):
            yield None
        elif is_float(exact.dtype):
            allowed = max(relative * (largest or 1), noise) + 2 * error
            is_telling = allowed < LOOSEST * (largest or 1)
            yield _answer(exact, allowed, largest, len(triples)) if is_telling else None
        else:
            is_sure = not _distance(exact, exact, actual) and not _distance(exact, actual, nudged)
            yield _answer(exact, 0, largest, len(triples)) if is_sure else None


def _answer(exact: Array, allowed: float, largest: float, calls: int) -> Answer:
    stride = max(math.ceil(exact.size * calls / MOST_COMPARED), 1)
    while math.gcd(stride, exact.size or 1) > 1:  # or it would see only some columns
        stride += 1
    values = np.where(_is_asked(exact), exact.ravel(), np.nan)[::stride].astype(np.float32)
    return Answer(exact.size, stride, values, allowed, largest)


def _is_asked(exact: Array) -> Array:
    return np.abs(exact.ravel().astype(float)) <= LARGEST_COMPARED


def _distance(exact: Array, one: Array, other: Array) -> float:
    asked = _is_asked(exact)
    gaps = np.abs(np.ravel(one)[asked].astype(float) - np.ravel(other)[asked].astype(float))
    return float(np.nan_to_num(gaps, nan=np.inf).max(initial=0))


def _nudged(feeds: Trace) -> Trace:
    """Floats that hold whole numbers may be ids or counts, and stay."""

    def nudge(value: Array) -> Array:
        if not is_float(value.dtype):
            return value
        factors = 1 + NUDGE * np.random.default_rng(0).uniform(-1, 1, value.shape)
        return np.where(value == np.round(value), value, value * factors).astype(value.dtype)

    return [{name: nudge(value) for name, value in call.items()} for call in feeds]


def _batch(program: Program, feeds: dict[str, Array]) -> int:
    """The size of the state's free axes."""
    inputs = {tensor.name: tensor for tensor in program.graph.inputs}
    sizes = bind_sizes(program.graph.inputs, feeds)
    for wire in program.state:
        tensor = inputs[wire.input]
        dims = wire.first_shape(tensor.shape or ())
        for dim, size in zip(dims, first_state_shape(wire, tensor, sizes), strict=True):
            if isinstance(dim, str):
                return size
    return 1


def _outputs_shown(run: Run) -> int:
    answers = (entry for call in run.calls for entry in call.answers.items())
    return len({name for name, answer in answers if np.isfinite(answer.values).any()})


def _rank(run: Run) -> tuple[int, int]:
    """Zeros tell little of the weights. Among equals, samples stay first."""
    shares = [answer.allowed / answer.largest if answer.largest else 1 for answer in run.answers]
    return -_outputs_shown(run), round(math.log10(max(*shares, 1e-3)))
