"""Pairs of generated models that differ only at an edge, and whether verification notices.

An edit builds one layer, in its sound or its mutated form. It draws its random numbers before it
builds anything that depends on the form, so that both forms get the same ones.
"""

import numpy as np
from onnx import TensorProto

import surgery
from tests.robustness import graphs
from tests.robustness.awkward import FLOAT, INT64, PLAIN, AwkwardMaker
from tests.robustness.graphs import BATCH
from tests.robustness.judge import FLOATS, Judge, runner
from tests.robustness.outcomes import Outcome

CLEAR_DIFFERENCE = 1e-2
WITNESS_STYLES = [style for style in FLOATS if style != "ordinary"] * 8
ATTEMPTS = 20


def unguarded_division(g, x, dims, mutated):
    norm = g.reduce("ReduceL2", x)
    is_safe, quotient = g.op("Greater", norm, g.number(0)), g.op("Div", x, norm)
    if mutated:
        return g.op("Mul", g.cast(is_safe), quotient)
    return g.op("Where", is_safe, quotient, g.number(0))


def sign_of_zero(g, x, dims, mutated):
    if mutated:
        return g.op("Where", g.op("Less", x, g.number(0)), g.number(-1), g.number(1))
    return g.op("Sign", x)


def other_epsilon(g, x, dims, mutated):
    epsilon = g.between(1e-14, 1e-9) * (100 if mutated else 1)
    return g.op("Log", g.op("Add", g.op("Abs", x), g.number(epsilon)))


def empty_mask(g, x, dims, mutated):
    mask = g.mask(dims)
    count = g.reduce("ReduceSum", mask)
    if not mutated:
        count = g.op("Max", count, g.number(1))
    return g.op("Sub", x, g.op("Div", g.reduce("ReduceSum", g.op("Mul", x, mask)), count))


def hole_in_mask(g, x, dims, mutated):
    mask = g.mask(dims)
    if mutated:
        gaps = g.op("CumSum", g.op("Sub", g.number(1), mask), g.constant(len(dims)))
        mask = g.cast(g.op("Less", gaps, g.number(0.5)))
    return g.op("Mul", x, mask)


def last_of_equals(g, x, dims, mutated):
    op = g.pick(["ArgMax", "ArgMin"])
    if not mutated:
        return g.op("Add", x, g.cast(g.op(op, x, axis=-1)))
    from_the_end = g.op(op, g.slice(x, -1, -999, -1, -1), axis=-1)
    return g.op("Add", x, g.cast(g.op("Sub", g.constant(dims[-1] - 1), from_the_end)))


def every_peak(g, x, dims, mutated):
    if mutated:
        return g.cast(g.op("Equal", x, g.reduce("ReduceMax", x)))
    return g.op("Hardmax", x, axis=-1)


def equal_inputs(g, x, dims, mutated):
    other = g.port("other", [BATCH, *dims])
    holds = g.at_least(x, other) if mutated else g.op("Greater", x, other)
    return g.op("Add", x, g.cast(holds))


def equal_integers(g, x, dims, mutated):
    limit = int(g.between(3, 1e6))
    count, bound = g.port("count", [BATCH, *dims], np.int64, landmarks=(limit,)), g.constant(limit)
    holds = g.at_least(count, bound) if mutated else g.op("Greater", count, bound)
    return g.op("Add", x, g.cast(holds))


def shared_rank(g, x, dims, mutated):
    ranks = g.op("TopK", x, g.constant([dims[-1]]), outputs=2)[1]
    if mutated:
        rising = g.op("TopK", x, g.constant([dims[-1]]), outputs=2, largest=0)[1]
        ranks = g.slice(rising, -1, -999, -1, -1)
    return g.cast(ranks)


def other_clip(g, x, dims, mutated):
    bound, is_upper = g.between(5, 3000), g.pick([True, False])
    sound, changed = g.pick([(bound, None), (None, bound), (bound, bound * 1.2)])
    bound = changed if mutated else sound
    if bound is None:
        return g.op("Identity", x)
    return g.op("Clip", x, "", g.number(bound)) if is_upper else g.op("Max", x, g.number(-bound))


def moved_threshold(g, x, dims, mutated):
    threshold, shift = g.between(4, 2000) * g.pick([1, -1]), 1 + g.between(0.01, 0.5)
    is_past = g.op("Greater", x, g.number(threshold * shift if mutated else threshold))
    return g.op("Where", is_past, x, g.op("Neg", x))


def plain_softplus(g, x, dims, mutated):
    if mutated:
        return g.op("Log", g.op("Add", g.op("Exp", x), g.number(1)))
    return g.op("Softplus", x)


