import itertools
import json
from dataclasses import dataclass

import numpy as np
import onnx
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import Step
from surgery.core.files.load import from_proto
from surgery.core.files.save import to_proto
from surgery.testing import ops, parse, run_verified
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.interface.rename import Rename
from surgery.transforms.interface.select_outputs import KeepOutputs
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.optimise.simplify import Simplify
from surgery.transforms.tail.cutting.plan import dynamic_nodes, plan_tail
from surgery.transforms.tail.split_tail import SplitTail
from tests.support import CASES, SAMPLES, names, run_onnx

DETECTOR = """detector (float[batch,6] x, float limit) => (float[n] kept, float[batch,6] scores,
                                                            int64[2,n] places) {
    scores = Sigmoid(x)
    sizes = Exp(x)
    passed = Greater(scores, limit)
    places = NonZero(passed)
    rows = Transpose(places)
    kept = GatherND(sizes, rows)
}"""


def split(model, *steps, inputs=None):
    """The model and its tail, once the steps have been verified."""
    run_verified(model, *steps, inputs=inputs)
    program = from_proto(model)
    for step in steps:
        Step(step).run(program)
    tail = program.tail and to_proto(program.tail)
    if tail:
        onnx.checker.check_model(tail, full_check=True)
    return to_proto(program), tail


def test_decoding_stays_and_the_threshold_goes():
    model, tail = split(parse(DETECTOR), SplitTail())
    assert ops(model) == ["Sigmoid", "Exp"]
    assert names(model.graph.input) == ["x"]
    assert names(tail.graph.input) == ["scores", "sizes", "limit"]
    assert names(tail.graph.output) == ["kept", "places"]


def test_one_tensor_crosses_in_place_of_its_views():
    model = parse(
        """g (float[8,5] x) => (float[n,5] rows) {
        table = Sigmoid(x)
        scores = Gather<axis=1>(table, last)
        passed = Greater(scores, half)
        rows = Compress<axis=0>(table, passed)
    }""",
        last=np.int64(4),
        half=np.float32(0.5),
    )
    assert names(split(model, SplitTail())[0].graph.output) == ["table"]


def test_an_input_that_both_halves_read_is_handed_over():
    model = parse(
        """g (float[8] x) => (float[n] y) {
        rounded = Round(x)
        places = NonZero(rounded)
        picked = Gather(x, places)
        y = Squeeze(picked, first)
    }""",
        first=np.array([0]),
    )
    model, tail = split(model, SplitTail())
    assert names(tail.graph.input) == names(model.graph.output) == ["rounded", "x_copy"]


def test_a_model_that_is_all_tail_still_runs():
    model, tail = split(parse("g (float[8] x) => (int64[1,n] y) { y = NonZero(x) }"), SplitTail())
    assert (ops(model), ops(tail)) == (["Identity"], ["NonZero"])


def test_a_shape_is_passed_along_until_it_can_be_folded():
    model = parse("""g (float[batch,4] x) => (int64[n,2] y) {
        rounded = Round(x)
        wide = Concat<axis=1>(x, x)
        size = Shape(wide)
        places = NonZero(rounded)
        rows = Transpose(places)
        y = Add(rows, size)
    }""")
    assert names(split(model, SplitTail())[1].graph.input) == ["rounded", "size"]
    for steps in (
        (FixShapes(1), SplitTail()),
        (SplitTail(), FixShapes(1), FoldConstants()),
    ):
        body, tail = split(model, *steps)
        assert (ops(body), names(tail.graph.input)) == (["Round"], ["rounded"])


def test_a_branch_on_data_takes_what_it_captures():
    model = parse(
        """g (float[4] x) => (float[4] y) {
        a = Tanh(x)
        b = Exp(x)
        total = ReduceSum<keepdims=0>(a)
        positive = Greater(total, zero)
        y = If(positive) <
            then_branch = t () => (float[4] r) { r = Mul(a, w) },
            else_branch = e () => (float[4] s) { s = Identity(b) }>
    }""",
        zero=np.float32(0),
        w=(4,),
    )
    body, tail = split(model, SplitTail())
    assert ops(tail)[0] == "If"
    assert "w" not in names(body.graph.initializer)


