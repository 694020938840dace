"""A flipped tie is excused and a fault is not, by each of the three that compare two runtimes.

The other runtime is played by the same graph with other constants.
"""

import numpy as np
import pytest

from surgery.core.contract.bundle import write_bundle
from surgery.core.contract.changes import Chain, Renamed
from surgery.core.contract.emitters import Emission, Mismatch
from surgery.core.contract.state import Streamed, TimeAxis
from surgery.core.files.load import from_proto
from surgery.core.graph import Constant
from surgery.core.graph.nodes import redirect
from surgery.core.values.bounds import Bounds
from surgery.emit.lowering import lower
from surgery.emit.python import emitter
from surgery.emit.tflite import translation
from surgery.emit.tflite.conversion import convert
from surgery.emit.tflite.reference import EmittedReference
from surgery.testing import parse
from surgery.tflite.interpreters import LiteRt
from surgery.verification.agreement import TIE_NOTE
from surgery.verification.equivalence import Equivalence
from surgery.verification.executor import Executor

ONES = np.ones((1, 4), np.float32)
ROUNDING, FAULT = 1e-6, 1e-2
CONSTANTS = {
    **dict.fromkeys(("k", "k2"), np.float32(0)),
    **dict.fromkeys(("one", "edge", "gain"), np.float32(1)),
    "big": np.float32(1e6),
    "third": np.float32(1 / 3),
    "thousand": np.float32(1e3),
    "mask": np.float32([0, 0, 0, -1e8]),
    "first": np.int64([1]),
}


def second_by(shift):
    return [0, shift, 0, 0]


STEP = "d = Greater(h, edge) f = Cast<to=1>(d)"
THRESHOLD = f"{STEP} y = Mul(f, gain)"
BYPASS = f"{STEP} s = Sub(h, one) m = Mul(s, big) t = Tanh(m) y = Add(f, t)"
TWO_THRESHOLDS = f"{STEP} m = Mul(f, x) g = Add(m, k2) e = Greater(g, one) y = Cast<to=1>(e)"
PEAK = "m = ReduceMax(h) top = Add(m, k2) d = Equal(h, {}) y = Cast<to=1>(d)"
TURNED_PEAK = """m = ReduceMax(h) t = Transpose(h) d = Equal(t, m) f = Cast<to=1>(d)
    y = Transpose(f)"""
PICK = "i = ArgMax<axis=1>({}) f = Cast<to=1>(i)"
MASKED = f"g = Add(h, mask) {PICK.format('g')} y = Mul(f, x)"
BRANCH = """s = ReduceSum<keepdims=0>(x) c = Less(s, big) y = If(c) <
    then_branch = a () => (float[1,4] p) { d = Greater(h, edge) p = Cast<to=1>(d) },
    else_branch = b () => (float[1,4] q) { q = Neg(h) }>"""
FLOORED = "n = Mul(f, gain) r = Floor(n) y = Mul(r, x)"
STEEP = """p = Mul(h, third) s = Sub(p, third) m = Mul(s, thousand) t = Add(m, one)
    d = Greater(t, edge) y = Cast<to=1>(d)"""
LESS_GAIN = {"gain": 1 - ROUNDING}

# What follows `h = Add(x, k)`, and the constants of the other runtime.
TIES = {
    "threshold": (THRESHOLD, {"k": ROUNDING}),
    "two in a row": (TWO_THRESHOLDS, {"k": ROUNDING, "k2": ROUNDING}),
    "peak": (PEAK.format("m"), {"k": second_by(ROUNDING)}),
    "peak in another layout": (TURNED_PEAK, {"k": second_by(ROUNDING)}),
    "cast": ("i = Cast<to=6>(h) y = Cast<to=1>(i)", {"k": -ROUNDING}),
    "masked choice": (MASKED, {"k": second_by(ROUNDING)}),
    "top k": (
        "v, i = TopK(h, first) f = Cast<to=1>(i) m = Add(f, v) y = Mul(m, x)",
        {"k": second_by(ROUNDING)},
    ),
    "in a branch": (BRANCH, {"k": ROUNDING}),
}
FAULTS = {
    "before": (THRESHOLD, {"k": FAULT}),
    "at": (THRESHOLD, {"edge": 1 - ROUNDING}),
    "after": (THRESHOLD, {"k": ROUNDING, "gain": 1 + FAULT}),
    "beside": (BYPASS, {"k": ROUNDING}),
    "between two": (TWO_THRESHOLDS, {"k": ROUNDING, "k2": FAULT}),
    "exact value": ("d = Equal(h, one) y = Cast<to=1>(d)", {"k": ROUNDING}),
    "peak never met": (PEAK.format("top"), {"k2": ROUNDING}),
    "under a mask": (MASKED, {"k": second_by(FAULT)}),
    "cast to a size": (
        "s = ReduceMax<keepdims=0>(h) i = Cast<to=6>(s) f = Cast<to=1>(i) y = Mul(f, x)",
        {"k": -ROUNDING},
    ),
    "on constants": (f"f = Add(one, k) {FLOORED}", LESS_GAIN),
    "on sizes": (f"s = Shape(h) p = Gather(s, first) f = Cast<to=1>(p) {FLOORED}", LESS_GAIN),
    "on a decision": (f"d = Less(h, big) f = Cast<to=1>(d) {FLOORED}", LESS_GAIN),
    "before a branch": (BRANCH, {"k": FAULT}),
    "in a branch": (BRANCH, {"edge": 1 - ROUNDING}),
}


