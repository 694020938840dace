import shlex
from pathlib import Path

import onnx
import pytest

import surgery as api
from surgery.judging.probing import graphs
from tests.judging.support import NETWORK, planted
from tests.support import run_onnx, skipping_what_the_runtime_lacks

FEW_OPS = {"Abs", "Add", "Conv", "Div", "Flatten", "Gemm", "Mul", "Softplus", "Softsign", "Tanh"}


def test_every_probe_runs_in_onnxruntime(subtests):
    found = graphs.probes_by_op(13, range(9, 24))
    assert set(found) == {op for ops in graphs._catalogue()["ops"] for op in ops.split()}
    for probe in (probe for probes in found.values() for probe in probes):
        with subtests.test(str(probe)), skipping_what_the_runtime_lacks():
            assert run_onnx(probe.model, probe.feeds)


@pytest.fixture
def few_ops(monkeypatch):
    whole = graphs._catalogue()
    calls = {op: each for ops, each in whole["ops"].items() for op in ops.split() if op in FEW_OPS}
    monkeypatch.setattr(graphs, "_catalogue", lambda: whole | {"ops": calls})


def test_the_written_target_predicts_a_missing_op_and_a_wrong_attribute(surgery, few_ops):
    judge = planted("missing", "attribute")
    assert surgery("probe", "--judge", shlex.join(judge), "-o", "engine.yaml").status == 0
    assert "Softsign: refusal: Error: this network has a layer" in Path("engine.yaml").read_text()
    found = [(each.rule, each.node) for each in api.check(NETWORK, "engine.yaml")]
    missing = [("unsupported-op", name) for name in ("bent", "bent_again")]
    assert sorted(found) == [("faulty-form", "dense"), *missing]
    run = api.fix(NETWORK, "engine.yaml")
    assert run.succeeded
    onnx.save(run.model(), "fixed.onnx")
    assert not api.check("fixed.onnx", judge=judge)
