"""Shift registers and caches that grow: finding them, and carrying them in every language."""

import json
import runpy

import numpy as np
import pytest

from surgery import SurgeryError, apply, fix
from surgery.core.files.load import from_proto
from surgery.core.graph.conventions import state_pairs_by_name
from surgery.emit.running.hosts import OverCapacity
from surgery.testing import parse
from surgery.transforms.recurrent.analysis.state_pairs import find_state_pairs
from tests.emit.hosts import start, written
from tests.support import FAULTS, run_onnx

GROWING = FAULTS / "growing_state.onnx"
OF_TWO = [{"wire_state": {"capacity": 2}}]
FIRST, SECOND = np.float32([[[2, 4]]]), np.float32([[[4, 8]]])


def buffered(body, length="2"):
    text = f"""g (float[1,1,2] x, float[1,{length},2] a) => (float[1,1,2] y, float[1,n,2] b) {{
        {body} y = ReduceMax<axes=[1]>(all)
    }}"""
    return parse(text, zero=[0], one=[1], two=[2], end=[99], back=[-2])


@pytest.mark.parametrize(
    ("body", "length", "is_state"),
    [
        ("all = Concat<axis=1>(a, x) b = Slice(all, one, end, one)", "2", True),
        ("all = Concat<axis=-2>(a, x) b = Slice(all, back, end, back)", "2", True),
        ("s = Slice(a, one, end, one) all = Concat<axis=1>(s, x) b = Identity(all)", "2", True),
        ("all = Concat<axis=1>(a, x) b = Identity(all)", "t", True),
        ("s = Slice(a, zero, one, one) all = Concat<axis=1>(s, x) b = Identity(all)", "2", False),
        ("all = Concat<axis=1>(a, x) b = Slice(all, zero, two, one)", "2", False),
        ("all = Concat<axis=1>(a, x) b = Neg(all)", "t", False),
    ],
)
def test_a_buffer_is_paired_whatever_its_name(body, length, is_state):
    assert find_state_pairs(from_proto(buffered(body, length))) == ({"a": "b"} if is_state else {})


@pytest.mark.parametrize(
    ("taker", "giver", "is_pair"),
    [
        ("cache_in", "cache_out", True),
        ("conv_cache", "conv_cache_out", True),
        ("past_key_values.0.key", "present.0.key", True),
        ("past_key_values.0.key", "present.0.value", False),
        ("past_key_values.1.key", "present.0.key", False),
        ("prevState", "nextState", True),
        ("input_state_1:0", "output_state_1:0", True),
        ("h0", "hn", True),
        ("state", "stateN", True),
        ("hidden_states", "output_hidden_states", False),
        ("audio_in", "audio_out", False),
        ("input_buffer", "output_buffer", False),
        ("past_values", "next_values", False),
    ],
)
def test_names_are_a_hint(taker, giver, is_pair):
    assert state_pairs_by_name([taker], [giver]) == ({taker: giver} if is_pair else {})


def test_two_inputs_that_are_only_joined_are_no_cache():
    text = "g (float[n,2] a, float[m,2] x) => (float[k,2] b) { b = Concat<axis=0>(a, x) }"
    assert find_state_pairs(from_proto(parse(text))) == {}


def test_python_starts_a_cache_empty_and_says_when_it_is_full(tmp_path):
    assert apply(OF_TWO, GROWING, tmp_path, emit="python").verdict.status == "verified"
    model = runpy.run_path(str(tmp_path / "growing_state.py"))["Model"]()
    for _ in range(2):
        assert model.run({"x": FIRST})["y"].tolist() == [[[2, 4]]]
        assert model.run({"x": SECOND})["y"].tolist() == [[[3, 6]]]
        with pytest.raises(OverflowError, match="capacity of 2"):
            model.run({"x": FIRST})
        model.reset()


@pytest.mark.parametrize("language", ["c", "csharp"])
def test_compiled_code_starts_a_cache_empty_and_says_when_it_is_full(language, tmp_path):
    subject = written(GROWING, tmp_path, OF_TWO)
    with start(language, subject) as host:
        for _ in range(2):
            state = host.reset(subject)
            for x, mean in ((FIRST, [2, 4]), (SECOND, [3, 6])):
                past = state["past_key"].reshape(1, state["past_key"].size // 2, 2)
                outputs = run_onnx(subject.model, {"x": x, "past_key": past})
                assert outputs["y"].ravel().tolist() == mean
                state = host.carry(subject, outputs)
            with pytest.raises(OverCapacity):
                host.carry(subject, {"present_key": np.ones((1, 3, 2), np.float32)})


def test_fix_keeps_what_the_manifest_says_of_growth(tmp_path):
    apply(OF_TWO, GROWING, tmp_path)
    run = fix(tmp_path / GROWING.name, "sentis-2.4")
    (wire,) = json.loads(run.contents()["growing_state.manifest.json"])["state"]
    assert (wire["growing"], wire["capacity"], run.verdict.status) == (1, 2, "verified")
    with pytest.raises(SurgeryError, match="grows along axis 1"):
        fix(tmp_path / GROWING.name, "sentis-2.4", dims={"past": 3})


def test_growth_that_the_graph_does_not_show_is_not_verified_until_it_is_declared():
    model = buffered("n = Neg(a) all = Concat<axis=1>(n, x) b = Identity(all)", "t")
    verdict = apply([{"wire_state": {"pairs": {"a": "b"}}}], model).verdict
    assert (verdict.status, "growing: {a: 1}" in verdict.reason) == ("not verified", True)
    declared = {"wire_state": {"pairs": {"a": "b"}, "growing": {"a": 1}}}
    assert apply([declared], model).verdict.status == "verified"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"growing": {"a": 1}}, "no free axis 1"), ({"capacity": 4}, "no state grows")],
)
def test_a_fixed_buffer_cannot_grow(options, message):
    model = buffered("all = Concat<axis=1>(a, x) b = Slice(all, one, end, one)")
    with pytest.raises(SurgeryError, match=message):
        apply([{"wire_state": options}], model)


def test_a_named_cache_is_carried_on_a_microcontroller():
    run = fix(FAULTS / "named_cache.onnx", "tflite-micro")
    (wire,) = json.loads(run.contents()["named_cache.manifest.json"])["state"]
    assert (wire["input"], wire["output"], run.succeeded) == ("cache_in", "cache_out", True)
