"""Wires, as the manifest, the generated class and the verifier see them."""

import dataclasses
import json
import runpy

import numpy as np
import onnx
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.rewrite.builder import Builder
from surgery.testing import run_verified
from surgery.transforms.recurrent.step_recurrent import StepRecurrent
from surgery.transforms.recurrent.unroll_recurrent import UnrollRecurrent
from surgery.transforms.recurrent.wire_state import WireState
from tests.support import CASES, SAMPLES, names, run_onnx, run_unverified
from tests.transforms.recurrent.models import CELL, LSTM, model, normal

SEQUENCE = model(f"m (float[1,6,3] x) => (float[1,6,4] ys) {{ {LSTM} }}")
PLAIN_CELL = model(f"""m (float[1,3] frame, float[1,4] old) => (float[1,2] y, float[1,4] new) {{
    {CELL}
    y = MatMul (new, dense)
}}""")


@dataclasses.dataclass(frozen=True)
class SwapHAndC:
    def apply(self, program):
        h, c = program.state
        program.state = [
            dataclasses.replace(h, output=c.output),
            dataclasses.replace(c, output=h.output),
        ]


@dataclasses.dataclass(frozen=True)
class ForgetC:
    """Hands back the c that it was given, as a state left unwired would."""

    def apply(self, program):
        c = program.state[1]
        computed = program.find_tensor(c.output)
        computed.name = "unused"
        stale = Builder(program, "stale").op("Identity", program.find_tensor(c.input))
        stale.name = c.output
        program.graph.outputs[program.graph.outputs.index(computed)] = stale


@dataclasses.dataclass(frozen=True)
class GatesInPyTorchOrder:
    def apply(self, program):
        (lstm,) = program.nodes("LSTM")
        for index in (1, 2):
            gates = np.split(lstm.inputs[index].value, 4, axis=1)
            reordered = np.concatenate([gates[i] for i in (0, 2, 3, 1)], axis=1)
            lstm.inputs[index] = Builder(program, "gates").constant(reordered)


@pytest.mark.parametrize(
    "steps",
    [
        [StepRecurrent(), SwapHAndC()],
        [StepRecurrent(), ForgetC()],
        [GatesInPyTorchOrder(), StepRecurrent()],
        [GatesInPyTorchOrder(), UnrollRecurrent()],
    ],
)
def test_faults_come_out_as_differs(steps):
    with pytest.raises(AssertionError, match=r"^differs"):
        run_verified(SEQUENCE, *steps)


def test_generated_class_adds_up_to_the_whole_sequence_again_after_reset(surgery, tmp_path):
    source = model(
        """m (float[time,1,4] x) => (float[time,1,1,4] y) {
        y = GRU <hidden_size = 4> (x, gru_W, gru_R, , , learned)
    }""",
        learned=(1, 1, 4),
    )
    onnx.save(source, tmp_path / "gru.onnx")
    assert surgery("apply", "streaming", "gru.onnx", "-o", "out", "--emit", "python").status == 0
    (wire,) = json.loads((tmp_path / "out/gru.manifest.json").read_text())["state"]
    assert (wire["input"], wire["output"], np.shape(wire["initial"])) == (
        "gru1_h_in",
        "gru1_h_out",
        (1, 4),
    )
    cell, x = runpy.run_path(str(tmp_path / "out/gru.py"))["Model"](), normal(9, 1, 4)
    for _ in range(2):
        steps = [cell.run({"x": frame[None]})["y"] for frame in x]
        np.testing.assert_allclose(
            np.concatenate(steps), run_onnx(source, {"x": x})["y"], atol=1e-5
        )
        cell.reset()


def test_refusal_writes_nothing(surgery, tmp_path):
    run = surgery("apply", "streaming", CASES / "lstm_bidirectional_ragged.onnx", "-o", "out")
    assert run.status == 2
    assert "runs backwards" in run.err
    assert not list(tmp_path.rglob("*.*"))


def test_declared_pair_is_in_the_manifest(surgery, recipe, tmp_path):
    onnx.save(PLAIN_CELL, tmp_path / "cell.onnx")
    steps = recipe(
        "wire_state: {pairs: {old: new}}", "keep_outputs: {names: [y]}", "step_recurrent"
    )
    assert surgery("apply", steps, "cell.onnx", "-o", "out", "--require-verified").status == 0
    (wire,) = json.loads((tmp_path / "out/cell.manifest.json").read_text())["state"]
    assert (wire["input"], wire["output"], wire["initial"]) == ("old", "new", 0)
    assert names(onnx.load(tmp_path / "out/cell.onnx").graph.output) == ["y", "new"]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [({}, "evidently fed"), ({"old": "y"}, "cannot feed"), ({"older": "new"}, "no input")],
)
def test_bad_pairs_are_refused(pairs, message):
    with pytest.raises(SurgeryError, match=message):
        run_unverified(PLAIN_CELL, WireState(pairs))


def test_inspect_reports_layers_state_and_streaming(surgery):
    rover = json.loads(surgery("inspect", SAMPLES / "rover.onnx", "--json").out)
    assert rover["state"] == {"recurrent_in:0": "recurrent_out:0"}
    assert [(layer["op"], layer["can_stream"]) for layer in rover["recurrent"]] == [
        ("LSTM", True)
    ] * 2
    assert "runs backwards" in surgery("inspect", CASES / "lstm_bidirectional_ragged.onnx").out
