import numpy as np
import onnx
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.core.base.runtime import old_release
from surgery.core.contract.steps import Step
from surgery.core.files.load import from_proto
from surgery.testing import ops, parse, run_verified
from surgery.transforms.lower.set_opset import SetOpset
from surgery.transforms.tail.split_tail import SplitTail
from tests.support import CASES, NEWEST_RUNNABLE, SAMPLES, run_onnx, run_unverified


def test_opset18_block_keeps_its_uneven_split_at_11():
    model = run_verified(CASES / "opset18_block.onnx", SetOpset(11))
    onnx.checker.check_model(model, full_check=True)
    (split,) = (node for node in model.graph.node if node.op_type == "Split")
    assert onnx.helper.get_node_attr_value(split, "split") == [3, 3, 1]
    assert (model.opset_import[0].version, model.ir_version) == (11, 6)


@pytest.mark.parametrize("version", [9, 12])
def test_softmax_still_normalises_one_inner_axis(version):
    source, feeds = (
        CASES / "softmax_inner_axis.onnx",
        np.load(CASES / "softmax_inner_axis.random.npz"),
    )
    results = run_onnx(run_verified(source, SetOpset(version)), feeds)
    for name, expected in run_onnx(source, feeds).items():
        np.testing.assert_allclose(results[name], expected, atol=1e-6)


def test_old_softmax_still_spans_the_later_axes():
    model = parse("g (float[N,3,4] x) => (float[N,3,4] y) { y = Softmax(x) }", opset=11)
    y = run_onnx(run_verified(model, SetOpset(17)), {"x": np.ones((2, 3, 4), np.float32)})["y"]
    np.testing.assert_allclose(y, 1 / 12, rtol=1e-6)


@pytest.mark.parametrize("version", [11, NEWEST_RUNNABLE])
def test_subgraphs_are_converted(version):
    run_verified(SAMPLES / "rover.onnx", SetOpset(version))
    run_verified(CASES / "if_sample_rate_nested.onnx", SetOpset(version))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("factors", [(2, 1.5), (0.4, 0.7), (0.4, 2.5)])
def test_old_resize_keeps_its_coordinates(mode, factors):
    model = parse(
        f'g (float[1,2,7,6] x) => (float[1,2,H,W] y) {{ y = Resize<mode="{mode}">(x, s) }}',
        opset=10,
        s=np.array([1, 1, *factors], np.float32),
    )
    for version in (9, 11, 18):
        run_verified(model, SetOpset(version))


@pytest.mark.skipif(bool(old_release()), reason="this onnxruntime cannot broadcast that gain")
def test_ops_newer_than_the_opset_work_on_free_sizes():
    model = parse(
        """g (float[B,T,T] x) => (float[B,T,T] y, float[B,T,1] best) {
            lower = Trilu<upper=0>(x)
            normed = LayerNormalization(lower, gain)
            y = Gelu(normed)
            index = ArgMax<axis=-1>(x)
            best = GatherElements<axis=-1>(x, index)
        }""",
        opset=20,
        gain=np.ones(1, np.float32),
    )
    assert not {"Gelu", "Range", "Trilu"} & set(ops(run_verified(model, SetOpset(9))))


def test_the_tail_moves_with_the_model():
    program = from_proto(onnx.load(CASES / "nms_tail_batched.onnx"))
    for transform in (SplitTail(), SetOpset(18)):
        Step(transform).run(program)
    assert [half.opset for half in program.halves] == [18, 18]
    run_verified(CASES / "nms_tail_batched.onnx", SplitTail(), SetOpset(10))


def test_every_obstacle_is_named():
    model = parse("""g (float[2,2] x) => (float y, float[N] z) {
        [determinant] y = Det(x)
        [distinct] z = Unique(x)
    }""")
    with pytest.raises(SurgeryError, match=r'Det "determinant".*Unique "distinct"'):
        run_unverified(model, SetOpset(10))


def test_branches_of_different_shapes_are_refused_below_11():
    with pytest.raises(SurgeryError, match="branches give different shapes"):
        run_verified(CASES / "if_sample_rate_nested.onnx", SetOpset(9))


def test_a_version_out_of_range_is_refused():
    with pytest.raises(SurgeryError, match="from 9 to"):
        SetOpset(8)
