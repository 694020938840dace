"""`fix --target no-runtime`, as a user meets it."""

import json
import os
import re
import runpy
import subprocess

import numpy as np
import onnx
import pytest

import surgery
from benchmarks.cortex_m import board, models
from surgery.core.contract.manifest import Manifest
from surgery.emit.c.model import formulas
from surgery.emit.running.hosts import Subject, TailError
from surgery.testing import findings, parse
from surgery.verification.executor import Executor
from tests.emit.hosts import HOSTS, STRICT, assert_same, build, start
from tests.support import SAMPLES, run_onnx

TARGET = "no-runtime"
FRAMES = np.random.default_rng(0).normal(size=(30, 1, 40)).astype(np.float32)


def fixed(model, folder, name="net", **options):
    """The result, and its code as a host takes it."""
    onnx.save(model, folder / f"{name}.onnx")
    outcome = surgery.fix(folder / f"{name}.onnx", TARGET, folder / "out", **options).outcome
    (result,) = outcome.results
    if not outcome.files:
        return result, None
    bundle = Manifest.read(result.model.with_suffix(".manifest.json")).bundle(folder / "out")
    return result, Subject(Executor(bundle, strict=True).program, bundle.model, is_whole=True)


def wired(model, folder, language, wires):
    """The code of a model whose state is given by `wire_state`'s options."""
    onnx.save(model, folder / "net.onnx")
    recipe, out = folder / "r.yaml", folder / "out"
    recipe.write_text(f"version: 1\ntarget: {TARGET}\nsteps: [wire_state: {wires}]\n")
    surgery.apply(recipe, folder / "net.onnx", out, emit=[language], verify=False)
    bundle = Manifest.read(out / "net.manifest.json").bundle(out)
    return Subject(Executor(bundle, strict=True).program, bundle.model, is_whole=True)


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    return fixed(models.gru_cell(), tmp_path_factory.mktemp("cell"), stream=True, emit=list(HOSTS))


def source_of(subject):
    return subject.model.with_suffix(".c").read_text()


def test_each_language_is_run_before_it_is_handed_over(cell):
    result, subject = cell
    emitted = json.loads(subject.model.with_suffix(".manifest.json").read_text())["emitted"]
    assert result.verdict.status == "verified"
    assert emitted["python"]["ran"]
    assert all(report["ran"] or "no compiler" in report["not_run"] for report in emitted.values())
    code = {path.name for path in subject.model.parent.iterdir()} - {"net.recipe.yaml"}
    assert code == {"net.c", "net.h", "net.py", "Net.cs", "net.onnx", "net.manifest.json"}


@pytest.mark.parametrize("language", HOSTS)
def test_state_is_carried_and_reset(cell, language):
    _, subject = cell
    expected = run_onnx(models.gru_cell(), {"x": FRAMES})["y"]
    with start(language, subject) as host:
        for _ in range(2):
            host.restart(subject)
            found = [host.tail(subject, {"x": frame[None]})["y"] for frame in FRAMES]
            assert_same({"y": np.concatenate(found)}, {"y": expected})


def test_python_needs_only_numpy(cell):
    module = cell[1].model.with_suffix(".py")
    assert set(re.findall(r"^(?:import|from) (\w+)", module.read_text(), re.M)) <= {
        *("base64", "math", "numpy", "typing")
    }
    assert runpy.run_path(module)["Model"]().run({"x": FRAMES[:1]}).keys() == {"y"}


def test_c_has_no_mutable_globals_and_needs_only_libm(cell, tmp_path):
    build("gcc", *STRICT, "-O1", "-c", cell[1].model.with_suffix(".c"), "-o", tmp_path / "net.o")
    listing = subprocess.run(["nm", tmp_path / "net.o"], capture_output=True, text=True, check=True)
    symbols = [line.split()[-2:] for line in listing.stdout.splitlines()]
    assert {kind for kind, _ in symbols} <= set("TtrU")
    assert {name for kind, name in symbols if kind == "T"} == {"net_model_reset", "net_model_step"}
    assert {name for kind, name in symbols if kind == "U"} <= {"expf", "__stack_chk_fail"}


def test_c_is_written_when_no_language_is_named(tmp_path):
    _, subject = fixed(models.mlp(), tmp_path)
    assert "net_model_step" in source_of(subject)


