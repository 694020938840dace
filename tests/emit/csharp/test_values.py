"""Every way to run a driver gives the original's values."""

import numpy as np
import pytest

from surgery.recipe import load_recipe
from surgery.testing import parse
from tests.emit.csharp.models import (
    ALL_ENGINES,
    CARRY_MEMORY,
    CELL,
    ENGINES,
    GOAL,
    STEPS,
    cell_answers,
    picture_model,
    text_model,
    write,
)
from tests.emit.csharp.project import BACKENDS, play
from tests.emit.hosts import assert_same
from tests.support import SAMPLES, run_onnx
from tests.transforms.decoder.test_decoder import GPT2, WHISPER, truth_of

WAYS = {
    "run": "model.Run();",
    "poll": "model.Schedule(); Until(() => model.IsDone); model.Collect();",
    "late": "model.Schedule(); for (int i = 0; i < 9; i++) StandIn.NextFrame(); model.Collect();",
    "early": "model.Schedule(); model.Collect();",
    "coroutine": "Play(model.RunOverFrames());",
    "spread": "Play(model.RunOverFrames(2));",
    "stopped": "Play(model.RunOverFrames(1), 2); model.Collect();",
    "await": """{ var run = model.RunAsync(3).GetAwaiter();
        Until(() => run.IsCompleted); run.GetResult(); }""",
}
FEED_STEP = 'model.X.CopyFrom(Floats("steps").Skip(3 * step).Take(3).ToArray());'


def on_each_backend(engine, driver, script):
    backends = ", ".join(BACKENDS[engine.partition("-")[0]])
    return f"""foreach (var backend in new[] {{ {backends} }})
        using (var model = new {driver}Driver(StandIn.Load("{driver.lower()}.onnx"), backend))
        {{ {script} }}"""


def assert_repeats(shown, expected):
    """`shown` is `expected`, one or more times over."""
    assert shown
    assert len(shown) % len(expected) == 0
    for index, value in enumerate(shown):
        assert_same({"value": value}, {"value": expected[index % len(expected)]})


@pytest.mark.parametrize("engine", ALL_ENGINES)
def test_state_is_carried_and_reset_in_each_way_to_run(engine, tmp_path):
    write(tmp_path, CELL, "cell", engine, CARRY_MEMORY)
    loops = (
        f"""model.Reset();
        for (int step = 0; step < 6; step++)
        {{ {FEED_STEP} {way} Show("{name}", model.Action); }}"""
        for name, way in WAYS.items()
    )
    script = f"""model.Goal.CopyFrom(Floats("goal")); {"".join(loops)}
        Show("memory", model.MemoryIn); Show("memory", model.MemoryOut);
        Show("value", model.Value);"""
    shown = play(
        tmp_path / "out", engine, on_each_backend(engine, "Cell", script), goal=GOAL, steps=STEPS
    )
    answers = cell_answers()
    for name in WAYS:
        assert_repeats(shown[name], [answer["action"] for answer in answers])
    assert_repeats(shown["memory"], [answers[-1]["memory_out"]])
    assert_repeats(shown["value"], [answers[-1]["value"]])


@pytest.mark.parametrize("engine", ENGINES)
def test_a_script_that_keeps_the_arrays_works_as_it_did(engine, tmp_path):
    write(tmp_path, CELL, "cell", engine, CARRY_MEMORY)
    script = """
        var model = new CellDriver(StandIn.Load("cell.onnx"), Gpu);
        float[] x = model.X.Data, action = model.Action.Data, memory = model.MemoryIn.Data;
        model.Goal.CopyFrom(Floats("goal"));
        for (int step = 0; step < 6; step++)
        {
            if (step == 3) for (int i = 0; i < 8; i++) memory[i] = 0.5f;
            Array.Copy(Floats("steps"), 3 * step, x, 0, 3);
            model.Run();
            ShowArray("action", action, 1, 2);
            ShowArray("memory_out", memory, 1, 8);
        }
        model.Dispose();
        Show("value", model.Value);"""
    shown = play(tmp_path / "out", engine, script, goal=GOAL, steps=STEPS)
    answers = cell_answers(STEPS[:3]) + cell_answers(STEPS[3:], np.full((1, 8), 0.5, "f"))
    for name in ("action", "memory_out"):
        assert_repeats(shown[name], [answer[name] for answer in answers])
    assert_repeats(shown["value"], [answers[-1]["value"]])


@pytest.mark.parametrize("engine", ENGINES)
def test_what_happens_during_a_run_loses_nothing(engine, tmp_path):
    write(tmp_path, CELL, "cell", engine, CARRY_MEMORY)
    script = f"""
        var model = new CellDriver(StandIn.Load("cell.onnx"), Gpu);
        model.Goal.CopyFrom(Floats("goal"));
        Action<int> feed = step => {{ {FEED_STEP} }};
        feed(0); Play(model.RunOverFrames(1), 1);
        feed(1); model.Schedule();
        Show("action", model.Action);
        model.Collect();
        Show("action", model.Action);
        feed(2); model.Run(); model.Schedule(); model.Reset(); model.Collect();
        feed(0); model.Run();
        Show("after reset", model.Action);
        model.Schedule();
        Expect<InvalidOperationException>(() => Note("never read before", model.Value.Data.Length));
        var run = model.RunAsync(1).GetAwaiter();
        model.Dispose();
        Until(() => run.IsCompleted);
        Expect<OperationCanceledException>(() => run.GetResult());
        Expect<ObjectDisposedException>(model.Run);
        model.Dispose();"""
    shown = play(tmp_path / "out", engine, script, goal=GOAL, steps=STEPS)
    actions = [answer["action"] for answer in cell_answers()]
    assert_repeats(shown["action"], actions[:2])
    assert_repeats(shown["after reset"], actions[:1])


