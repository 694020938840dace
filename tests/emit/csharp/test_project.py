"""The generated files fit into a project, and their examples work."""

import numpy as np
import pytest

from surgery import SurgeryError, apply
from surgery.emit.csharp.names import DEFINED_NAME
from surgery.emit.kernels import Library
from surgery.emit.running.toolchains import HostFailure
from surgery.recipe import load_recipe
from surgery.testing import parse
from tests.emit.csharp.models import CARRY_MEMORY, CELL, ENGINES, picture_model, text_model, write
from tests.emit.csharp.project import example_in, play
from tests.emit.hosts import skip_without_csharp
from tests.support import SAMPLES

NEG = parse("g (float[1,2] x) => (float[1,2] y) { y = Neg(x) }", 9)
HIDING = {
    "agent": "Unity.MLAgents.Agent",
    "camera": "UnityEngine.Camera",
    "pose": "UnityEngine.Pose",
}
USERS_SCRIPT = """
    using UnityEngine;
    using Unity.MLAgents;
    public class Walker : Agent
    {
        public Camera eye;
        public Pose pose;
        public override void OnEpisodeBegin() => eye.fieldOfView = pose.position;
    }"""
WINDOWS = parse(
    """g (float[B,2,H,W] x, int64[1] count) => (float[B,?,?,?] y) {
        pooled = MaxPool<kernel_shape=[2,2]>(x)
        y, places = TopK<axis=1>(pooled, count)
    }"""
)
FIXED = {"max_length": 4, "pick_token": True}
EXAMPLES = {
    "state": (CELL, CARRY_MEMORY, ENGINES),
    "texture": (picture_model(), ["prepare_image"], ENGINES),
    "tokens": (text_model(), [], ["sentis-2.1"]),
    "padded tokens": (text_model(12, 1), [], ["barracuda-3.0"]),
    "free sizes": (WINDOWS, [], ["sentis"]),
    "decoder": (SAMPLES / "decoder.onnx", "decoder", ["sentis"]),
    "fixed decoder": (SAMPLES / "decoder.onnx", load_recipe("decoder", FIXED), ["sentis"]),
    "detector": (SAMPLES / "detector.onnx", "detector", ["sentis"]),
}


@pytest.mark.parametrize(
    ("kind", "engine"), [(kind, engine) for kind, case in EXAMPLES.items() for engine in case[2]]
)
def test_the_example_at_the_top_of_each_file_runs(kind, engine, tmp_path):
    model, steps, _ = EXAMPLES[kind]
    options = ",namespace=Game.Unity.Models" if kind == "texture" else ""
    write(tmp_path, model, "net", engine, steps, options=options, verify=kind == "free sizes")
    examples = [example_in(path) for path in (tmp_path / "out").glob("*.cs")]
    script = "".join(
        f"""Live(new {name}(), StandIn.Load("net.onnx"), 5);
        Note("lines", UnityEngine.Debug.Lines.Count);"""
        for name in ("NetExample", "NetCoroutineExample")
    )
    first, both = play(tmp_path / "out", engine, script, sources=examples)["lines"]
    assert 0 < first < both or kind == "detector"  # which sees nothing in a black picture


@pytest.mark.parametrize("name", HIDING)
def test_a_class_that_hides_one_of_unitys_gets_a_warning(name, tmp_path, surgery):
    write(tmp_path, NEG, name, "sentis")
    run = surgery("apply", "static", f"{name}.onnx", "--emit", "csharp", "-o", "again")
    said = " ".join((run.out + run.err).split())
    assert run.status == 0
    assert f"warning[hidden-type] the global class {name.title()} hides {HIDING[name]}" in said
    assert "--emit csharp:namespace=NAME" in said
    with pytest.raises(HostFailure, match="error CS"):
        play(tmp_path / "out", "sentis", "", sources=[USERS_SCRIPT])


