"""What crosses to and from the GPU, what a frame waits for, and what is allocated."""

import numpy as np
import pytest

from surgery.testing import parse
from tests.emit.csharp.models import CARRY_MEMORY, CELL, ENGINES, picture_model, write
from tests.emit.csharp.project import play
from tests.emit.csharp.test_values import WAYS
from tests.transforms.decoder.test_decoder import WHISPER, truth_of

COUNTERS = ("Uploaded", "ReadBack", "Stalls")


def counted(label, code):
    """Shows how far each counter moves during `code`."""
    before = "".join(f"long {name} = StandIn.{name};" for name in COUNTERS)
    moves = ", ".join(f"(int)(StandIn.{name} - {name})" for name in COUNTERS)
    return f'{{ {before} {code} ShowArray("{label}", new[] {{ {moves} }}, 3); }}'


def moves(shown, label):
    """Values uploaded, values read back, and stalls: the same at each time."""
    (only,) = {tuple(each.tolist()) for each in shown[label]}
    return only


@pytest.mark.parametrize("engine", ENGINES)
def test_only_changed_inputs_go_up_and_only_read_outputs_come_down(engine, tmp_path):
    write(tmp_path, CELL, "cell", engine, CARRY_MEMORY)
    step = (
        "model.X[0] += 1; model.Goal.CopyFrom(new float[4]); model.Run(); sum += model.Action[0];"
    )
    script = f"""
        float sum = 0;
        using (var model = new CellDriver(StandIn.Load("cell.onnx"), Gpu))
        {{
            {counted("unread", "model.Run();")}
            for (int i = 0; i < 5; i++) {counted("step", step)}
            {counted("same", "model.Run();")}
            model.Reset();
            {counted("reset", "model.Run();")}
            model.Action.Mirrored = false;
            {counted("peek", "model.Run(); model.Peek(model.Action);")}
        }}
        Note("leaked", StandIn.Buffers);"""
    shown = play(tmp_path / "out", engine, script)
    assert moves(shown, "unread") == (3 + 4 + 8, 0, 0)
    assert moves(shown, "step") == (3, 2, 1)
    assert moves(shown, "same") == (0, 2, 1)
    assert moves(shown, "reset") == (8, 2, 1)
    assert moves(shown, "peek") == (0, 0, 0)
    assert shown["leaked"] == [0]


@pytest.mark.parametrize("backend", ["Cpu", "Gpu"])
@pytest.mark.parametrize("engine", ENGINES)
def test_no_frame_waits_from_the_first_run_on(engine, backend, tmp_path):
    write(tmp_path, CELL, "cell", engine, CARRY_MEMORY)
    ways = ("poll", "coroutine", "spread", "await")
    script = "float sum = 0;" + "".join(
        f"""using (var model = new CellDriver(StandIn.Load("cell.onnx"), {backend}))
        {{
            {counted("first", f"{WAYS[way]} sum += model.Action[0];")}
            for (int i = 0; i < 3; i++)
                {counted("later", f"model.X[0] += 1; {WAYS[way]} sum += model.Action[0];")}
            Note("frames", Play(model.RunOverFrames(2)));
        }}"""
        for way in ways
    )
    shown = play(tmp_path / "out", engine, script)
    on_gpu = backend == "Gpu"
    assert moves(shown, "first") == ((15, 2 + 8, 0) if on_gpu else (0, 0, 0))
    assert moves(shown, "later") == ((3, 2, 0) if on_gpu else (0, 0, 0))
    assert min(shown["frames"]) >= 10 // 2


@pytest.mark.parametrize("engine", ENGINES)
def test_a_texture_stays_on_the_gpu_and_is_scaled_there(engine, tmp_path):
    write(tmp_path, picture_model(), "look", engine, ["prepare_image"])
    frame = (
        "model.SetTexture(StandIn.Picture(8, 6, new float[144])); model.Run(); model.Peek(model.Y);"
    )
    script = f"""
        using (var model = new LookDriver(StandIn.Load("look.onnx"), Gpu))
            for (int i = 0; i < 3; i++) {counted("frame", frame)}
        Note("leaked", StandIn.Buffers);"""
    shown = play(tmp_path / "out", engine, script)
    assert moves(shown, "frame") == (0, 0, 0)
    assert shown["leaked"] == [0]


@pytest.mark.parametrize("backend", ["Cpu", "Gpu"])
def test_a_warm_decoder_moves_a_token_and_its_logits_and_allocates_nothing(backend, tmp_path):
    write(tmp_path, WHISPER, "talk", "sentis", "decoder")
    _, others, logits = truth_of(WHISPER)
    token = """
        long before = StandIn.Allocated();
        model.SetToken(1 + i);
        if (i % 2 == 0) model.Run();
        else
        {
            model.Schedule();
            while (!model.IsDone) StandIn.Frame++;
            model.Collect();
        }
        sum += model.Logits[0];
        long bytes = StandIn.Allocated() - before;
        Note("allocated " + turn, bytes);"""
    script = f"""
        float sum = 0;
        using (var model = new TalkDriver(StandIn.Load("talk.onnx"), {backend}))
            for (int turn = 0; turn < 2; turn++)
            {{
                model.EncoderHiddenStates.CopyFrom(Floats("encoder_hidden_states"));
                model.Reset();
                model.SetToken(0);
                model.Run();
                for (int i = 0; i < 11; i++) {counted("token", token)}
            }}
        Note("leaked", StandIn.Buffers);"""
    shown = play(tmp_path / "out", "sentis", script, **others)
    crossed = {tuple(each[:2].tolist()) for each in shown["token"]}
    assert crossed == {(1, logits.shape[-1]) if backend == "Gpu" else (0, 0)}
    assert np.ravel(shown["allocated 1"]).tolist() == [0] * 11
    assert shown["leaked"] == [0]


def test_a_growing_cache_takes_memory_in_proportion_to_its_length(tmp_path):
    text = """g (float[1,1,4] x, float[1,P,4] past) => (float[1,1,4] y, float[1,Q,4] present) {
        present = Concat<axis=1>(past, x)
        y = ReduceSum<axes=[1]>(present)
    }"""
    wire = {"wire_state": {"pairs": {"past": "present"}, "growing": {"past": 1}}}
    write(tmp_path, parse(text, 11), "grow", "sentis", [wire])
    script = """using (var model = new GrowDriver(StandIn.Load("grow.onnx"), Gpu))
        {
            model.X[0] = 1;
            for (int i = 0; i < 200; i++) model.Run();
            Note("sum", (int)model.Y[0]);
            Note("capacity", StandIn.Capacity);
        }"""
    shown = play(tmp_path / "out", "sentis", script)
    assert shown["sum"] == [200]
    assert shown["capacity"][0] < 6 * 200 * 4