@pytest.mark.parametrize("engine", ENGINES)
def test_an_output_that_is_first_read_during_a_run_stays_readable(engine, tmp_path):
    write(tmp_path, CELL, "cell", engine, CARRY_MEMORY)
    script = f"""model.Goal.CopyFrom(Floats("goal"));
        for (int step = 0; step < 6; step++)
        {{
            {FEED_STEP}
            model.Schedule();
            if (step > 0) Show("action", model.Action);
        }}"""
    script = on_each_backend(engine, "Cell", script)
    shown = play(tmp_path / "out", engine, script, goal=GOAL, steps=STEPS)
    assert_repeats(shown["action"], [answer["action"] for answer in cell_answers(STEPS[:5])])


def test_a_layer_that_throws_costs_one_run_and_no_state(tmp_path):
    write(tmp_path, CELL, "cell", "sentis", CARRY_MEMORY)
    script = f"""model.Goal.CopyFrom(Floats("goal"));
        for (int step = 0; step < 6; step++)
        {{
            {FEED_STEP}
            StandIn.ALayerThrows = true;
            if (step == 2) Expect<ArithmeticException>(model.Run);
            if (step == 4) Expect<ArithmeticException>(() => Play(model.RunOverFrames(2)));
            StandIn.ALayerThrows = false;
            model.Run();
            Show("action", model.Action);
        }}"""
    script = on_each_backend("sentis", "Cell", script) + 'Note("leaked", StandIn.Buffers);'
    shown = play(tmp_path / "out", "sentis", script, goal=GOAL, steps=STEPS)
    assert_repeats(shown["action"], [answer["action"] for answer in cell_answers()])
    assert shown["leaked"] == [0]


@pytest.mark.parametrize("engine", ENGINES)
def test_one_models_output_is_bound_to_anothers_input_but_not_to_its_own(engine, tmp_path):
    model = picture_model("1,2,5,6")
    write(tmp_path, model, "twice", engine)
    script = """
        using (var first = new TwiceDriver(ModelLoader.Load(StandIn.Load("twice.onnx")), Gpu))
        {
            first.Image.CopyFrom(Floats("x"));
            first.Schedule();
            model.Bind(model.Image, first.Peek(first.Y));
            model.Run();
            Show("y", model.Y);
            Expect<ArgumentException>(() => model.Bind(model.Image, model.Peek(model.Y)));
            model.Image.CopyFrom(Floats("x"));
            model.Run();
            Show("y", model.Y);
        }"""
    x = np.linspace(-3, 3, 60, dtype="f").reshape(1, 2, 5, 6)
    shown = play(tmp_path / "out", engine, on_each_backend(engine, "Twice", script), x=x)
    once = run_onnx(model, {"image": x})["y"]
    assert_repeats(shown["y"], [run_onnx(model, {"image": once})["y"], once])


@pytest.mark.parametrize("engine", ["sentis-2.4", "barracuda-3.0", "barracuda-2.0"])
@pytest.mark.parametrize(
    "preparation",
    [
        None,
        {"mean": [0.4, 0.5, 0.6], "std": 0.25, "swap_red_blue": True},
        {"scale": 1, "layout": "NHWC"},
        {"scale": 1, "mean": 127.5, "std": 127.5},
        {"dtype": "uint8"},
    ],
    ids=str,
)
def test_a_texture_gives_what_the_original_gives_for_its_pixels(engine, preparation, tmp_path):
    steps = [{"prepare_image": preparation}] if preparation else []
    write(tmp_path, picture_model(), "look", engine, steps)
    pixels = np.random.default_rng(0).integers(0, 256, (6, 8, 3)) / 255
    doubled = pixels.repeat(2, 0).repeat(2, 1)
    script = """
        model.SetTexture(StandIn.Picture(8, 6, Floats("same")));
        Play(model.RunOverFrames(1), 1);
        model.SetTexture(StandIn.Picture(8, 6, new float[144]));
        model.Collect();
        Show("y", model.Y);
        model.SetTexture(StandIn.Picture(16, 12, Floats("doubled")));
        model.Run();
        Show("y", model.Y);"""
    script = on_each_backend(engine, "Look", script)
    shown = play(tmp_path / "out", engine, script, same=pixels[::-1], doubled=doubled[::-1])
    options = preparation or {}
    pixels = pixels[..., ::-1] if options.get("swap_red_blue") else pixels
    pixels = pixels * 255 if options.get("std") == 127.5 else pixels
    prepared = (pixels - options.get("mean", 0)) / options.get("std", 1)
    image = np.float32(prepared).transpose(2, 0, 1)[None]
    assert_repeats(shown["y"], [run_onnx(picture_model(), {"image": image})["y"]])