def test_a_layer_over_a_window_stays_a_loop(tmp_path):
    result, subject = fixed(models.lstm_window(), tmp_path)
    assert result.after.ops["LSTM"] == 2
    assert source_of(subject).count("turn < 50") == 2


def test_a_function_is_named_after_its_layer(tmp_path):
    model = parse('g (float[1,4] x) => (y) { ["/actor/fc1/MatMul"] y = MatMul(x, w) }', w=(4, 3))
    assert "static void layer_actor_fc1_mat_mul(" in source_of(fixed(model, tmp_path)[1])


@pytest.mark.parametrize(
    "name", ["sums", "x", "model", "expf", "sigmoid", "c", "i0", "total", "int"]
)
def test_no_tensor_takes_a_name_that_the_code_needs(name, tmp_path):
    body = f"{name} = Conv<pads=[1,1]>(a, w) e = Exp({name}) s = Sigmoid(e) y = Conv(s, w)"
    model = parse(f"g (float[1,3,9] a) => (y, {name}) {{ {body} }}", w=(3, 3, 3))
    result, subject = fixed(model, tmp_path, verify=False)
    feeds = {"a": FRAMES[:1, :, :27].reshape(1, 3, 9)}
    with start("c", subject) as host:
        assert_same(host.tail(subject, feeds), run_onnx(result.model, feeds))


def test_scratch_is_reused_and_layers_work_in_place(tmp_path):
    (footprint,) = fixed(models.mobilenet(), tmp_path, verify=False)[0].footprints
    largest_tensor, padded_channel = 16 * 32 * 32 * 4, 34 * 34 * 4
    assert largest_tensor <= footprint.ram["scratch"] <= largest_tensor + padded_channel


def test_a_large_transposed_convolution_stores_no_zeros(tmp_path):
    text = "g (float[1,20,3,3] x) => (y) { y = ConvTranspose<strides=[2,2]>(x, w) }"
    result, _ = fixed(parse(text, w=(20, 20, 3, 3)), tmp_path, verify=False)
    assert result.footprints[0].flash["weights"] == result.before.cost.weight_bytes


def test_an_assignment_to_a_slice_stores_no_indices(tmp_path):
    text = "g (float[4,6] x, float[4,2] new) => (y) { y = ScatterND(x, at, new) }"
    coordinates = np.stack(np.mgrid[:4, 3:5], axis=-1)
    result, _ = fixed(parse(text, at=coordinates), tmp_path)
    assert (result.verdict.status, result.footprints[0].flash["weights"]) == ("verified", 0)


def test_quantised_weights_stay_int8(tmp_path):
    result, subject = fixed(models.lstm_window(), tmp_path, quantise="weights")
    assert result.verdict.status == "approximate"
    assert result.footprints[0].flash["weights"] < 0.4 * result.before.cost.weight_bytes
    assert "static const int8_t" in source_of(subject)


def test_over_budget_offers_quantising(tmp_path):
    result, _ = fixed(models.mlp(), tmp_path, flash="64K", verify=False)
    (error,) = result.findings
    assert 'the largest layers are MatMul "t3"' in error.message
    assert "--quantise weights would need about 40K, which fits" in error.help


def test_a_detector_needs_no_tail(tmp_path):
    sample = SAMPLES / "detector.npz"
    result, subject = fixed(onnx.load(SAMPLES / "detector.onnx"), tmp_path, inputs=[sample])
    assert (result.verdict.status, result.tail) == ("verified", None)
    assert "detections_shape[3]" in subject.model.with_suffix(".h").read_text()


def test_a_tail_that_was_split_off_is_part_of_the_code(tmp_path):
    recipe = tmp_path / "split.yaml"
    recipe.write_text(f"version: 1\ntarget: {TARGET}\nsteps: [split_tail]\nemit: [c, python]\n")
    model = parse(
        """g (float[6,4] x) => (y) { p = MatMul(x, w) m = Greater(p, zero) at = NonZero(m)
        rows = Transpose(at) y = GatherND(p, rows) }""",
        w=(4, 3),
        zero=np.float32(0),
    )
    onnx.save(model, tmp_path / "net.onnx")
    (result,) = surgery.apply(recipe, tmp_path / "net.onnx", tmp_path / "out").outcome.results
    assert result.tail
    assert result.verdict.status == "verified"
    found = runpy.run_path(tmp_path / "out" / "net.py")["Model"]().run({"x": FRAMES[:6, 0, :4]})
    assert_same(found, run_onnx(model, {"x": FRAMES[:6, 0, :4]}))