@pytest.mark.parametrize("name", ["hand", "eyes", "label", "video_player", "move", "tokenizer"])
def test_so_does_one_that_hides_a_type_of_a_package(name, tmp_path):
    (finding,) = write(tmp_path, NEG, name, "sentis").findings
    assert finding.rule == "hidden-type"


def test_another_name_gets_none(tmp_path):
    assert not write(tmp_path, NEG, "walker_agent", "sentis").findings


@pytest.mark.parametrize("engine", ENGINES)
def test_in_a_namespace_they_compile_beside_unitys_types_and_a_games_own(engine, tmp_path):
    script = ""
    for name in HIDING:
        assert not write(tmp_path, NEG, name, engine, options=",namespace=Game.Models").findings
        script += f"""using (var model = new Game.Models.{name.title()}Driver(
            StandIn.Load("{name}.onnx")))
            {{ model.X[0, 1] = 2; model.Run(); Show("y", model.Y); }}"""
    own = """public class Allocator { }
        namespace Game { class Worker { } class Model { } }
        namespace Game.Unity { }"""
    shown = play(tmp_path / "out", engine, script, sources=[USERS_SCRIPT, own])
    assert np.array(shown["y"]).tolist() == [[[0, -2]]] * 3


def test_state_and_tail_are_still_checked_in_a_namespace(tmp_path):
    skip_without_csharp()
    run = write(
        tmp_path, CELL, "cell", "sentis", CARRY_MEMORY, options=",namespace=A.B", verify=True
    )
    assert any("agrees with onnxruntime on its state" in note for note in run.verdict.notes)


@pytest.mark.parametrize(
    "namespace", ["my models", "Game.", "2d", "Game.class", "Game.System", "a;b"]
)
def test_a_bad_namespace_is_refused(namespace):
    with pytest.raises(SurgeryError, match="cannot be part of the namespace"):
        apply([], NEG, emit=f"csharp:namespace={namespace}")


@pytest.mark.parametrize("engine", ENGINES)
def test_ports_keep_their_released_names_whatever_the_driver_has(engine, tmp_path):
    names = [
        "is_done",
        "schedule",
        "peek",
        "allocator",
        "texture_converter",
        "set_texture",
        "graphics",
    ]
    outputs = ", ".join(f"float[1,3,6,8] {name}" for name in names)
    body = "\n".join(f"{name} = Neg(texture)" for name in names)
    model = parse(f"g (float[1,3,6,8] texture) => ({outputs}) {{ {body} }}", 9)
    write(tmp_path, model, "action", engine)
    script = """using (var model = new ActionDriver(StandIn.Load("action.onnx")))
        {
            model.Texture[0] = 3;
            model.Schedule2();
            Until(() => model.IsDone2);
            model.Collect();
            Note("sum", (int)(model.IsDone[0] + model.Schedule[0] + model.SetTexture[0]));
        }"""
    assert play(tmp_path / "out", engine, script)["sum"] == [-9]


def test_no_later_kernel_takes_a_name_that_a_file_or_a_port_may_have():
    """Such a port would be renamed, and the scripts that use it would stop compiling."""
    released = """Accumulate Binary Box Broadcast Clamp Collect Concat Copy Erf Expand Fill Gather
        Heap Locate Matmul Nonzero Pad Reduce Require Reshape Shaped Squeeze Transpose Unary
        Unsqueeze Values View Walk Where Wrap"""
    names = Library("Kernels.cs", DEFINED_NAME).names
    assert {name for name in names if name.istitle()} == set(released.split())


def test_another_model_than_the_scripts_is_named(tmp_path):
    write(tmp_path, CELL, "cell", "sentis")
    write(tmp_path, NEG, "neg", "sentis")
    script = """try { new CellDriver("neg.onnx"); }
        catch (ArgumentException error) { Note(error.Message, StandIn.Buffers); }"""
    expected = {"this is not the model that the script was written for: it has no goal": [0]}
    assert play(tmp_path / "out", "sentis", script) == expected