def plain_softmax(g, x, dims, mutated):
    if mutated:
        return g.op("Div", g.op("Exp", x), g.reduce("ReduceSum", g.op("Exp", x)))
    return g.op("Softmax", x, axis=-1)


def single_wrap(g, x, dims, mutated):
    period, distance = g.number(g.between(3, 400)), g.op("Abs", x)
    if mutated:
        is_inside = g.op("Less", distance, period)
        return g.op("Where", is_inside, distance, g.op("Sub", distance, period))
    return g.op("Mod", distance, period, fmod=1)


def narrowed_hash(g, x, dims, mutated):
    rows, narrow = g.pick([7, 97, 1000]), g.pick([FLOAT, TensorProto.INT32, TensorProto.INT16])
    table, ids = g.weight(rows), g.ids(dims)
    if mutated:
        ids = g.cast(g.cast(ids, narrow), INT64)
    return g.op("Add", x, g.op("Gather", table, g.op("Mod", ids, g.constant(rows))))


def dropped_wrap(g, x, dims, mutated):
    narrow = g.pick([TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.INT32])
    ids = g.ids(dims)
    return g.op("Add", x, g.cast(ids if mutated else g.cast(ids, narrow)))


def rounded_difference(g, x, dims, mutated):
    ids, step = g.ids(dims), g.constant(g.pick([3, 10, 60]))
    below = g.op("Mul", g.op("Div", ids, step), step)
    if mutated:
        return g.op("Add", x, g.op("Sub", g.cast(ids), g.cast(below)))
    return g.op("Add", x, g.cast(g.op("Sub", ids, below)))


def short_table(g, x, dims, mutated):
    rows = int(g.between(20, 5000))
    last = int(rows * g.rng.uniform(0.5, 0.99))
    table, ids = g.weight(rows), g.ids(dims, limits=(0, rows - 1))
    if mutated:
        ids = g.op("Where", g.op("Less", ids, g.constant(last)), ids, g.constant(0))
    return g.op("Add", x, g.op("Gather", table, ids))


def negative_remainder(g, x, dims, mutated):
    ids, divisor = g.ids(dims), g.constant(g.pick([3, 10, 360]))
    if mutated:
        rest = g.op("Sub", ids, g.op("Mul", g.op("Div", ids, divisor), divisor))
    else:
        rest = g.op("Mod", ids, divisor)
    return g.op("Add", x, g.cast(rest))


def short_window(g, x, dims, mutated):
    length, op = int(g.between(4, 36)), g.pick(["ReduceMean", "ReduceSum", "ReduceMax"])
    sound, changed = g.pick([(length, 2**62), (2**62, length), (length, length + 1)])
    steps = g.port("steps", [BATCH, "time", *dims])
    window = g.slice(steps, 0, changed if mutated else sound, 1)
    return g.op("Add", x, g.reduce(op, window, 1, keepdims=0))


def wrong_size(g, x, dims, mutated):
    steps = g.port("steps", [BATCH, "time", *dims])
    count = g.cast(g.size(steps, 0 if mutated else 1))
    return g.op("Add", x, g.op("Div", g.reduce("ReduceSum", steps, 1, keepdims=0), count))


def single_row(g, x, dims, mutated):
    others = g.op("Sub", g.cast(g.size(x, 0)), g.number(1))
    return g.op("Div", x, others if mutated else g.op("Max", others, g.number(1)))


def capped_size(g, x, dims, mutated):
    cap, count = int(g.between(4, 36)), g.cast(g.size(x, 0))
    return g.op("Div", x, g.op("Min", count, g.number(cap)) if mutated else count)


def odd_length(g, x, dims, mutated):
    steps = g.port("steps", [BATCH, "time", *dims])
    start, end, step = (-2, -(2**62), -2) if mutated else (0, 2**62, 2)
    total = g.reduce("ReduceSum", g.slice(steps, start, end, 1, step), 1, keepdims=0)
    return g.op("Add", x, total)


def rare_condition(g, x):
    threshold, size, key = g.between(6, 3000), int(g.between(4, 40)), int(g.between(2, 1e5))

    def peak():
        return g.op("ReduceMax", g.op("Abs", x), keepdims=0)

    def mode():
        return g.port("mode", [], np.int64, landmarks=(key,))

    return g.pick(
        [
            lambda: g.op("Greater", peak(), g.number(threshold)),
            lambda: g.op("Less", peak(), g.number(1e-3 / threshold)),
            lambda: g.op("Greater", g.size(x, 0), g.constant(size)),
            lambda: g.op("Equal", g.size(x, 0), g.constant(g.pick([1, 7, 25]))),
            lambda: g.op("Equal", mode(), g.constant(key)),
            lambda: g.op("Equal", g.op("Mod", mode(), g.constant(key + 50)), g.constant(key)),
        ]
    )()


