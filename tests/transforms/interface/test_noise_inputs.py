import numpy as np
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.core.graph.ops import DRAWS
from surgery.testing import ops, parse, run_verified
from surgery.transforms.interface.noise_inputs import NoiseInputs
from tests.support import dims, names, run_onnx

POLICY = """policy (float[batch,3] logits) => (float[batch,3] action, int64[batch,1] choice) {
    noise = RandomNormalLike<mean=1.0, scale=0.5>(logits)
    action = Add(logits, noise)
    choice = Multinomial<dtype=7>(logits)
}"""


@pytest.mark.parametrize("opset", [9, 18])
def test_each_draw_becomes_an_input_with_the_free_batch(opset):
    result = run_verified(parse(POLICY, opset), NoiseInputs())
    assert not DRAWS & set(ops(result))
    assert names(result.graph.input) == ["logits", "normal_noise", "uniform_noise"]
    assert [dims(info) for info in result.graph.input[1:]] == [["batch", 3], ["batch", 1]]


def test_the_normal_draw_alone_can_become_epsilon():
    result = run_verified(parse(POLICY), NoiseInputs("epsilon", ops=("RandomNormalLike",)))
    assert names(result.graph.input) == ["logits", "epsilon"]
    assert "Multinomial" in ops(result)


def test_even_noise_picks_each_class_as_often_as_it_is_likely():
    logits = np.tile(np.log([0.2, 0.5, 0.3], dtype=np.float32), (1000, 1))
    even = np.linspace(0.0005, 0.9995, 1000, dtype=np.float32)[:, None]
    feeds = {"logits": logits, "normal_noise": logits, "uniform_noise": even}
    choices = run_onnx(run_verified(parse(POLICY), NoiseInputs()), feeds)["choice"]
    assert np.bincount(choices.ravel()).tolist() == [200, 500, 300]


@pytest.mark.parametrize(
    "graph",
    [
        "(float[2,300] x) => (int32[2,4] y) { y = Multinomial<sample_size=4>(x) }",
        "(float[2,1] x) => (int32[2,1] y) { y = Multinomial(x) }",
        "(float[9] x) => (float[9] y) { y = RandomUniformLike<low=-2.0, high=3.0>(x) }",
        "(float[9] x) => (float[9] y) { y = RandomNormal<shape=[9]>() }",
        "(float[99] x) => (float[99] y) { p = Sigmoid(x) y = Bernoulli(p) }",
        "(float[99] x) => (float[99] y) <float r={0.3}, bool on={1}> { y = Dropout(x, r, on) }",
    ],
)
def test_every_kind_of_draw(graph):
    assert len(run_verified(parse(f"g {graph}", 15), NoiseInputs()).graph.input) == 2


def test_a_draw_inside_a_loop_is_refused():
    model = parse("""g (float[4,2] x) => (float[4,2] y) {
        y = Scan<num_scan_inputs=1, body = b (float[2] row) => (float[2] out) {
            out = RandomNormalLike(row)
        }>(x)
    }""")
    with pytest.raises(SurgeryError, match="unroll_recurrent"):
        run_verified(model, NoiseInputs())
