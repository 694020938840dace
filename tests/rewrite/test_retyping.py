import numpy as np
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.core.files.load import from_proto
from surgery.rewrite.retyping import data_inputs
from surgery.testing import ops, parse, run_verified
from surgery.transforms.lower.element_types import ComputeAs, ComputeInFloat
from surgery.transforms.lower.set_opset import SetOpset


@pytest.mark.parametrize(
    ("call", "positions"),
    [
        ("Concat<axis=0>(x, x, x)", [0, 1, 2]),
        ("Clip(x, , x)", [0, 2]),
        ("Gather(x, x)", [0]),
        ("Pad(x, x, x)", [0, 2]),
        ("Pow(x, x)", [0, 1]),
        ("Where(c, x, x)", [1, 2]),
    ],
)
def test_sizes_and_indices_are_not_data(call, positions):
    model = parse(f"g (int64[N] x, bool[N] c) => (int64[M] y) {{ y = {call} }}")
    assert data_inputs(from_proto(model).graph.nodes[0]) == positions


@pytest.mark.parametrize("step", [ComputeInFloat(("y",)), ComputeAs(("y",), "float32")])
def test_a_constant_that_floats_would_round_is_refused(step):
    text = "g (int32[1,1] x) => (int32[1,1] y) { y = MatMul(x, w) }"
    exact = run_verified(parse(text, w=np.int32([[1000]])), step)
    assert ops(exact) == ["Cast", "MatMul", "Cast"]
    with pytest.raises(SurgeryError, match="too large for float32"):
        run_verified(parse(text, w=np.int32([[2**24 + 1]])), step)


def test_no_limit_stays_no_limit_in_an_opset_whose_max_takes_floats_alone():
    text = "g (int64[2] x) => (int64[2] y) { y = Max(x, low) }"
    model = parse(text, low=np.int64([np.iinfo(np.int64).min, 3]))
    run_verified(model, SetOpset(11), inputs={"x": np.array([2**40 + 1, -5])})


@pytest.mark.parametrize(
    ("kind", "number", "dtype", "survives"),
    [
        ("int32", 2**25, "float32", True),
        ("int32", -(2**31), "float32", True),
        ("int64", -(2**31), "int32", True),
        ("int32", 2**31 - 1, "float32", False),
        ("int64", 2**60 + 1, "float32", False),
        ("int64", 2**31, "int32", False),
        ("uint32", 2**31, "int32", False),
    ],
)
def test_only_constants_that_would_change_are_refused(kind, number, dtype, survives):
    text = f"g ({kind}[2] x) => ({kind}[2] y) {{ y = Min(x, c) }}"
    model, step = parse(text, c=np.array(number, kind)), ComputeAs(("y",), dtype)
    if survives:
        assert ops(run_verified(model, step)) == ["Cast", "Min", "Cast"]
    else:
        with pytest.raises(SurgeryError, match="too large"):
            run_verified(model, step)