def rare_branch(g, x, dims, mutated):
    condition, is_then = rare_condition(g, x), g.pick([True, False])
    branches = [lambda: g.op("Add", x, g.number(2 if mutated else 1)), lambda: g.op("Neg", x)]
    if is_then:
        return g.choice(condition, *branches)
    return g.choice(g.op("Not", condition), *reversed(branches))


def nested_branch(g, x, dims, mutated):
    flag = g.port("flag", [], bool, is_mask=True)
    branches = [lambda: rare_branch(g, x, dims, mutated), lambda: g.op("Abs", x)]
    return g.choice(flag, *branches[:: g.pick([1, -1])])


def bound_in_branch(g, x, dims, mutated):
    condition = rare_condition(g, x)
    return g.choice(condition, lambda: other_clip(g, x, dims, mutated), lambda: g.op("Neg", x))


def slightly_off(g, x, mutated):
    return g.op("Mul", x, g.number(1 + g.between(0.02, 0.5) * mutated))


def huge_columns(g, x, dims, mutated):
    is_huge = g.rng.random(dims) < g.pick([0.1, 0.5, 0.9])
    is_huge.flat[g.rng.integers(is_huge.size)] = True
    offsets = is_huge * g.between(1e4, 1e30) * g.pick([1, -1])
    return g.op("Add", slightly_off(g, x, mutated), g.number(offsets))


def masked_logits(g, x, dims, mutated):
    filler = g.number(g.pick([-1e4, -1e9, -3.4e38, -np.inf]))
    allowed = g.cast(g.mask(dims), TensorProto.BOOL)
    return g.op("Where", allowed, slightly_off(g, x, mutated), filler)


def huge_feature(g, x, dims, mutated):
    scales = np.ones(dims)
    scales.flat[g.rng.integers(scales.size)] = g.between(1e4, 1e12)
    shift = g.between(0.05, 1) * mutated
    return g.op("Add", g.op("Mul", x, g.number(scales)), g.number(shift))


EDITS = {
    "at zero": [unguarded_division, sign_of_zero, other_epsilon, empty_mask, hole_in_mask],
    "at a tie": [last_of_equals, every_peak, equal_inputs, equal_integers, shared_rank],
    "past a bound": [other_clip, moved_threshold, plain_softplus, plain_softmax, single_wrap],
    "for large integers": [
        *(narrowed_hash, dropped_wrap, rounded_difference, short_table, negative_remainder),
    ],
    "at other sizes": [short_window, wrong_size, single_row, capped_size, odd_length],
    "in one branch": [rare_branch, nested_branch, bound_in_branch],
    "beside a huge value": [huge_columns, masked_logits, huge_feature],
}


def build(seed, edit, mutated):
    g = AwkwardMaker(seed)
    x, dims = g.grow(*g.start(), PLAIN, g.pick([0, 1, 1, 2, 3]))
    later_rng, later_count = np.random.default_rng(g.rng.integers(2**32)), g.count + 1000
    x = edit(g, x, dims, mutated)
    g.rng, g.count = later_rng, later_count
    keeps_huge_values = [graphs.reshape, graphs.transpose]
    after = keeps_huge_values if edit in EDITS["beside a huge value"] else PLAIN
    x, dims = g.grow(x, dims, after, g.pick([0, 1, 2]))
    g.output(x, [BATCH, *dims])
    return g.finish(), g.ports


def find_mutant(seed):
    """The kind, the edit, an original, its mutant and a witness; or None if no witness is found."""
    kind = list(EDITS)[seed % len(EDITS)]
    edit = EDITS[kind][seed // len(EDITS) % len(EDITS[kind])]
    for attempt in range(ATTEMPTS):
        original, ports = build([seed, attempt], edit, mutated=False)
        mutant, _ = build([seed, attempt], edit, mutated=True)
        judge, run = Judge(original, ports, CLEAR_DIFFERENCE), runner(mutant)
        if kind != "beside a huge value" and judge.find_witness(run, ["ordinary"] * 3):
            continue
        if witness := judge.find_witness(run, WITNESS_STYLES):
            return kind, edit, original, mutant, witness
    return None


def check_edge_mutant(seed):
    found = find_mutant(seed)
    if found is None:
        return Outcome("not counted", "no witness")
    kind, edit, original, mutant, witness = found
    verdict = surgery.verify(original, mutant)
    if verdict.status == "differs":
        return Outcome(kind, "caught")
    detail = f"{edit.__name__}: {witness.account}"
    is_missed = verdict.status == "verified"
    return Outcome(kind, verdict.status, cause=edit.__name__, detail=detail, failed=is_missed)
