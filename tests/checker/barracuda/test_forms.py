import pytest

from surgery import fix
from surgery.core.files.load import from_proto
from surgery.testing import findings, ops
from tests.checker.barracuda.forms import RECORDED, graph, ints
from tests.support import FAULTS, skip_if_the_runtime_is_too_old

VERSIONS = ("1.0", "1.3", "2.0", "3.0")
CASES = [
    pytest.param(model, f"barracuda-{version}", verdict, id=f"{name}-{version}")
    for name, (verdicts, model) in RECORDED.items()
    for version, verdict in zip(VERSIONS, verdicts, strict=True)
    if verdict != "-"
]
# Each fault on the newest version that has it.
REPAIRS = {
    name: (model, f"barracuda-{VERSIONS[verdicts.rindex('x')]}")
    for name, (verdicts, model) in RECORDED.items()
    if "x" in verdicts
}


@pytest.mark.parametrize(("model", "target", "verdict"), CASES)
def test_check_agrees_with_the_importer(model, target, verdict):
    # That rule speaks of the worker `CSharp` too.
    found = [f for f in findings(model, target) if f.rule != "barracuda-cpu-worker"]
    assert any(finding.severity != "note" for finding in found) == (verdict == "x")


@pytest.mark.parametrize(("model", "target"), REPAIRS.values(), ids=REPAIRS)
def test_fix_leaves_nothing_to_report(model, target):
    run = fix(model, target)
    skip_if_the_runtime_is_too_old(run.verdict)
    assert run.verdict.status in ("verified", "conditional")
    assert [f.message for f in run.findings if f.severity != "note"] == []


@pytest.mark.parametrize(
    ("name", "version", "gone"),
    [
        ("lrn_after_conv", "1.0", "LRN"),
        ("concat_empty_constant", "3.0", "Concat"),
        ("softplus_overflow", "3.0", "Softplus"),
        ("matmul_vector", "3.0", "MatMul"),
        ("drawn_noise", "3.0", "RandomNormal"),
    ],
)
def test_a_fault_loses_the_node_that_the_importer_fails_on(name, version, gone):
    run = fix(FAULTS / f"{name}.onnx", f"barracuda-{version}")
    assert run.succeeded
    assert run.verdict.status == "verified"
    assert gone not in ops(run.model())


def test_an_empty_input_goes_with_its_last_reader():
    _, model = RECORDED["empty input"]
    assert [port.name for port in fix(model, "barracuda-1.0").model().graph.input] == ["x"]


def test_an_attention_mask_gets_the_shape_of_its_scores():
    run = fix(FAULTS / "where_low_rank_mask.onnx", "barracuda-3.0")
    assert run.verdict.status == "verified"
    (where,) = from_proto(run.model()).nodes("Where")
    assert where.inputs[0].shape == (1, 4, 4)


@pytest.mark.parametrize(
    ("op", "body", "operands"),
    [
        ("Slice", "t = Slice(w, s, e, a, p)", {"s": [-1], "e": [-9], "a": [0], "p": [-1]}),
        ("Gather", "t = Gather(w, i)", {"i": [5, 4, 3, 2, 1, 0]}),
    ],
)
@pytest.mark.parametrize("version", VERSIONS)
def test_a_constant_is_reversed_before_the_importer_tries(op, body, operands, version):
    weights = {name: ints(*values) for name, values in operands.items()}
    model = graph(f"{body} y = Add(x, t)", "float[2,6] x", w=(6,), **weights)
    assert op in ops(model)
    assert ops(fix(model, f"barracuda-{version}").model()) == ["Add"]


def test_a_gemm_with_no_rows_is_reported_as_empty():
    model = graph("y = Gemm<alpha=0.5>(x, w, b)", "float[0,2] x", w=(2, 4), b=(0, 4))
    assert "barracuda-empty-tensor" in {f.rule for f in fix(model, "barracuda-1.3").findings}
