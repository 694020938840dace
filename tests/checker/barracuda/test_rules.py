import gc
import weakref

import pytest

from surgery.checker import check, load_target
from surgery.core.files.load import load
from surgery.testing import errors, findings, parse
from tests.checker.barracuda.probing import RELEASES, VERDICTS, is_faulty, probe

# These are right as they were tried. Two fail if they find nothing, and TopK at a tie. On 1.3, a
# stacked MatMul fails in a model that goes on to reuse its memory.
FALSE_ALARMS = {"dup_tile", "matmul_rank3", "nms", "nonzero_gather", "topk"}


@pytest.mark.parametrize("target", RELEASES)
def test_check_agrees_with_the_importer_on_the_probes(target):
    loaded = load_target(target)
    faulty = {name for name in VERDICTS if is_faulty(name, target)}
    reported = {
        name
        for name in VERDICTS
        if any(found.severity == "error" for found in check(load(probe(name)), loaded))
    }
    assert faulty <= reported <= faulty | FALSE_ALARMS


@pytest.mark.parametrize("name", ["join_encoded", "join_70_256", "slice_gemm", "cell_rank3"])
def test_gemm_width_quotes_the_importer(name):
    quoted = findings(probe(name), "barracuda-1.0", "barracuda-gemm-width")[0].importer_error
    assert quoted
    assert quoted in VERDICTS[name]["1.0.4"]["message"]


def test_a_target_of_ones_own_keeps_the_version_that_it_extends(tmp_path):
    target = tmp_path / "game.yaml"
    target.write_text("extends: barracuda-1.0\nimporter: our fork\n")
    assert errors(probe("bcast_row"), target) == {"barracuda-element-order"}


def test_a_transpose_without_perm_is_told_what_it_lacks():
    rule = "barracuda-unsupported-transpose"
    (found,) = findings(probe("transpose_noperm"), "barracuda-3.0", rule)
    assert found.message.endswith("has no `perm` attribute, and Barracuda needs one")


def test_a_checked_model_is_not_kept_alive():
    program = load(probe("bcast_row"))
    assert check(program, load_target("barracuda-1.0"))
    watched = weakref.ref(program)
    del program
    gc.collect()
    assert watched() is None


@pytest.mark.parametrize(("pads", "faults"), [("0,0,1,1,0,0,1,1", 0), ("1,0,0,0,0,0,0,0", 1)])
def test_the_pads_give_a_rank_that_the_graph_leaves_open(pads, faults):
    model = parse(f"""g (float[1,4,3,2] x, int64[N] shape) => (float[A,B,C,D] y)
        <int64[8] pads = {{{pads}}}> {{
        unranked = Reshape(x, shape)
        y = Pad(unranked, pads)
    }}""")
    assert len(findings(model, "barracuda-3.0", "barracuda-pad-axes")) == faults


@pytest.mark.parametrize(
    ("width", "kernel", "stride", "left", "right", "fails"),
    [
        (1, 3, 1, 1, 1, False),
        (1, 3, 1, 2, 0, True),
        (1, 3, 2, 1, 1, True),
        (1, 3, 2, 2, 2, False),
        (1, 5, 1, 2, 2, True),
        (2, 3, 2, 0, 2, False),
        (2, 3, 2, 1, 1, True),
        (2, 5, 1, 1, 2, True),
        (2, 5, 1, 2, 2, False),
    ],
)
def test_a_kernel_column_may_lie_just_outside_the_map(width, kernel, stride, left, right, fails):
    """The verdicts are those of `CSharpBurst` and `CSharp`, in all four versions."""
    conv = f"Conv<pads=[1,{left},1,{right}], strides=[{stride},{stride}]>"
    model = parse(f"g (float[2,2,3,{width}] x) => (y) {{ y = {conv}(x, w) }}", w=(3, 2, 3, kernel))
    assert bool(findings(model, "barracuda-3.0", "barracuda-cpu-worker")) == fails
