"""`check` and `fix` against the verdicts of `recorded.txt`."""

import numpy as np
import pytest

import surgery
from surgery.testing import errors, findings, ops, parse, run_fixed
from tests.checker.sentis.recorded import GRAPHS, TARGETS
from tests.support import FAULTS, skip_if_the_runtime_is_too_old

FAULTY = [name for name, graph in GRAPHS.items() if graph.faulty_in]
WITHOUT_VALUES = ("nonzero_scalar", "resize_nothing", "times_nothing")  # nothing to compare


def repairs(model, target):
    """The rules for which `fix` has work to do. Some are only warnings."""
    found = findings(model, target)
    return {d.rule for d in found if d.severity == "error" or (d.fix and not d.fix.optional)}


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_found_in_every_version_that_has_it_and_is_fixed(name):
    model, faulty_in = GRAPHS[name]
    assert all(repairs(model, target) for target in faulty_in)
    run = surgery.fix(model, faulty_in[-1])
    assert run.succeeded and run.recipe.steps
    skip_if_the_runtime_is_too_old(run.verdict)
    assert run.verdict.status in ("verified", "conditional") or name in WITHOUT_VALUES
    assert not {d.rule for d in run.findings} & repairs(model, faulty_in[-1])


@pytest.mark.parametrize("target", TARGETS)
def test_what_every_version_gets_right_is_no_error(target):
    sound = (name for name in GRAPHS if name not in FAULTY)
    assert [name for name in sound if errors(GRAPHS[name].model, target)] == []


@pytest.mark.parametrize("target", [*TARGETS, "sentis-2.6"])
@pytest.mark.parametrize(
    ("name", "telltale"),
    [("layernorm_wide_scale", "Max"), ("stft_onesided", "Conv"), ("stft_rank2", "Conv")],
)
def test_a_reported_fault_is_repaired(name, telltale, target):
    model = FAULTS / f"{name}.onnx"
    assert errors(model, target) & {"sentis-formula", "sentis-spectrum", "unsupported-op"}
    assert "broken-graph" not in errors(model, target)
    assert telltale in ops(run_fixed(model, target))


@pytest.mark.parametrize("name", ["reduce_noop_l1", "reduce_noop_square"])
def test_what_the_changelog_mends_is_no_fault_of_2_6(name):
    assert repairs(GRAPHS[name].model, "sentis-2.6") == set()


def test_a_long_transform_is_not_blamed_for_the_rounding_of_the_original():
    model = parse(
        "g (float[1,800,1] x) => (float[1,3,201,2] y) { y = STFT(x, hop, window) }",
        17,
        hop=np.int64(160),
        window=np.hanning(400).astype(np.float32),
    )
    assert ops(run_fixed(model, "sentis-2.1")) == ["Transpose", "Conv", "Transpose", "Reshape"]


def test_a_relu_behind_a_division_by_a_norm_is_left_alone():
    text = "g (float[2,4] x) => (float[2,4] y) { n=ReduceL2(x) d=Div(x,n) y=Relu(d) }"
    assert repairs(parse(text), "sentis-2.4") == set()