@pytest.mark.parametrize("engine", ["sentis-2.1", "sentis-2.4"])
def test_a_detectors_tail_follows_each_way_to_run(engine, tmp_path):
    write(tmp_path, SAMPLES / "detector.onnx", "detector", engine, "detector")
    sample = dict(np.load(SAMPLES / "detector.npz"))
    (image,) = sample.values()
    script = "".join(
        f"""model.SetTexture(StandIn.Picture(416, 416, Floats("image")));
        {WAYS[way]} Show("detections", model.Detections);"""
        for way in ("poll", "run", "spread")
    )
    script = on_each_backend(engine, "Detector", script)
    shown = play(tmp_path / "out", engine, script, image=image[0, ::-1])
    expected = run_onnx(SAMPLES / "detector.onnx", sample)["detections"]
    assert expected.size
    assert_repeats(shown["detections"], [expected])


@pytest.mark.parametrize(("engine", "length"), [("sentis-2.4", "L"), ("barracuda-3.0", 9)])
def test_the_mask_follows_the_tokens(engine, length, tmp_path):
    write(tmp_path, text_model(length, 1), "embed", engine)
    script = """foreach (int count in new[] { 3, 9, 5 })
        {
            model.SetTokens(Ints("ids").Take(count).ToList());
            model.Run();
            Show("sentence", model.Sentence);
        }"""
    if length == 9:
        script += "Expect<ArgumentException>(() => model.SetTokens(new int[10]));"
    ids = np.arange(2, 11)[None]
    shown = play(tmp_path / "out", engine, on_each_backend(engine, "Embed", script), ids=ids)
    feeds = [
        {"input_ids": x, "attention_mask": np.ones_like(x), "token_type_ids": np.zeros_like(x)}
        for x in (ids[:, :3], ids, ids[:, :5])
    ]
    assert_repeats(shown["sentence"], [run_onnx(text_model(), f)["sentence"] for f in feeds])


def test_a_free_size_follows_the_values(tmp_path):
    text = "g (float[B,T,2] x, float[1,2] b) => (float[B,T,2] y) { y = Add(x, b) }"
    write(tmp_path, parse(text), "plus", "sentis")
    script = """foreach (int count in new[] { 6, 2, 0, 14 })
        {
            model.X.CopyFrom(Floats("x").Take(count).ToArray());
            model.Run();
            Show("y", model.Y);
        }
        Expect<ArgumentException>(() => model.X.CopyFrom(new float[3]));
        Expect<ArgumentException>(() => model.B.CopyFrom(new float[4]));"""
    x = np.arange(14, dtype="f").reshape(1, 7, 2)
    shown = play(tmp_path / "out", "sentis", on_each_backend("sentis", "Plus", script), x=x)
    assert_repeats(shown["y"], [x[:, :steps] for steps in (3, 1, 0, 7)])


@pytest.mark.parametrize("engine", ["sentis-2.1", "sentis-2.4"])
@pytest.mark.parametrize("source", [GPT2, WHISPER], ids=["gpt2", "whisper"])
def test_a_decoder_gives_pytorchs_logits(source, engine, tmp_path):
    write(tmp_path, source, "talk", engine, "decoder")
    tokens, others, logits = truth_of(source)
    heard = 'model.EncoderHiddenStates.CopyFrom(Floats("encoder_hidden_states"));'
    script = f"""for (int turn = 0; turn < 2; turn++)
        {{
            {heard if source == WHISPER else ""}
            model.SetTokens(Ints("tokens").Take(3).ToArray());
            model.Run();
            Show("logits", model.Logits);
            foreach (int token in Ints("tokens").Skip(3))
            {{
                model.SetToken(token);
                {WAYS["poll"]}
                Show("logits", model.Logits);
            }}
            model.Reset();
        }}"""
    script = on_each_backend(engine, "Talk", script)
    shown = play(tmp_path / "out", engine, script, tokens=tokens, **others)
    assert_repeats(shown["logits"], np.split(logits, range(3, 12), axis=1))


def test_a_full_cache_is_an_error_that_leaves_the_state(tmp_path):
    write(tmp_path, GPT2, "talk", "sentis", load_recipe("decoder", {"max_length": 3}))
    tokens, _, logits = truth_of(GPT2)
    script = """for (int turn = 0; turn < 2; turn++)
        {
            foreach (int token in Ints("tokens").Take(3))
            {
                model.SetToken(token);
                model.Run();
                Show("logits", model.Logits);
            }
            Expect<OverflowException>(model.Run);
            Note("position", model.PositionIn[0]);
            model.Reset();
        }"""
    shown = play(
        tmp_path / "out", "sentis", on_each_backend("sentis", "Talk", script), tokens=tokens
    )
    assert_repeats(shown["logits"], np.split(logits[:, :3], 3, axis=1))
    assert set(map(int, shown["position"])) == {3}
