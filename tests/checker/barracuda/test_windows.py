"""Windows that the real importers were asked about, on the worker `CSharpBurst`."""

import math

import numpy as np
import pytest

from surgery import fix
from surgery.testing import errors, parse, run_verified
from surgery.transforms.barracuda.lay_out import LayOutForBarracuda

VERSIONS = ("1.0", "1.3", "2.0", "3.0")
LINE, MAP, VOLUME = "float[N,4,9] x", "float[N,4,7,8] x", "float[1,4,3,4,5] x"
BOXES = "float[1,3,8,8] x, float[2,4] r"
CROP = 'coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=2.0'
POOLED = "output_height=2, output_width=2, sampling_ratio=2"


def floats(*values):
    return np.array(values, np.float32)


def one(call, inputs=MAP, opset=11, **weights):
    return parse(f"g ({inputs}) => (y) {{ y = {call} }}", opset, **weights)


def transposed(settings, inputs=MAP, kernel=(3, 3)):
    return one(f"ConvTranspose<{settings}>(x, w, b)", inputs, w=(4, 2, *kernel), b=(2,))


def resized(settings, scales, inputs=MAP, region=()):
    return one(f"Resize<{settings}>(x, r, s)", inputs, r=floats(*region), s=floats(*scales))


# The verdict of each version: "." is right, "x" is wrong or fails, and "-" lacks the op.
RECORDED = {
    "long stride": ("xxxx", one("Conv<strides=[1,8]>(x, w)", "float[1,1,1,64] x", w=(3, 1, 1, 8))),
    "uneven strides": ("xxxx", one("Conv<strides=[1,3], pads=[1,1,1,1]>(x, w)", w=(2, 4, 3, 3))),
    "uneven depthwise": ("xxxx", one("Conv<strides=[2,1], group=4>(x, w)", w=(4, 1, 5, 5))),
    "column of padding": (
        "xxxx",
        one("Conv<pads=[0,2,0,2]>(x, w)", "float[1,4,3,1] x", w=(2, 4, 1, 5)),
    ),
    "wide padding": ("....", one("Conv<pads=[0,2,0,2]>(x, w)", w=(2, 4, 1, 5))),
    "1-D depthwise": ("xxxx", one("Conv<group=4, pads=[1,1]>(x, w)", LINE, w=(4, 1, 3))),
    "1-D padded pool": ("xxxx", one("MaxPool<kernel_shape=[3], pads=[1,1]>(x)", LINE)),
    "idle dilation": ("xxxx", one("AveragePool<kernel_shape=[1], dilations=[3]>(x)", LINE, 19)),
    "pool padded above": ("xxxx", one("MaxPool<kernel_shape=[2,2], pads=[1,0,0,0]>(x)")),
    "pool indices": (
        "xxxx",
        parse("g (float[1,2,4,5] x) => (y, i) { y, i = MaxPool<kernel_shape=[2,2]>(x) }"),
    ),
    "computed bias": ("xxxx", one("Conv(x, w, b)", f"{MAP}, float[2] b", w=(2, 4, 3, 3))),
    "computed kernel": ("xxxx", one("Conv<group=2>(x, w)", f"{MAP}, float[6,2,2,3] w")),
    "computed transposed": ("xxxx", one("ConvTranspose(x, w)", f"{MAP}, float[4,2,2,2] w")),
    "even transposed": ("....", transposed("strides=[2,2], pads=[1,0,1,0], output_padding=[1,1]")),
    "lopsided transposed": ("xxxx", transposed("strides=[2,2], pads=[0,1,1,0]")),
    "uneven output_padding": ("xxxx", transposed("strides=[2,2], output_padding=[1,0]")),
    "uneven transposed": ("xxxx", transposed("strides=[1,3], pads=[1,1,1,1]")),
    "3-D Conv": ("x...", one("Conv<pads=[1,1,1,1,1,1]>(x, w)", VOLUME, w=(2, 4, 3, 3, 3))),
    "3-D groups": ("xxxx", one("Conv<group=2>(x, w)", VOLUME, w=(2, 2, 2, 2, 2))),
    "3-D transposed": ("xxxx", transposed("strides=[2,2,2]", VOLUME, (2, 2, 2))),
    "3-D pool": ("xxxx", one("MaxPool<kernel_shape=[2,2,2]>(x)", VOLUME)),
    "1-D Upsample": (".xxx", one("Upsample(x, s)", LINE, 9, s=floats(1, 1, 2))),
    "scale that rounds up": ("xxxx", resized('mode="linear"', (1, 1, 1.5, 1), "float[1,2,1,3] x")),
    "cropping Resize": ("xxxx", resized(CROP, (1, 1, 2, 2), region=(0, 0, 0.2, -0.2, 1, 1, 1, 1))),
    "half-pixel boxes": (
        "---x",
        one(f"RoiAlign<{POOLED}>(x, r, i)", BOXES, 16, i=np.array([0, 0])),
    ),
    "small boxes": ("---x", one(f"RoiAlign<{POOLED}>(x, r, i)", BOXES, i=np.array([0, 0]))),
}
CASES = [
    pytest.param(model, f"barracuda-{version}", verdict, id=f"{name}-{version}")
    for name, (verdicts, model) in RECORDED.items()
    for version, verdict in zip(VERSIONS, verdicts, strict=True)
    if verdict != "-"
]
# Each fault on the oldest version that has it.
FAULTS = {
    name: (model, f"barracuda-{VERSIONS[verdicts.index('x')]}")
    for name, (verdicts, model) in RECORDED.items()
    if "x" in verdicts
}
# 1.0 cannot look indices up in a table, and picks them by a product.
FAULTS["pool indices"] = RECORDED["pool indices"][1], "barracuda-1.3"


@pytest.mark.parametrize(("model", "target", "verdict"), CASES)
def test_check_agrees_with_the_importer(model, target, verdict):
    assert bool(errors(model, target)) == (verdict == "x")


@pytest.mark.parametrize(("model", "target"), FAULTS.values(), ids=FAULTS)
def test_fix_repairs_it_with_no_more_work(model, target):
    run = fix(model, target)
    assert run.succeeded
    assert run.verdict.status == "verified"
    (result,) = run.outcome.results
    assert result.after.cost.multiply_adds <= 1.5 * result.before.cost.multiply_adds


def test_a_kernel_may_be_longer_than_the_size_that_stands_in_for_a_free_one():
    model = one("Conv<strides=[128]>(x, w)", "float[1,1,N] x", w=(2, 1, 256))
    assert "barracuda-cpu-worker" not in errors(model, "barracuda-3.0")


def test_an_enlarged_map_needs_no_index_for_each_element():
    corners = 'mode="linear", coordinate_transformation_mode="align_corners"'
    model = resized(corners, (1, 1, 2, 2), "float[1,16,20,20] x")
    result = run_verified(model, LayOutForBarracuda("1.0"))
    assert max(math.prod(constant.dims) for constant in result.graph.initializer) == 40
