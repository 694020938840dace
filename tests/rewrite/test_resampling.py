"""Resize as Gathers and as host code, with sizes known or not, against onnxruntime."""

import numpy as np
import pytest

from surgery.core.base.runtime import old_release
from surgery.testing import ops, parse
from surgery.transforms.lower.fixed_indices import ResizeToGathers
from tests.emit.hosts import HOSTS, as_tail, assert_same, emit, start
from tests.support import run_onnx, run_unverified

# From 20 to 6 and from 66 to 77, some coordinates miss halfway by a last bit.
LENGTHS = [(5, 1), (5, 5), (4, 6), (20, 6), (66, 77)]


def resize(settings, height="H", width="W", **weights):
    sizes = "" if weights else ", int64[4] sizes"
    text = f"""g (float[1,1,{height},{width}] x{sizes}) => (float[1,1,A,B] y) {{
        y = Resize<{settings}>(x, none, none, sizes)
    }}"""
    return parse(text, 11, none=np.zeros(0, np.float32), **weights)


@pytest.mark.parametrize(
    "coordinates",
    ["align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn"],
)
@pytest.mark.parametrize(
    "mode",
    [
        'nearest_mode="round_prefer_floor"',
        'nearest_mode="round_prefer_ceil"',
        'nearest_mode="ceil"',
        'mode="linear"',
        'mode="cubic"',
    ],
)
def test_both_forms_read_what_onnxruntime_reads(mode, coordinates, tmp_path, monkeypatch):
    if "round_prefer" in mode and coordinates.endswith("half_pixel") and old_release():
        pytest.skip("this onnxruntime breaks near ties the wrong way")
    monkeypatch.delitem(HOSTS, "c")  # it needs a bound on the sizes
    settings = f'{mode}, coordinate_transformation_mode="{coordinates}"'
    subject = emit(as_tail(resize(settings)), tmp_path / "m.onnx")
    with start("python", subject) as host:
        for before, after in LENGTHS:
            x = np.random.default_rng(0).normal(size=(1, 1, 2, before)).astype(np.float32)
            sizes = np.array([1, 1, 2, after])
            fixed = resize(settings, 2, before, sizes=sizes)
            expected = run_onnx(fixed, {"x": x})
            gathers = run_unverified(fixed, ResizeToGathers())
            assert "Resize" not in ops(gathers)
            assert_same(run_onnx(gathers, {"x": x}), expected)
            assert_same(host.tail(subject, {"x": x, "sizes": sizes}), expected)
