import numpy as np
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.testing import ops, parse, run_verified
from surgery.transforms.barracuda.gemms import GemmToConv, PlainGemm, SplitGemm
from surgery.transforms.barracuda.operands import AlignConstants, KeepLayersApart
from surgery.transforms.barracuda.regions import RegionsToPoints
from surgery.transforms.barracuda.windows import CropAfterwards, PadBeforehand, SquareWindows
from surgery.transforms.interface.noise_inputs import MultinomialToLookup
from surgery.transforms.interface.reshape_ports import ReshapePorts
from surgery.transforms.optimise.storage import SetProducer
from surgery.transforms.tail.split_tail import SplitTail


def on_rows(body, **weights):
    return parse(f"g (float[n,4] x) => (float[n,k] y) {{ {body} }}", **weights)


def on_map(body, result="float[n,c,h,w]", **weights):
    return parse(f"g (float[n,2,7,8] x) => ({result} y) {{ {body} }}", **weights)


@pytest.mark.parametrize(
    ("step", "model", "expected"),
    [
        (PlainGemm(), on_rows("y = Gemm<alpha=2.0>(x, w, c)", w=(4, 3), c=(1, 3)), "Gemm"),
        (PlainGemm(), on_rows("y = Gemm<beta=0.5>(x, w, x)", w=(4, 4)), "Mul Gemm Add"),
        (
            SplitGemm(),
            on_rows("t = Tanh(x) j = Concat<axis=1>(x, t) y = MatMul(j, w)", w=(8, 3)),
            "Tanh Gemm Gemm Add",
        ),
        (GemmToConv(), on_rows("y = MatMul(x, w)", w=(4, 3)), "Reshape Conv Reshape"),
        (
            GemmToConv(),
            on_map("f = Flatten(x) y = Gemm<transB=1>(f, w)", "float[n,3]", w=(3, 112)),
            "Conv Reshape",
        ),
        (SquareWindows(), on_map("y = Conv<strides=[2,1]>(x, w)", w=(3, 2, 1, 3)), "Gather Conv"),
        (
            CropAfterwards(),
            on_map("y = ConvTranspose<pads=[0,1,1,1]>(x, w)", w=(2, 3, 2, 2)),
            "ConvTranspose Slice",
        ),
        (
            SquareWindows(),
            on_map("y = ConvTranspose<strides=[1,2]>(x, w)", w=(2, 3, 2, 1)),
            "ConvTranspose Pad Gather",
        ),
        (PadBeforehand(), on_map("y = Conv<pads=[0,1,0,1]>(x, w)", w=(3, 2, 1, 3)), "Pad Conv"),
        (
            KeepLayersApart(),
            on_map("s = Add(x, k) y = Conv(s, w)", k=(1,), w=(3, 2, 1, 1)),
            "Add Identity Conv",
        ),
    ],
)
def test_step_gives_these_ops(step, model, expected):
    assert ops(run_verified(model, step)) == expected.split()


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("step", [SquareWindows(), PadBeforehand()])
def test_an_oblong_padded_pool_is_replaced(step, op):
    model = on_map(f"y = {op}<kernel_shape=[2,3], strides=[2,1], pads=[0,1,0,1]>(x)")
    assert op not in ops(run_verified(model, step))


def test_nodes_that_share_weights_share_the_rewritten_ones():
    text = "g (float[n,16] x) => (float[n,16] y) { h = MatMul(x, w) y = MatMul(h, w) }"
    result = run_verified(parse(text, w=(16, 16)), GemmToConv())
    assert len({node.input[1] for node in result.graph.node if node.op_type == "Conv"}) == 1


def test_constants_get_the_shapes_that_barracuda_reads():
    row = run_verified(on_rows("y = Add(x, k)", k=(1, 4)), AlignConstants())
    width = run_verified(on_map("y = Add(x, k)", k=(8,)), AlignConstants())
    assert [list(m.graph.initializer[0].dims) for m in (row, width)] == [[4], [1, 1, 1, 8]]


def test_multinomial_becomes_a_lookup_of_the_same_draw():
    model = parse("g (float[n,5] x) => (int32[n,1] y) { y = Multinomial(x) }")
    result = ops(run_verified(model, MultinomialToLookup()))
    assert "RandomUniformLike" in result
    assert "Multinomial" not in result


def test_ports_are_reshaped_and_keep_a_free_batch():
    step = ReshapePorts(inputs={"x": (-1, 112)}, outputs={"y": (-1, 14, 8)})
    result = run_verified(on_map("y = Relu(x)"), step)
    assert ops(result) == ["Reshape", "Relu", "Reshape"]
    assert result.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "n"


def test_a_tail_restores_the_shape_of_a_reshaped_cut():
    model = on_map("r = Relu(x) y = Neg(r)")
    result = run_verified(model, SplitTail(at=("r",)), ReshapePorts(outputs={"r": (-1, 112)}))
    assert [output.name for output in result.graph.output] == ["r"]
    assert ops(result) == ["Relu", "Reshape"]


def test_the_producer_is_renamed():
    assert run_verified(on_rows("y = Relu(x)"), SetProducer("ours")).producer_name == "ours"


@pytest.mark.parametrize(
    ("step", "model", "reason"),
    [
        (PlainGemm(("it",)), on_rows("[it] y = Gemm<transB=1>(x, x)"), "is computed"),
        (SplitGemm(("it",)), on_rows("[it] y = MatMul(x, w)", w=(4, 3)), "not read a Concat"),
        (GemmToConv(("it",)), on_map("[it] y = MatMul(x, w)", w=(8, 3)), "not a plain matrix"),
        (
            SquareWindows(("it",)),
            on_map("[it] y = MaxPool<kernel_shape=[1,2], ceil_mode=1>(x)"),
            "run plain_pooling first",
        ),
        (
            PadBeforehand(("it",)),
            on_map("[it] y = MaxPool<kernel_shape=[2,2], pads=[0,1,0,0], ceil_mode=1>(x)"),
            "run plain_pooling first",
        ),
        (
            CropAfterwards(("it",)),
            on_map(
                "[it] y = ConvTranspose<strides=[1,2], output_padding=[0,1]>(x, w)", w=(2, 3, 2, 2)
            ),
            "no less than a stride",
        ),
        (
            RegionsToPoints(("it",)),
            on_map('[it] y = RoiAlign<mode="max">(x, r, i)', r=(1, 4), i=np.array([0])),
            "only averages",
        ),
        (AlignConstants(("it",)), on_rows("[it] y = Relu(x)"), "not of a kind"),
        (KeepLayersApart(("it",)), on_rows("[it] y = Relu(x)"), "not of a kind"),
        (
            MultinomialToLookup(("it",)),
            parse("g (float[1,k] x) => (int32[1,1] y) { [it] y = Multinomial(x) }"),
            "no fixed size",
        ),
        (ReshapePorts(inputs={"x": (-1, 5)}), on_rows("y = Relu(x)"), "cannot be reshaped"),
    ],
)
def test_refusals_name_the_cause(step, model, reason):
    with pytest.raises(SurgeryError, match=reason):
        run_verified(model, step)
