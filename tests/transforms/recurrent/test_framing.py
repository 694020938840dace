"""Convolutions, pools and shifts stream. The judge is onnxruntime on one long sequence."""

import json
import math

import numpy as np
import onnx
import pytest

from surgery import SurgeryError, apply, fix
from surgery.testing import parse
from surgery.transforms.recurrent.framing import history
from surgery.transforms.recurrent.step_recurrent import StepRecurrent
from tests.emit.hosts import start, written
from tests.robustness.judge import runner
from tests.support import SAMPLES, run_onnx
from tests.transforms.recurrent.sequence_networks import CHANNELS, NetworkMaker

TCN = SAMPLES / "tcn.onnx"


class Streamed:
    """A result, driven as its manifest says."""

    def __init__(self, model, **options):
        self.run = apply("streaming", model, **options)
        (self.manifest,) = (
            json.loads(v) for k, v in self.run.contents().items() if "manifest" in k
        )
        self.frames = self.manifest["frames"]

    def answers(self, x, **held):
        call, wires = runner(self.run.model()), self.manifest["state"]
        state = {w["input"]: np.full(w["shape"], w["initial"], w["dtype"]) for w in wires}
        axis, count = self.frames["x"]["axis"], self.frames["x"]["per_call"]
        for part in np.split(x, x.shape[axis] // count, axis):
            values = call({"x": part, **held, **state})
            state = {wire["input"]: values[wire["output"]] for wire in wires}
            yield values["y"]

    def assert_follows(self, model, x, **held):
        whole, (axis, _, delay) = run_onnx(model, {"x": x, **held})["y"], self.frames["y"].values()
        # Without its last frames, where the original sees the end of the sequence.
        calls = list(self.answers(x, **held))
        joined = np.concatenate(calls[: len(calls) * 9 // 10 + 1], axis)
        count = min(joined.shape[axis] - delay, whole.shape[axis])
        assert count > whole.shape[axis] / 2
        streamed = joined.take(range(delay, delay + count), axis)
        np.testing.assert_allclose(streamed, whole.take(range(count), axis), atol=1e-4, rtol=1e-4)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def over_time(body, shape="1,2,time", more="", **weights):
    text = f"g (float[{shape}] x {more}) => (y) {{ {body} }}"
    return parse(text, 17, w=(2, 2, 3), **weights)


@pytest.mark.parametrize("seed", range(48))
def test_a_generated_network_gives_the_whole_sequences_frames(seed):
    model = NetworkMaker(seed).model()
    streamed = Streamed(model, params={"steps": 1 + (seed % 3 == 0)}, verify=seed % 12 == 5)
    assert streamed.run.verdict.status == ("verified" if seed % 12 == 5 else "not verified")
    streamed.assert_follows(model, noise(1, CHANNELS, 120 * streamed.frames["x"]["per_call"]))


@pytest.mark.parametrize("language", ["c", "csharp"])
def test_compiled_code_follows_200_frames(language, tmp_path):
    subject, x = written(TCN, tmp_path, "streaming"), noise(1, 16, 200)
    call, answers = runner(onnx.load(subject.model)), []
    with start(language, subject) as host:
        state = host.reset(subject)
        for frame in np.split(x, 200, 2):
            shaped = {s.input.name: state[s.input.name].reshape(s.shape) for s in subject.states}
            outputs = call(shaped | {"x": frame})
            state = host.carry(subject, outputs)
            answers.append(outputs["y"])
    np.testing.assert_allclose(np.hstack(answers), run_onnx(TCN, {"x": x})["y"], atol=1e-4)


def test_readers_of_one_tensor_share_the_smallest_buffer():
    model = over_time(
        "a = Conv<pads=[2,0]>(x, w) b = Conv<pads=[6,0], dilations=[3]>(x, w) y = Mul(a, b)"
    )
    assert [wire["shape"] for wire in Streamed(model).manifest["state"]] == [[1, 2, 6]]


def test_a_stride_and_a_delay_are_said():
    streamed = Streamed(over_time("a = Conv<pads=[1,1]>(x, w) y = Conv<strides=[2]>(a, w)"))
    assert streamed.frames == {
        "x": {"axis": 2, "per_call": 2, "delay": 0},
        "y": {"axis": 2, "per_call": 1, "delay": 1},
    }
    assert any("leave out its first 1" in note for note in streamed.run.outcome.results[0].notes)


def test_an_input_without_time_reaches_every_frame():
    body = """c = Conv<pads=[2,0]>(x, w) size = Shape(c) each = Expand(voice, size)
        y = Concat<axis=1>(c, each)"""
    model = over_time(body, more=", float[1,2,1] voice")
    Streamed(model).assert_follows(model, noise(1, 2, 20), voice=noise(1, 2, 1))


def test_a_layer_over_frequency_runs_within_each_frame():
    body = """c = Conv<pads=[2,0]>(x, w) bands = Transpose<perm=[1,2,0]>(c)
        both = GRU<hidden_size=2, direction="bidirectional">(bands, a, b) y = Tanh(both)"""
    model = over_time(body, a=(2, 6, 1), b=(2, 6, 2))
    Streamed(model, params={"steps": 2}).assert_follows(model, noise(1, 2, 20))


def test_padding_that_is_only_moved_before_its_layer_gives_no_delay():
    """That is how tf2onnx writes a causal Conv1D."""
    body = """p = Pad(x, pads) u = Unsqueeze(p, two) t = Transpose<perm=[0,3,2,1]>(u)
        y = Conv(t, k)"""
    model = over_time(body, "1,time,2", pads=[0, 2, 0, 0, 0, 0], two=[2], k=(2, 2, 1, 3))
    streamed = Streamed(model)
    assert streamed.frames["y"]["delay"] == 0
    streamed.assert_follows(model, noise(1, 20, 2))


@pytest.mark.parametrize("pads", ["2,0", "1,1"])
def test_a_scan_streams_behind_a_convolution(pads):
    body = f"""c = Conv<pads=[{pads}]>(x, w)
        last, y = Scan<num_scan_inputs=1, scan_input_axes=[2], body=b (float[1,2] h, float[1,2] f)
            => (float[1,2] n, float[1,2] o) {{ s = Add(h, f) n = Tanh(s) o = Neg(n) }}>(start, c)"""
    model = over_time(body, start=(1, 2))
    Streamed(model).assert_follows(model, noise(1, 2, 20))


def test_a_forward_layer_over_frequency_is_not_taken_for_time():
    body = """c = Conv<pads=[2,0]>(x, w) bands = Transpose<perm=[1,2,0]>(c)
        y = GRU<hidden_size=2>(bands, a, b)"""
    model = over_time(body, a=(1, 6, 1), b=(1, 6, 2))
    Streamed(model).assert_follows(model, noise(1, 2, 20))


def test_fix_keeps_the_delay_of_a_result(tmp_path):
    apply("streaming", over_time("y = Conv<pads=[1,1]>(x, w)"), tmp_path)
    manifest = fix(tmp_path / "model.onnx", "sentis-2.4").contents()["model.manifest.json"]
    assert json.loads(manifest)["frames"]["y"]["delay"] == 1


def test_a_classifier_that_streams_only_along_frequency_is_asked_about():
    body = "c = Conv<pads=[1,0,1,0]>(x, k) y = Flatten(c)"
    with pytest.raises(SurgeryError, match="time could be axis 2 or 3"):
        Streamed(over_time(body, "1,1,12,6", k=(1, 1, 3, 3)))


def test_the_last_frame_is_the_answer_so_far():
    model = over_time("c = Conv<pads=[2,0]>(x, w) y = Gather<axis=2>(c, last)", last=-1)
    streamed, x = Streamed(model), noise(1, 2, 9)
    assert streamed.run.verdict.status == "verified"
    for count, answer in enumerate(streamed.answers(x), 1):
        np.testing.assert_allclose(answer, run_onnx(model, {"x": x[..., :count]})["y"], atol=1e-5)


@pytest.mark.parametrize(
    ("length", "stride", "head"),
    [
        (20, 1, "f = Flatten(c) y = Softmax(f)"),
        (21, 2, "y = GlobalAveragePool(c)"),
        (20, 2, "y = ReduceMax<axes=[2]>(c)"),
        (5, 1, "y = Sigmoid(c)"),
    ],
)
def test_a_classifier_answers_for_each_window_and_computes_each_frame_once(length, stride, head):
    body = f"a = Conv<strides=[{stride}]>(x, w) r = Relu(a) c = Conv(r, w) {head}"
    model = over_time(body, f"1,2,{length}")
    streamed, x, calls = Streamed(model), noise(1, 2, 40), math.ceil(length / stride)
    assert (streamed.run.verdict.status, streamed.manifest["window"]) == ("verified", length)
    assert streamed.run.outcome.results[0].after.cost.multiply_adds == 2 * 12
    for start_at, answer in enumerate(list(streamed.answers(x))[calls - 1 :]):
        window = x[..., start_at * stride :][..., :length]
        np.testing.assert_allclose(answer, run_onnx(model, {"x": window})["y"], atol=1e-5)


def test_where_time_is_unclear_an_option_names_it():
    model = over_time("y = Conv<pads=[2,2,0,0]>(x, k)", "1,1,6,8", k=(1, 1, 3, 3))
    with pytest.raises(SurgeryError, match="time could be axis 2 or 3"):
        Streamed(model)
    Streamed(model, params={"time_axis": -1}).assert_follows(model, noise(1, 1, 6, 8))


@pytest.mark.parametrize(
    ("rest", "length", "refusal"),
    [
        ("y = GlobalAveragePool(c)", "time", 'GlobalAveragePool "y" pools across time'),
        ("y = GlobalAveragePool(c)", 9, 'Conv "c" depends on where the window begins'),
        ("y = Softmax(c)", "time", 'Softmax "y" weighs the steps'),
        ("t = Transpose<perm=[0,2,1]>(c) y = MatMul(t, c)", "time", 'MatMul "y"'),
        ("y = CumSum<reverse=1>(c, two)", "time", 'CumSum "y"'),
        ('y = Pad<mode="reflect">(c, pads)', "time", 'Pad "y"'),
        ("y = AveragePool<kernel_shape=[3], pads=[2,0]>(c)", "time", "fewer frames at the start"),
        ("y = Add(c, places)", 9, "a different constant for each step"),
        ("e = Gather<axis=2>(c, ends) y = Add(c, e)", "time", "the end of the sequence to every"),
        (
            "d = Conv<pads=[1,1]>(c, w) y = Gather<axis=2>(d, ends)",
            "time",
            "a layer that looks ahead",
        ),
    ],
)
def test_what_needs_the_whole_sequence_is_refused_by_node(rest, length, refusal):
    constants = {"two": 2, "pads": [0, 0, 1, 0, 0, 0], "places": (1, 2, 9), "ends": [-1]}
    with pytest.raises(SurgeryError, match=refusal):
        Streamed(over_time(f"c = Conv<pads=[2,0]>(x, w) {rest}", f"1,2,{length}", **constants))


def test_a_free_batch_has_to_be_fixed_first():
    with pytest.raises(SurgeryError, match="another free size than time"):
        apply([StepRecurrent()], over_time("y = Conv<pads=[2,0]>(x, w)", "batch,2,time"))


def test_verification_outlasts_the_longest_buffer(monkeypatch):
    """A fault in the oldest frame of a buffer shows only after as many calls as it holds."""
    finish = history.Buffers.finish

    def forget_the_oldest(self):
        for requests in self._requests.values():
            requests[:] = [request._replace(back=request.back + 1) for request in requests]
        finish(self)

    monkeypatch.setattr(history.Buffers, "finish", forget_the_oldest)
    model = over_time(
        "p = Pad(x, pads) y = Slice(p, zero, end, two)",
        pads=[0, 0, 40, 0, 0, 0],
        zero=[0],
        end=[-40],
        two=[2],
    )
    assert apply([StepRecurrent()], model).verdict.status == "differs"


def test_fix_streams_and_repairs_in_one_run():
    run = fix(TCN, "tflite-micro", stream=True, inputs={"x": noise(1, 16, 30)})
    assert (run.succeeded, run.verdict.status) == (True, "verified")
    assert run.outcome.results[0].after.inputs[0].shape == (1, 16, 1)
