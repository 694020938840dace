import json

import numpy as np
import onnx
import pytest

from surgery.testing import parse

GRAPH = """g (float[N,2] x) => (float[N,2] y) {
    t = MatMul(x, w)
    y = LeakyRelu<alpha = 0.5>(t)
}"""
WEIGHTS = np.float32([[1, 2], [-3, 4]])


@pytest.fixture
def diff(surgery):
    def run(graph=GRAPH, **weights):
        onnx.save(parse(GRAPH, w=WEIGHTS), "a.onnx")
        onnx.save(parse(graph, **(weights or {"w": WEIGHTS})), "b.onnx")
        run = surgery("diff", "a.onnx", "b.onnx", "--json")
        assert surgery("diff", "a.onnx", "b.onnx").status == run.status
        found = json.loads(run.out)
        sections = ("inputs", "outputs", "ops", "nodes", "weights")
        entries = {
            key: [" ".join(e.values()) for e in found[key]] for key in sections if found[key]
        }
        return run.status, entries, found["values"]

    return run


def test_renumbering_is_no_difference(diff):
    renamed = GRAPH.replace("t =", "t7 =").replace("(t)", "(t7)").replace(", w)", ", w9)")
    status, entries, values = diff(renamed, w9=WEIGHTS)
    assert (status, entries, values["outputs"]["y"]["error"]) == (0, {}, 0)


def test_a_changed_weight(diff):
    status, entries, values = diff(w=WEIGHTS + np.float32([[0, 0.25], [0, 0]]))
    assert (status, entries) == (1, {"weights": ["changed w 1 of 4 values, by up to 0.25"]})
    assert values["outputs"]["y"]["error"] > 0.01


def test_a_changed_attribute(diff):
    status, entries, _ = diff(GRAPH.replace("0.5", "0.25"))
    assert (status, entries) == (1, {"nodes": ["changed y LeakyRelu: alpha 0.5 -> 0.25"]})


def test_another_graph_with_the_same_values_can_stand_in(diff):
    status, entries, _ = diff(GRAPH.replace("MatMul", "Gemm"))
    assert (status, entries["ops"]) == (0, ["removed MatMul 1", "added Gemm 1"])


def test_a_fixed_batch_is_still_compared(diff):
    status, entries, values = diff(GRAPH.replace("N", "3"))
    assert (status, entries["inputs"]) == (1, ["changed x float32 [N, 2] -> float32 [3, 2]"])
    assert values["outputs"]["y"]["within_tolerance"]


def test_other_inputs_are_not_compared(diff):
    status, _, values = diff(GRAPH.replace("x", "u"))
    assert (status, values["reason"]) == (1, "they differ in the inputs u, x")