LOOP = """g (float[4] x) => (float[4] y) {{
    y = Loop(three, go, x) <body = b (int64 i, bool c, float[4] v) => (bool more, float[4] w) {{
        w = Add(v, v)
        total = ReduceSum<keepdims=0>(v)
        count = Cast<to=1>(i)
        more = Less({0}, ten)
    }}>
}}"""


@pytest.mark.parametrize(("tested", "dynamic"), [("total", ["Loop"]), ("count", [])])
def test_a_loop_is_dynamic_only_if_data_ends_it(tested, dynamic):
    model = parse(LOOP.format(tested), three=np.int64(3), go=np.array(True), ten=np.float32(10))
    assert [node.op for node in dynamic_nodes(from_proto(model))] == dynamic


def test_a_computed_k_is_dynamic_and_a_free_batch_is_not():
    model = parse("""g (float[batch] x, int64[1] k) => (float[a] p, float[b] q) {
        size = Shape(x)
        p, i = TopK(x, size)
        q, j = TopK(x, k)
    }""")
    assert [node.name for node in dynamic_nodes(from_proto(model))] == ["q"]


def test_draws_on_both_sides_of_the_cut_are_verified():
    model = parse("""g (float[8] x) => (float[1,n] y) {
        noise = RandomNormalLike(x)
        noisy = Add(x, noise)
        rounded = Round(noisy)
        places = NonZero(rounded)
        picked = Gather(noisy, places)
        jitter = RandomUniformLike(picked)
        y = Add(picked, jitter)
    }""")
    body, tail = split(model, SplitTail(), Simplify())
    assert "RandomNormalLike" in ops(body)
    assert "RandomUniformLike" in ops(tail)


NEIGHBOURS = [
    KeepOutputs(("kept",)),
    KeepOutputs(("scores",)),
    Rename({"limit": "threshold", "x": "image"}, {"scores": "sizes", "kept": "boxes"}),
    PinInputs({"limit": 0.6}),
    FixShapes(2),
    Simplify(),
    SplitTail(ops=("Exp",)),
    SplitTail(ops=("Sigmoid",)),
]


@pytest.mark.parametrize(("other", "after"), list(itertools.product(NEIGHBOURS, (False, True))))
def test_other_steps_work_on_either_side(other, after):
    steps = (SplitTail(), other) if after else (other, SplitTail())
    body, tail = split(parse(DETECTOR), *steps, Simplify())
    assert not {"NonZero", *getattr(other, "ops", ())} & set(ops(body))
    assert (tail is None) == (other == KeepOutputs(("scores",)))


def test_a_named_cut_is_kept_to():
    body, tail = split(parse(DETECTOR), SplitTail(at=("passed", "sizes")))
    assert ops(body) == ["Sigmoid", "Exp", "Greater"]
    assert names(tail.graph.input) == ["passed", "sizes"]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (SplitTail(at=("nowhere",)), "no tensor"),
        (SplitTail(at=("kept",)), "read by no node"),
        (SplitTail(at=("passed", "rows")), "computed in the tail"),
        (SplitTail(ops=("TopK",)), 'no op "TopK"'),
        (SplitTail(nodes=("size",)), 'did you mean "sizes"'),
    ],
)
def test_names_that_cannot_be_cut_at_are_refused(step, message):
    with pytest.raises(SurgeryError, match=message):
        run_verified(parse(DETECTOR), step)


def test_layers_stay_unless_they_are_allowed_to_go():
    model = parse(
        """g (float[3,16] x, int64[1] count) => (float[n,16] y) {
        hidden = Tanh(x)
        some = Slice(hidden, zero, count)
        y = MatMul(some, w)
    }""",
        zero=np.array([0]),
        w=(16, 16),
    )
    assert [node.op for node in plan_tail(from_proto(model)).layers] == ["MatMul"]
    with pytest.raises(SurgeryError, match="give count a value with pin_inputs"):
        run_verified(model, SplitTail())
    assert ops(split(model, SplitTail(allow_layers=True))[0]) == ["Tanh"]


