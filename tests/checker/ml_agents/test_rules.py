import pytest

from surgery.testing import errors, findings, run_fixed
from surgery.transforms.policy.lean_policy import LeanPolicy
from tests.checker.ml_agents.pairs import BEYOND_REPAIR, REPAIRABLE, TARGET, after
from tests.support import SAMPLES, dims, names
from tests.transforms.policy.policies import hybrid, old_discrete


@pytest.mark.parametrize("steps", [(), (LeanPolicy(),), (LeanPolicy("deterministic"),)])
def test_an_export_and_its_lean_forms_pass(steps):
    assert [f for f in findings(after(*steps), TARGET) if f.severity != "note"] == []


@pytest.mark.parametrize("case", REPAIRABLE)
def test_breaks_that_fix_repairs(case):
    model, rule = REPAIRABLE[case]
    assert errors(model, TARGET) == {rule}
    run_fixed(model, TARGET)


@pytest.mark.parametrize("case", BEYOND_REPAIR)
def test_breaks_that_need_the_user(case):
    model, rule = BEYOND_REPAIR[case]
    assert rule in errors(model, TARGET)


def test_notes_on_what_is_unread_or_cannot_be_ticked():
    notes = {(found.rule, found.node) for found in findings(hybrid(), TARGET)}
    assert ("policy-unread-output", "value_estimate") in notes
    assert ("policy-without-twin", "deterministic_discrete_actions") in notes
    assert not findings(hybrid(twins=True), TARGET, "policy-without-twin")


def test_a_tail_would_not_be_run(surgery, tmp_path):
    (tmp_path / "p.onnx").write_bytes(hybrid().SerializeToString())
    (tmp_path / "r.yaml").write_text(f"target: {TARGET}\nsteps: [split_tail: {{ops: [Tanh]}}]")
    assert surgery("apply", "r.yaml", "p.onnx", "-o", "out").status == 1


@pytest.mark.parametrize(
    ("model", "rules"),
    [
        (old_discrete(), {"policy-constant"}),
        (SAMPLES / "grid_sensor.onnx", {"policy-constant"}),
        (SAMPLES / "rover.onnx", {"policy-constant", "policy-input", "policy-version"}),
    ],
)
def test_fix_upgrades_version_2(model, rules):
    assert errors(model, TARGET) >= rules
    assert "obs_0" in names(run_fixed(model, TARGET).graph.input)


def test_version_3_does_not_load_in_package_1():
    assert "policy-version" in errors(hybrid(), "ml-agents-1")


def test_the_grid_sensor_is_repaired_within_the_contract():
    assert errors(SAMPLES / "grid_sensor.onnx", "ml-agents-1")
    fixed = run_fixed(SAMPLES / "grid_sensor.onnx", "ml-agents-1")
    assert [dims(info)[0] for info in fixed.graph.input] == ["batch", "batch"]
    assert {"action", "version_number", "memory_size"} <= set(names(fixed.graph.output))
