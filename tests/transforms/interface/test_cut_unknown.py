"""Cutting off an op that nothing here knows."""

import pytest

import surgery
from surgery import SurgeryError
from surgery.testing import findings, parse, run_verified
from surgery.transforms.interface.cut import Cut
from tests.support import dims, with_domains

BODY = "pixels = vendor.Decode(x) images = Cast<to=1>(pixels) y = Conv(images, w)"
HEADED = with_domains(parse(f"g (uint8[N] x) => (float[1,2,?,?] y) {{ {BODY} }}", w=(2, 3, 3, 3)))


def test_the_user_says_what_comes_out_of_it():
    step = Cut(("pixels",), dtypes={"pixels": "uint8"}, shapes={"pixels": (1, 3, "H", 8)})
    (fed,) = run_verified(HEADED, step).graph.input
    sizes = [dim.dim_param or dim.dim_value for dim in fed.type.tensor_type.shape.dim]
    assert (fed.name, sizes) == ("pixels", [1, 3, "H", 8])


def test_that_is_enough_for_an_output_behind_it():
    step = Cut(("pixels",), ("images",), {"pixels": "uint8"}, {"pixels": (1, 3, 8, 8)})
    (result,) = run_verified(HEADED, step).graph.output
    assert (result.name, dims(result)) == ("images", [1, 3, 8, 8])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "cannot be inferred"),
        ({"dtypes": {"images": "uint8"}}, "the model says otherwise: images float32"),
        ({"shapes": {"images": [1, 3, -1, 8]}}, "is negative"),
    ],
)
def test_that_must_be_given_and_must_fit(options, reason):
    with pytest.raises(SurgeryError, match=reason):
        surgery.apply([{"cut": {"inputs": ["images"], **options}}], HEADED)


def test_the_finding_suggests_the_cut_and_promises_no_fix():
    (found,) = findings(HEADED, "sentis-2.4", "unsupported-op")
    assert "cut: {inputs: [pixels], dtypes:" in found.help
    assert not found.fix


def test_the_suggested_cut_names_no_weights():
    text = "g (float[2] x) => (float[2] y) { a = Relu(x) y = vendor.Op(a, w) }"
    (found,) = findings(with_domains(parse(text, w=(2,))), "sentis-2.4", "unsupported-op")
    assert "cut: {outputs: [a]}" in found.help


@pytest.mark.parametrize(
    ("body", "dtype", "shape", "reason"),
    [
        ("y = Sqrt(p)", "int32", [2], r"p int32 \[2\] does not suit Sqrt .* cannot take int32"),
        ("q = Neg(p) y = Add(q, w)", "float16", [2], "does not suit Add .* float16 and float32"),
        ("y = Neg(p)", "int32", [2], '"y" would be int32, and not float32'),
        ("y = Add(p, w)", "float32", [3], r"p float32 \[3\] does not suit Add"),
        ("y = Neg(p)", "float", [2], 'did you mean "float32"'),
        ("y = Neg(p)", "double", [2], 'did you mean "float64"'),
    ],
)
def test_what_does_not_suit_the_nodes_behind_is_blamed_on_the_option(body, dtype, shape, reason):
    model = parse(f"g (float[2] x) => (float[2] y) {{ p = vendor.Op(x) {body} }}", w=(2,))
    step = {"cut": {"inputs": ["p"], "dtypes": {"p": dtype}, "shapes": {"p": shape}}}
    with pytest.raises(SurgeryError, match=reason):
        surgery.apply([step], with_domains(model))


@pytest.mark.parametrize("side", ["inputs", "outputs"])
def test_a_tensor_inside_a_branch_is_said_to_be_there(side):
    model = parse("""g (float[2] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = a () => (float[2] p) { inner = Neg(x) p = Abs(inner) },
                   else_branch = b () => (float[2] q) { q = Relu(x) }> }""")
    with pytest.raises(SurgeryError, match='"inner" exists only inside If "y"'):
        surgery.apply([{"cut": {side: ["inner"]}}], model)