@dataclass(frozen=True)
class NudgeWeights:
    """Scales the weights `w`, as rounding or as a fault would."""

    factor: float

    def apply(self, program):
        node = program.find_tensor("w").consumers[0]
        node.inputs[1] = type(node.inputs[1])("w", node.inputs[1].value * np.float32(self.factor))


def test_a_flipped_threshold_is_told_from_a_fault():
    model = parse(
        """g (float[4] x) => (float[n] y) {
        scores = Mul(x, w)
        passed = Greater(scores, half)
        y = Compress(scores, passed)
    }""",
        w=np.ones(4, np.float32),
        half=np.float32(0.5),
    )
    on_the_edge = {"x": np.array([0.5, 0.9, 0.1, 0.5], np.float32)}
    run_verified(model, SplitTail(), NudgeWeights(1.000001), inputs=on_the_edge)
    with pytest.raises(AssertionError, match="differs"):
        run_verified(model, SplitTail(), NudgeWeights(1.01), inputs=on_the_edge)


def test_the_written_files_chain_by_name(surgery, tmp_path):
    source, sample = SAMPLES / "detector.onnx", SAMPLES / "detector.npz"
    assert surgery("apply", "detector", source, "--inputs", sample, "-o", "out").status == 0
    manifest = json.loads((tmp_path / "out/detector.manifest.json").read_text())
    assert (manifest["tail"], manifest["verdict"]) == ("detector.tail.onnx", "verified")
    feeds = np.load(sample)
    crossing = run_onnx(tmp_path / "out/detector.onnx", feeds)
    found = run_onnx(tmp_path / "out/detector.tail.onnx", crossing)
    for name, expected in run_onnx(source, feeds).items():
        np.testing.assert_allclose(found[name], expected, atol=1e-4 * expected.max())
    assert surgery("verify", source, "out/detector.manifest.json", "--inputs", sample).status == 0


def test_no_detections_prove_nothing(surgery, recipe, tmp_path):
    onnx.save(parse(DETECTOR), tmp_path / "m.onnx")
    steps = recipe("pin_inputs: {values: {limit: 2}}", "split_tail")
    assert surgery("apply", steps, "m.onnx", "-o", "out").status == 0
    manifest = json.loads((tmp_path / "out/m.manifest.json").read_text())
    assert manifest["verdict"] == "not verified"
    assert "--inputs" in manifest["reason"]
    assert (tmp_path / "out/m.tail.onnx").exists()


def test_a_model_without_a_tail_is_left_alone(surgery, tmp_path):
    run = surgery("apply", "detector", CASES / "softmax_inner_axis.onnx", "-o", "out")
    assert "no dynamic tail" in run.out + run.err
    assert not list(tmp_path.glob("out/*.tail.onnx"))


def test_a_negative_axis_at_opset_9_does_not_hide_the_cut():
    model = parse(
        """g (float[batch,2] x) => (int64[2,n] y) {
        wide = Concat<axis=-1>(x, x)
        y = NonZero(wide)
    }""",
        opset=9,
    )
    assert [t.shape for t in plan_tail(from_proto(model)).crossing] == [("batch", 4)]


def test_inspect_shows_the_cut(surgery):
    model = CASES / "nms_tail_batched.onnx"
    tail = json.loads(surgery("inspect", model, "--json").out)["tail"]
    assert [port["name"] for port in tail["cut"]] == ["boxes", "scores"]
    assert "cut at" in surgery("inspect", model).out
    assert "dynamic tail" not in surgery("inspect", CASES / "softmax_inner_axis.onnx").out


def test_dropping_all_that_the_model_computes_is_refused():
    text = "g (float[3] x, bool[3] m) => (float[3] y, int64[1,?] z) { y = Relu(x) z = NonZero(m) }"
    with pytest.raises(SurgeryError, match="model would be empty"):
        run_verified(parse(text), SplitTail(), KeepOutputs(("z",)))
