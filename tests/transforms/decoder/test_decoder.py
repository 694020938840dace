"""The recipe `decoder`, judged by PyTorch's logits for a whole sequence."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from surgery import SurgeryError, apply, fix, verify
from surgery.core.files.load import load
from surgery.emit.running.hosts import OverCapacity
from surgery.recipe import load_recipe
from surgery.testing import ops, parse
from tests.emit.hosts import start, written
from tests.support import FAULTS, SAMPLES, run_onnx

FOLDER = Path(__file__).with_name("models")
GPT2, WHISPER = SAMPLES / "decoder.onnx", FOLDER / "whisper.onnx"
MODELS = {"gpt2": GPT2, **{name: FOLDER / f"{name}.onnx" for name in ("llama", "t5", "whisper")}}
FIXED = {"max_length": 12, "source_length": 10}


def truth_of(model):
    """The tokens, the other inputs, and the logits."""
    name = FOLDER / "gpt2.npz" if model == GPT2 else model.with_suffix(".npz")
    others = dict(np.load(name)) | {"encoder_attention_mask": np.ones((1, 10))}
    return others.pop("input_ids"), others, others.pop("logits")


def generated(run):
    return runpy.run_path(str(next(path for path in run.files if path.suffix == ".py")))["Model"]()


@pytest.mark.parametrize("name", MODELS)
def test_a_prompt_and_then_single_tokens_give_pytorchs_logits(name, tmp_path):
    run = apply("decoder", MODELS[name], tmp_path, emit="python")
    assert (run.verdict.status, "If" in ops(run.model())) == ("verified", False)
    model, (tokens, others, logits) = generated(run), truth_of(MODELS[name])
    for _ in range(2):
        calls = np.split(tokens, range(5, 12), axis=1)
        answers = [model.run(others | {"input_ids": call})["logits"] for call in calls]
        np.testing.assert_allclose(np.concatenate(answers, 1), logits, atol=1e-4)
        model.reset()


@pytest.mark.parametrize("name", MODELS)
def test_a_fixed_length_gives_them_too_and_then_reports_a_full_cache(name, tmp_path):
    run = apply("decoder", MODELS[name], tmp_path, params=FIXED, emit="python")
    assert run.verdict.status == "verified"
    assert all(
        t.static_shape is not None for t in load(run.outcome.results[0].model).graph.own_tensors()
    )
    model, (tokens, others, logits) = generated(run), truth_of(MODELS[name])
    answers = [
        model.run(others | {"input_ids": call})["logits"] for call in np.split(tokens, 12, 1)
    ]
    np.testing.assert_allclose(np.concatenate(answers, 1), logits, atol=1e-4)
    with pytest.raises(OverflowError, match="capacity of 12"):
        model.run(others | {"input_ids": tokens[:, :1]})


@pytest.mark.parametrize("language", ["c", "csharp"])
def test_compiled_code_reports_a_full_cache(language, tmp_path):
    subject = written(GPT2, tmp_path, load_recipe("decoder", {"max_length": 3}))
    tokens, _, logits = truth_of(GPT2)
    with start(language, subject) as host:
        state = host.reset(subject)
        for at in range(4):
            shaped = {s.input.name: state[s.input.name].reshape(s.shape) for s in subject.states}
            outputs = run_onnx(subject.model, shaped | {"input_ids": tokens[:, [at]]})
            if at < 3:
                np.testing.assert_allclose(outputs["logits"], logits[:, [at]], atol=1e-4)
                state = host.carry(subject, outputs)
        with pytest.raises(OverCapacity):
            host.carry(subject, outputs)


def test_the_encoders_output_is_read_at_the_first_call_alone(tmp_path):
    model = generated(apply("decoder", WHISPER, tmp_path, emit="python", verify=False))
    tokens, others, logits = truth_of(WHISPER)
    model.run(others | {"input_ids": tokens[:, :11]})
    blank = {"input_ids": tokens[:, 11:], "encoder_hidden_states": np.full((1, 10, 16), np.nan)}
    np.testing.assert_allclose(model.run(blank)["logits"], logits[:, 11:], atol=1e-4)


def test_the_likeliest_token_is_picked_inside_and_a_sample_is_a_prompt(tmp_path):
    tokens, _, logits = truth_of(GPT2)
    options = {"params": {"pick_token": True}, "inputs": {"input_ids": tokens}, "emit": "python"}
    run = apply("decoder", GPT2, tmp_path, **options)
    assert run.verdict.status == "verified"
    assert generated(run).run({"input_ids": tokens}) == {"next_token": logits[0, -1].argmax()}


@pytest.mark.parametrize("params", [{}, {"max_length": 12}])
def test_fix_keeps_the_state_of_a_result(params, tmp_path):
    apply("decoder", GPT2, tmp_path / "a", params=params, verify=False)
    run = fix(tmp_path / "a" / GPT2.name, "sentis-2.4", tmp_path / "b", emit="python")
    assert (run.succeeded, run.verdict.status) == (True, "verified")
    model, (tokens, _, logits) = generated(run), truth_of(GPT2)
    answers = [model.run({"input_ids": call})["logits"] for call in np.split(tokens, 12, 1)]
    np.testing.assert_allclose(np.concatenate(answers, 1), logits, atol=1e-4)
    state = json.loads((tmp_path / "b" / "decoder.manifest.json").read_text())["state"]
    assert state[-1]["capacity"] == params.get("max_length")


def test_a_cache_that_starts_with_an_entry_differs(tmp_path):
    apply("decoder", GPT2, tmp_path, verify=False)
    path = tmp_path / "decoder.manifest.json"
    manifest = json.loads(path.read_text())
    for wire in manifest["state"]:
        del wire["growing"]
    path.write_text(json.dumps(manifest))
    assert verify(GPT2, path).status == "differs"


def attention(bias):
    """One head, whose scores get `bias`: a value of `slots`, which counts the keys from 0."""
    text = f"""g (float[1,1,2] inputs_embeds, float[1,t,2] past_key)
    => (float[1,1,2] logits, float[1,u,2] present_key) {{
        present_key = Concat<axis=1>(past_key, inputs_embeds)
        keys = Transpose<perm=[0,2,1]>(present_key)
        sizes = Shape(present_key) count = Gather(sizes, one) steps = Range(zero, count, one)
        slots = Cast<to=1>(steps) bias = {bias}
        scores = MatMul(inputs_embeds, keys) biased = Add(scores, bias) shares = Softmax(biased)
        logits = MatMul(shares, present_key)
    }}"""
    return parse(text, zero=0, one=1)


def test_a_cache_that_drops_its_oldest_keys_is_refused():
    text = """g (float[1,1,2] x, float[1,past,2] past_key) => (y, present_key) {
        all = Concat<axis=1>(past_key, x) y = Softmax(all) present_key = Slice(all, back, end, one)
    }"""
    with pytest.raises(SurgeryError, match='Slice "present_key" drops the oldest keys'):
        apply("decoder", parse(text, back=[-64], end=[999], one=[1]))


def test_a_bias_by_distance_survives_a_fixed_length():
    run = apply("decoder", attention("Identity(slots)"), params={"max_length": 6})
    assert run.verdict.status == "verified"


@pytest.mark.parametrize(
    ("model", "params", "message"),
    [
        (attention("Sqrt(slots)"), {"max_length": 6}, "more than the distance between tokens"),
        (GPT2, {"max_length": 65}, "knows only 64 positions"),
        (WHISPER, {"max_length": 49, "source_length": 10}, "knows only 48 positions"),
        (WHISPER, {"max_length": 12}, "source_length"),
        (FAULTS / "growing_state.onnx", {"max_length": 4}, "no Softmax reads the cache"),
        (FAULTS / "named_cache.onnx", {}, "no cache that grows"),
        (GPT2, {"max_length": 1}, "from 2 to"),
    ],
)
def test_what_cannot_be_done_is_refused(model, params, message):
    with pytest.raises(SurgeryError, match=message):
        apply("decoder", model, params=params)