@pytest.mark.parametrize("language", HOSTS)
def test_full_state_is_an_error(language, tmp_path):
    model = parse(
        """g (float[2] x, float[2] sum_in, int64[1] n_in) => (y, sum_out, n_out) {
        sum_out = Add(sum_in, x) n_out = Add(n_in, one) count = Cast<to=1>(n_out)
        y = Mul(sum_out, count) }""",
        one=np.int64([1]),
    )
    wires = "{pairs: {sum_in: sum_out, n_in: n_out}, counters: {n_in: 3}}"
    subject = wired(model, tmp_path, language, wires)
    feeds = {"x": np.float32([1, 2])}
    with start(language, subject) as host:
        host.restart(subject)
        assert [host.tail(subject, feeds)["y"][0] for _ in range(3)] == [1, 4, 9]
        for _ in range(2):
            with pytest.raises(TailError):
                host.tail(subject, feeds)


@pytest.mark.parametrize("language", HOSTS)
def test_state_may_be_called_scratch_or_be_read_for_its_shape_alone(language, tmp_path):
    model = parse(
        """g (float[2] x, float[2] scratch, float[2] idle) => (y, total, idle_out) {
        total = Add(scratch, x) size = Shape(idle) y = Reshape(total, size) idle_out = Neg(x) }"""
    )
    subject = wired(model, tmp_path, language, "{pairs: {scratch: total, idle: idle_out}}")
    with start(language, subject) as host:
        host.restart(subject)
        assert [host.tail(subject, {"x": np.float32([1, 2])})["y"][1] for _ in "abc"] == [2, 4, 6]


def test_wrong_c_is_not_handed_over(tmp_path, monkeypatch):
    build("gcc", "--version")
    monkeypatch.setitem(formulas.WITH_A_LIMIT, "maximum_float", "a < b ? 0.01f * a : a")
    result, subject = fixed(models.conv_1d(), tmp_path)
    assert (result.verdict.status, subject) == ("differs", None)
    assert "in the generated C" in result.verdict.reason


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("[bad] y = Asinh(x)", "its op has no form"),
        ("m = Cast<to=9>(k) f = Compress<axis=2>(x, m) [bad] y = Conv(f, w)", "are not known"),
    ],
)
def test_what_cannot_become_code_is_named(nodes, reason):
    model = parse(f"g (float[1,2,5] x, float[5] k) => (float[1,2,N] y) {{ {nodes} }}", w=(2, 2, 1))
    (found,) = findings(model, TARGET, "no-host-code")
    assert (found.node, reason in found.message) == ("bad", True)


def test_a_layer_that_cannot_stay_a_loop_is_unrolled(tmp_path):
    text = "g (float[3,1,2] x) => (float[3,1,1,2] y) { y = RNN<hidden_size=2>(x, w, r) }"
    result, _ = fixed(parse(text, 7, w=(1, 2, 2), r=(1, 2, 2)), tmp_path)
    assert result.verdict.status == "verified"
    assert not result.findings


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (models.gru_cell, {"stream": True}),
        (models.gru_cell, {"stream": True, "quantise": "weights"}),
        (models.lenet, {}),
        (models.mobilenet, {}),
    ],
)
def test_on_a_cortex_m4_it_gives_the_values_and_takes_what_was_said(make, options, tmp_path):
    if not board.is_installed() and not os.environ.get("CI"):
        pytest.skip(f"it needs {', '.join(board.TOOLS)}")
    result, subject = fixed(make(), tmp_path, verify=False, **options)
    rng, (port,) = np.random.default_rng(0), subject.program.inputs
    calls = [{"x": rng.normal(size=port.shape).astype(np.float32)} for _ in range(3)]
    found = board.measure(board.generated(subject.model.with_suffix(".h")), calls)
    bundle = Manifest.read(subject.model.with_suffix(".manifest.json")).bundle(subject.model.parent)
    with Executor(bundle, strict=True) as onnxruntime:
        for have, want in zip(found.outputs, onnxruntime(calls, ["y"]), strict=True):
            assert_same(have, {"y": want["y"].ravel()})
    (said,) = result.footprints
    assert said.flash_bytes == pytest.approx(found.flash, rel=0.05)
    assert said.ram_bytes == pytest.approx(found.ram, rel=0.05)
