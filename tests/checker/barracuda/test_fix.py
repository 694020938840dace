import pytest

from surgery import fix
from surgery.testing import ops, parse, run_fixed
from tests.checker.barracuda.probing import probe
from tests.support import SAMPLES

GRID_SENSOR = SAMPLES / "grid_sensor.onnx"


def dims(port):
    return [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim]


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("boolean_mask", "1.0"),
        ("cell_chain", "1.3"),
        ("channels_last_block", "3.0"),
        ("flatten_gemm", "2.0"),
        ("dup_tile", "1.0"),
        ("join_raw", "1.0"),
        ("lstm_op_bidirectional", "1.0"),
        ("multinomial_peaked", "1.0"),
        ("nhwc_side_branch", "3.0"),
        ("rank6", "3.0"),
        ("yolo_head", "1.0"),
    ],
)
def test_fix_repairs_the_probe(name, version):
    fixed = run_fixed(probe(name), f"barracuda-{version}")
    assert fixed.SerializeToString() != probe(name).read_bytes()


def test_a_policy_gets_small_repairs_and_keeps_its_batch():
    fixed = run_fixed(GRID_SENSOR, "barracuda-1.0")
    assert "Concat" not in ops(fixed)
    assert all(isinstance(dims(port)[0], str) for port in fixed.graph.input)


def test_the_batch_is_fixed_only_where_its_samples_mix():
    def fixed_input(axis):
        text = f"g (float[n,3,4] x) => (float[n,3,4] y) {{ y = Softmax<axis={axis}>(x) }}"
        return dims(run_fixed(parse(text), "barracuda-1.0").graph.input[0])

    assert fixed_input(2) == ["n", 3, 4]
    assert fixed_input(0) == [1, 3, 4]


def test_an_nhwc_image_becomes_nchw_when_the_graph_is_rebuilt():
    model = parse(
        """g (float[1,5,6,3] x) => (float[1,60] y) {
            planar = Transpose<perm=[0,3,1,2]>(x)
            map = Conv(planar, w)
            y = Flatten(map)
        }""",
        w=(2, 3, 1, 1),
    )
    assert dims(run_fixed(model, "barracuda-1.0").graph.input[0]) == [1, 3, 5, 6]


@pytest.mark.parametrize("target", ["barracuda-1.0", "barracuda-1.3", "barracuda-3.0"])
@pytest.mark.parametrize(
    ("shape", "body", "opset"),
    [
        ("2,3", "y = Softmax<axis=2>(x)", 9),
        ("2,3,4", "y = LogSoftmax<axis=-5>(x)", 9),
        ("2,0,3", "t = Transpose<perm=[2,1,0]>(x) y = ReduceMean<axes=[1]>(t)", 13),
        ("2,0", "t = Transpose(x) y = MatMul(t, x)", 13),
        ("2,3,4", "e = Cast<to=17>(x) t = CastLike(e, x) y = Softmax<axis=1>(t)", 19),
        ("2,3,4", "s = SequenceConstruct(x, x) y = ConcatFromSequence<axis=1>(s)", 13),
    ],
)
def test_an_awkward_model_gets_a_result_or_a_finding(shape, body, opset, target):
    run = fix(parse(f"g (float[{shape}] x) => (y) {{ {body} }}", opset), target)
    has_errors = any(finding.severity == "error" for finding in run.findings)
    assert has_errors or run.verdict.status == "verified"


def test_regions_in_float64_get_ops_that_their_opset_can_run():
    text = "g (double[1,1,2,6] x, double[2,4] boxes) => (y) { y = RoiAlign(x, boxes, maps) }"
    run = fix(parse(text, 11, maps=[0, 0]), "barracuda-3.0")
    assert (run.succeeded, run.verdict.status) == (True, "conditional")
