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
