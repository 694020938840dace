import numpy as np
import onnx
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.core.files.load import from_proto
from surgery.testing import ops, parse, run_verified
from surgery.transforms.lower.element_types import CastToComparison
from surgery.transforms.lower.fixed_indices import ResizeToGathers, ScatterToSlices, SliceToGather
from surgery.transforms.lower.flatten_softmax import FlattenSoftmax
from surgery.transforms.lower.matmul_to_gemm import MatmulToGemm
from surgery.transforms.lower.windows import (
    DilateKernels,
    ExplicitPads,
    LiftTo2d,
    PlainPooling,
    SplitGroups,
)
from surgery.transforms.optimise import storage
from tests.support import CASES, run_unverified, skip_if_the_runtime_gets_it_wrong

WEIGHTS = {
    "kernel": (4, 2, 3, 3),
    "line": (4, 4, 3),
    "bias": (4,),
    "matrix": (6, 4),
    "scales": np.array([1, 1, 1.5, 0.6], np.float32),
    "minus": np.array([-1]),
    "far": np.array([-100]),
    "points": np.array([[0, 3], [1, 0], [0, -3]]),
    "updates": (3, 7, 6),
}
NODE = ("node",)
IMAGE, FREE_IMAGE = "2,4,7,6", "N,4,H,W"
REVERSE = "Slice(x, minus, far, minus, minus)"
ROUNDED_UP = "AveragePool<kernel_shape=[3,3],strides=[2,2],pads=[1,1,1,1],ceil_mode=1"


def model_of(call, shape, rank=4):
    dims = ",".join("?" * rank)
    used = {name: value for name, value in WEIGHTS.items() if name in call}
    return parse(f"g (float[{shape}] x) => (float[{dims}] y) {{ [node] y = {call} }}", 12, **used)


@pytest.mark.parametrize(
    ("step", "call", "gone"),
    [
        (ExplicitPads, 'Conv<group=2,auto_pad="SAME_LOWER",strides=[2,2]>(x, kernel)', "auto_pad"),
        (ExplicitPads, "ConvTranspose<strides=[2,2],output_shape=[14,11]>(x, kernel)", "output_sh"),
        (PlainPooling, f"{ROUNDED_UP}>(x)", "ceil_mode"),
        (PlainPooling, f"{ROUNDED_UP},count_include_pad=1>(x)", "count_include_pad"),
        (PlainPooling, "MaxPool<kernel_shape=[2,3],dilations=[2,2],pads=[1,0,1,2]>(x)", "dilat"),
        (PlainPooling, "MaxPool<kernel_shape=[2,4],dilations=[2,2],strides=[2,2]>(x)", "dilat"),
        (SplitGroups, "Conv<group=2>(x, kernel, bias)", "group"),
        (SplitGroups, "ConvTranspose<group=2>(x, kernel, bias)", "group"),
        (DilateKernels, "ConvTranspose<dilations=[2,3]>(x, kernel)", "dilations"),
        (ResizeToGathers, 'Resize<mode="cubic">(x, scales, scales)', "Resize<"),
        (SliceToGather, REVERSE, "Slice("),
        (FlattenSoftmax, "Softmax<axis=2>(x)", "Softmax<axis:int=2"),
        (ScatterToSlices, "ScatterND(x, points, updates)", "ScatterND("),
    ],
)
def test_the_awkward_spelling_goes(step, call, gone):
    def spelling(model):
        return "".join(onnx.printer.to_text(n).split("=", 1)[1] for n in model.graph.node).replace(
            " ", ""
        )

    model = model_of(call, IMAGE)
    skip_if_the_runtime_gets_it_wrong(model)
    program = from_proto(model)
    assert step().can_rewrite(program, program.graph.nodes[0])
    assert gone in spelling(model)
    assert gone not in spelling(run_verified(model, step(NODE)))


@pytest.mark.parametrize(
    ("step", "call", "reason"),
    [
        (ExplicitPads, 'Conv<group=2,auto_pad="SAME_UPPER",strides=[2,2]>(x, kernel)', "no fixed"),
        (PlainPooling, f"{ROUNDED_UP}>(x)", "no fixed size"),
        (ResizeToGathers, "Resize(x, scales, scales)", "no fixed size"),
        (SliceToGather, REVERSE, "no fixed size"),
        (ScatterToSlices, "ScatterND(x, points, updates)", "no fixed size"),
        (SplitGroups, "Conv<group=2>(x, x)", "no fixed size"),
        (DilateKernels, "Conv<dilations=[2,2],kernel_shape=[1,1]>(x, x)", "computed while"),
        (MatmulToGemm, "MatMul(x, x)", "not a fixed matrix"),
        (CastToComparison, "Relu(x)", "not of a kind"),
        (FlattenSoftmax, "Relu(x)", "not of a kind"),
        (LiftTo2d, "Relu(x)", "not of a kind"),
    ],
)
def test_a_named_node_is_refused_and_an_unnamed_one_is_left(step, call, reason):
    model = model_of(call, FREE_IMAGE)
    program = from_proto(model)
    assert not step().can_rewrite(program, program.graph.nodes[0])
    with pytest.raises(SurgeryError, match=f'"node".*{reason}'):
        run_unverified(model, step(NODE))
    assert ops(run_unverified(model, step())) == ops(model)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_one_axis_becomes_two(op):
    model = model_of(f"{op}<strides=[2],pads=[1,2]>(x, line, bias)", "N,4,T", rank=3)
    assert ops(run_verified(model, LiftTo2d())) == ["Unsqueeze", op, "Squeeze"]


@pytest.mark.parametrize("batch", ["N", "N,3", "N,T"])
def test_a_dense_layer_becomes_one_gemm(batch):
    model = parse(
        f"g (float[{batch},6] x) => (float[{batch},4] y) {{ t = MatMul(x, w) y = Add(b, t) }}",
        w=(6, 4),
        b=(4,),
    )
    result = ops(run_verified(model, MatmulToGemm()))
    assert result.count("Gemm") == 1
    assert not {"Add", "MatMul"} & set(result)


@pytest.mark.parametrize("opset", [9, 13])
def test_a_cast_to_bool_becomes_a_comparison(opset):
    model = parse("g (float[4] x) => (bool[4] y) { y = Cast<to=9>(x) }", opset)
    sample = {"x": np.array([0, 0.5, -0.5, 5], np.float32)}
    assert "Cast" not in ops(run_verified(model, CastToComparison(), inputs=sample))


def test_box_decoding_by_scatter_becomes_slices():
    source = CASES / "decode_by_scatter_mixed_ranges.onnx"
    assert not {"Gather", "ScatterND"} & set(ops(run_verified(source, ScatterToSlices())))


def test_weights_are_embedded(surgery, recipe, tmp_path):
    model = parse("g (float[1,99] x) => (float[1,99] y) { y = MatMul(x, w) }", w=(99, 99))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    assert surgery("apply", recipe("embed_weights"), "m.onnx", "-o", "out").status == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"m.onnx", "m.manifest.json"}


def test_weights_that_no_file_can_hold_are_refused(monkeypatch):
    monkeypatch.setattr(storage, "LARGEST_MESSAGE_BYTES", 10)
    with pytest.raises(SurgeryError, match="at most 2 GB"):
        run_unverified(model_of("MatMul(x, matrix)", IMAGE), storage.EmbedWeights())
