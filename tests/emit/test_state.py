"""State, carried by the generated code."""

import runpy

import numpy as np
import pytest

from surgery.core.files.load import from_proto, load
from surgery.core.program import StateWire
from surgery.recipe import recipe_of
from surgery.testing import parse
from tests.emit.hosts import assert_same, emit, start
from tests.support import SAMPLES, run_onnx

STEPS = 4
COUNTER = """g (float[B,2] x, float[1,B,2] sum, int64[1] count)
=> (float[1,B,2] y, float[1,B,2] next_sum, int64[1] next_count) {
    next_sum = Add(sum, x)
    next_count = Add(count, count)
    y = Neg(next_sum)
}"""


@pytest.fixture(scope="module")
def rover(tmp_path_factory):
    program = load(SAMPLES / "rover.onnx")
    pin = {"pin_inputs": {"values": {"sequence_length": 1}}}
    for step in recipe_of(
        [pin, {"fix_shapes": {"batch": 1}}, "fold_constants", "step_recurrent"]
    ).steps:
        step.run(program)
    return emit(program, tmp_path_factory.mktemp("rover") / "rover.onnx")


@pytest.fixture(scope="module")
def sequence():
    """Each step's inputs, and what the original gives for them all at once."""
    rng = np.random.default_rng(0)
    sizes = {"vector_observation:0": 7, "epsilon:0": 2}
    feeds = {name: np.float32(rng.normal(size=(STEPS, size))) for name, size in sizes.items()}
    start = {"recurrent_in:0": np.zeros((1, 40), "f"), "sequence_length:0": np.array(STEPS, "i")}
    whole = run_onnx(SAMPLES / "rover.onnx", feeds | start)
    return [
        (
            {n: v[[step]] for n, v in feeds.items()},
            {n: whole[n][[step]] for n in ("action:0", "value_estimate:0")},
        )
        for step in range(STEPS)
    ]


@pytest.mark.parametrize("language", ["c", "csharp"])
def test_compiled_code_carries_and_resets_the_rover(language, rover, sequence):
    with start(language, rover) as host:
        for _ in range(2):
            state = host.reset(rover)
            for feeds, expected in sequence:
                shaped = {s.input.name: state[s.input.name].reshape(s.shape) for s in rover.states}
                outputs = run_onnx(rover.model, feeds | shaped)
                assert_same(outputs, expected)
                state = host.carry(rover, outputs)


def test_python_carries_and_resets_the_rover(rover, sequence):
    model = runpy.run_path(str(rover.model.with_suffix(".py")))["Model"]()
    for _ in range(2):
        for feeds, expected in sequence:
            outputs = model.run(feeds)
            assert_same(outputs, expected)
            assert "recurrent_out:0" not in outputs
        model.reset()


@pytest.fixture
def counter(tmp_path):
    program = from_proto(parse(COUNTER))
    program.state = [
        StateWire("sum", "next_sum", np.float32([[[1.5, -np.inf]]])),
        StateWire("count", "next_count", np.int64(7)),
    ]
    return emit(program, tmp_path / "counter.onnx", "c:batch=3")


@pytest.mark.parametrize("language", ["c", "csharp"])
def test_a_learned_first_state_fills_a_free_batch(language, counter):
    with start(language, counter) as host:
        state = host.reset(counter, batch=3)
    assert state["sum"].ravel().tolist() == [1.5, -np.inf] * 3
    assert state["count"].tolist() == [7]


def test_python_takes_the_batch_from_its_inputs(counter):
    model = runpy.run_path(str(counter.model.with_suffix(".py")))["Model"]()
    for batch in (3, 1):
        model.run({"x": np.ones((batch, 2))})
        assert model.run({"x": [[1, 1]] * batch})["y"].tolist() == [[[-3.5, np.inf]] * batch]
        model.reset()
    with pytest.raises(KeyError, match="inputs are missing"):
        model.run({})
