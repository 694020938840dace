"""Results broken on purpose must be caught, through the command line."""

import itertools
import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from surgery import verify
from surgery.core.contract.changes import Altered
from surgery.core.contract.steps import TRANSFORMS, transform
from surgery.core.graph import Constant
from surgery.core.graph.nodes import redirect
from surgery.rewrite.builder import rewrite_nodes
from surgery.testing import parse, run_verified
from surgery.transforms.interface.change_dtype import ChangeDtype
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.interface.rename import Rename
from surgery.transforms.interface.select_outputs import DropOutputs
from tests.support import CASES, SAMPLES

SAMPLING = CASES / "policy_with_sampling.onnx"


@pytest.fixture
def sabotage(monkeypatch):
    """Registers a function as the step `sabotage`, for one test."""
    monkeypatch.setattr(TRANSFORMS, "_entries", TRANSFORMS.all())
    return lambda edit: transform("sabotage")(type("Sabotage", (), {"apply": staticmethod(edit)}))


def saved(model):
    onnx.save(model, "model.onnx")
    return "model.onnx"


def change_a_weight(program):
    weights = next(program.nodes("MatMul")).inputs[1]
    changed = weights.value.copy()
    changed.flat[0] += 0.01
    redirect(weights, Constant("changed", changed))


def swap_outputs(program):
    outputs = program.graph.outputs
    outputs[0].name, outputs[1].name = outputs[1].name, outputs[0].name


def freeze_a_draw(program):
    draw = next(program.nodes("RandomNormalLike")).outputs[0]
    redirect(draw, Constant("frozen", np.ones(draw.shape, np.float32)))


def merge_draws(program):
    first, second = program.nodes("RandomNormalLike")
    redirect(second.outputs[0], first.outputs[0])


def bake_in_the_batch(program):
    node = next(program.nodes("Tanh"))
    rewrite_nodes(program, ["Tanh"], lambda _, b: b.reshape(b.op("Tanh", *node.inputs), [1, 4]))


@pytest.mark.parametrize(
    "edit", [change_a_weight, swap_outputs, freeze_a_draw, merge_draws, bake_in_the_batch]
)
def test_a_broken_result_differs_and_names_its_step(surgery, recipe, sabotage, edit):
    sabotage(edit)
    steps = recipe("simplify", "sabotage", "fold_constants")
    run = surgery("apply", steps, SAMPLING, "-o", "out")
    assert run.status == 1
    assert "differs" in run.out
    assert "first bad step is step 2, sabotage" in run.out
    assert [path.name for path in Path().iterdir()] == ["recipe.yaml"]


@pytest.mark.parametrize("opset", [7, 9, 15])
def test_sampling_is_told_from_the_greedy_choice(surgery, recipe, sabotage, opset):
    model = saved(
        parse("g (float[n,5] x) => (int64[n,1] y) { y = Multinomial<dtype = 7>(x) }", opset)
    )
    assert "verified: equal" in surgery("apply", recipe("simplify"), model, "-o", "out").out

    def be_greedy(program):
        rewrite_nodes(program, ["Multinomial"], lambda n, b: b.op("ArgMax", *n.inputs, axis=1))

    sabotage(be_greedy)
    assert surgery("apply", recipe("sabotage"), model, "-o", "out").status == 1


def test_an_undeclared_change_of_interface_is_a_bug(surgery, recipe, sabotage):
    sabotage(lambda program: program.graph.outputs.pop() and None)
    run = surgery("apply", recipe("sabotage"), SAMPLING, "-o", "out")
    assert (run.status, "without declaring" in run.err) == (3, True)


def test_a_step_that_alters_values_says_so(surgery, recipe, sabotage):
    sabotage(lambda program: change_a_weight(program) or Altered("a weight"))
    run = surgery("apply", recipe("fold_constants", "sabotage", "simplify"), SAMPLING, "-o", "out")
    assert (run.status, "not verified: sabotage changes values" in run.out) == (0, True)


@pytest.mark.parametrize(("shift", "status"), [(1e-6, 0), (1e-2, 1)])
def test_a_flipped_threshold_passes_only_within_rounding(surgery, recipe, sabotage, shift, status):
    text = "g (float[9] x) => (bool[9] y) { h = Add(x, k) y = Greater(h, one) }"
    model = saved(parse(text, k=np.float32(0), one=np.float32(1)))
    np.savez("tie.npz", x=np.ones(9, np.float32))
    sabotage(lambda p: redirect(p.find_tensor("k"), Constant("k", np.array(shift, np.float32))))
    run = surgery("apply", recipe("sabotage"), model, "-o", "out", "--inputs", "tie.npz")
    assert (run.status, "rounding flipped" in run.out) == (status, status == 0)


def test_no_detections_prove_nothing(surgery, recipe):
    text = "g (float[9] x) => (int64[1,?] y) { hit = Greater(x, k) y = NonZero(hit) }"
    arguments = "apply", recipe("simplify"), saved(parse(text, k=np.float32(1e12))), "-o", "out"
    assert surgery(*arguments, "--require-verified").status == 1
    assert not Path("out").exists()
    assert surgery(*arguments).status == 0
    manifest = json.loads(Path("out/model.manifest.json").read_text())
    assert (manifest["verdict"], "--inputs" in manifest["reason"]) == ("not verified", True)
    np.savez("busy.npz", x=np.full(9, 1e13))
    assert surgery(*arguments, "--require-verified", "--inputs", "busy.npz").status == 0


def test_indices_are_made_within_range():
    model = parse(
        "g (int64[n,t] ids, int64[n,t] mask) => (float[n,t,2] y) { y = Gather(table, ids) }",
        table=(2, 2),
    )
    run_verified(model)


def test_changes_compose_in_any_order():
    steps = [
        DropOutputs(("action_probs",)),
        PinInputs({"sequence_length": 1}),
        Rename(outputs={"action": "move"}),
        FixShapes(batch=2),
        ChangeDtype(inputs={"epsilon": "float64"}),
    ]
    for order in list(itertools.permutations(steps))[::17]:
        run_verified(SAMPLES / "rover.onnx", *order)


@pytest.mark.parametrize("shape", ["16", "4,4"])
def test_whole_steps_are_no_tie_however_large_the_values(shape):
    text = f"g (float[{shape}] x) => (int32[{shape}] y) {{ s = Add(x, k) y = Cast<to = 6>(s) }}"
    one, other = (parse(text, k=np.float32(k)) for k in (32768, 32771))
    assert verify(one, other).status == "differs"