def program_of(nodes, shape="1,4"):
    text = f"g (float[{shape}] x) => (float[{shape}] y) {{ h = Add(x, k) {nodes} }}"
    return from_proto(parse(text, **CONSTANTS))


def with_constants(program, constants):
    twin = program.copy()
    for tensor in twin.graph.all_tensors():
        if tensor.name in constants:
            redirect(tensor, Constant(tensor.name, np.asarray(constants[tensor.name], np.float32)))
    twin.tidy()
    return twin


def verdict_of(original, result, folder, changes=(), calls=1):
    bundles = write_bundle(original, folder / "a.onnx"), write_bundle(result, folder / "b.onnx")
    sample = {"ones": [{"x": ONES.repeat(calls, axis=0)}]}
    with Executor(bundles[0], strict=False) as a, Executor(bundles[1], strict=True) as b:
        b.program.ranges = {
            "x": Bounds(0.5, 2)
        }  # near 0, what these tests add would be no rounding
        return Equivalence(a, Chain(changes), b).verdict(sample)


def by_verification(program, constants, folder, monkeypatch):
    verdict = verdict_of(program, with_constants(program, constants), folder)
    if verdict.status == "differs":
        raise Mismatch(verdict.reason if "on ones" in verdict.reason else "seen only later")
    assert (verdict.status, verdict.notes) == ("verified", (TIE_NOTE,))


def by_the_tail_check(tail, constants, folder, monkeypatch):
    program = from_proto(parse("g (float[1,4] input) => (float[1,4] x) { x = Identity(input) }"))
    program.tail, program.internal_outputs = tail, {"x"}
    monkeypatch.setattr(
        emitter, "lower", lambda tail, **width: lower(with_constants(tail, constants), **width)
    )
    emission = Emission(program, write_bundle(program, folder / "a.onnx"), {}, [[{"input": ONES}]])
    assert emitter.emit_python(emission)["tail_calls_compared"] == 1


def by_the_tflite_check(program, constants, folder, monkeypatch):
    monkeypatch.setattr(
        translation, "convert", lambda own, *rest: convert(with_constants(own, constants), *rest)
    )
    monkeypatch.setattr(translation.Translation, "_blame", lambda _, failure, unfused: failure)
    emission = Emission(program, write_bundle(program, folder / "a.onnx"), {}, [[{"x": ONES}] * 2])
    reference = EmittedReference(emission)
    with reference.executor:
        found = translation.Translation(reference, LiteRt, folder, False, lambda _: None)
        found.find()
    assert f"in the .tflite, {TIE_NOTE}" in found.notes


def cases(table):
    """A .tflite is never made of a branch."""
    return [
        pytest.param(check, *case, id=f"{name} {check.__name__}")
        for check in (by_verification, by_the_tail_check, by_the_tflite_check)
        for name, case in table.items()
        if check is not by_the_tflite_check or case[0] is not BRANCH
    ]


@pytest.fixture
def run(request, tmp_path, monkeypatch):
    def run(check, nodes, constants):
        if check is by_the_tflite_check:
            request.getfixturevalue("real_litert")
        check(program_of(nodes), constants, tmp_path, monkeypatch)

    return run


@pytest.mark.parametrize(("check", "nodes", "constants"), cases(TIES))
def test_a_flipped_tie_is_excused(run, check, nodes, constants):
    run(check, nodes, constants)


@pytest.mark.parametrize(("check", "nodes", "constants"), cases(FAULTS))
def test_a_fault_is_not_excused(run, check, nodes, constants):
    with pytest.raises(Mismatch, match='"y" is off by'):
        run(check, nodes, constants)


@pytest.mark.parametrize(("shift", "status"), [(ROUNDING, "verified"), (FAULT, "differs")])
def test_an_operand_that_the_result_lacks_is_worked_out(tmp_path, shift, status):
    """The large entry sets the scale of `h`, at which the fault would pass for rounding."""
    nodes = "w = Add(h, wide) s = Gather<axis=1>(w, first) d = Greater(s, one) y = Where(d, x, k2)"
    text = f"g (float[1,4] x) => (float[1,4] y) {{ h = Add(x, k) {nodes} }}"
    original = from_proto(parse(text, **CONSTANTS, wide=np.float32([1000, 0, 0, 0])))
    result = with_constants(original, {"k": shift})
    result.find_tensor("s").name, result.find_tensor("y").name = "other", "z"
    assert verdict_of(original, result, tmp_path, [Renamed({"y": "z"})]).status == status


def test_a_tie_is_excused_across_the_calls_of_a_stream(tmp_path):
    axes = dict.fromkeys(("x", "h", "y"), TimeAxis(0))
    result = with_constants(program_of(THRESHOLD), {"k": ROUNDING})
    streamed = Streamed(1, 3, axes, {"x": (1, 4)})
    verdict = verdict_of(program_of(THRESHOLD, "3,4"), result, tmp_path, [streamed], calls=3)
    assert (verdict.status, verdict.notes) == ("verified", (TIE_NOTE,))


def test_a_tie_is_excused_behind_a_layer_that_magnifies_rounding(tmp_path):
    """The operand is then off by more than the tolerance, and by less than its own noise."""
    by_verification(program_of(STEEP), {"k": ROUNDING / 2}, tmp_path, None)
