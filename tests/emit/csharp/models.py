"""Small models with one feature each, written with their C#."""

import numpy as np
import onnx

from surgery import apply
from surgery.testing import parse
from tests.support import run_onnx

ENGINES = ["sentis-2.4", "barracuda-3.0"]
ALL_ENGINES = [*ENGINES, "sentis-2.1", "barracuda-2.0"]
RNG = np.random.default_rng(0)


def normal(*shape):
    return np.float32(RNG.normal(size=shape))


CELL = parse(
    """cell (float[1,3] x, float[1,4] goal, float[1,8] memory_in)
    => (float[1,2] action, float[1,8] value, float[1,8] memory_out) {
        joined = Concat<axis=1>(x, goal, memory_in)
        mixed = MatMul(joined, w)
        memory_out = Tanh(mixed)
        action = MatMul(memory_out, head)
        value = Neg(mixed)
    }""",
    9,
    w=normal(15, 8) / 3,
    head=normal(8, 2),
)
CARRY_MEMORY = [{"wire_state": {"pairs": {"memory_in": "memory_out"}}}]
GOAL = normal(1, 4)
STEPS = normal(6, 1, 3)


def cell_answers(steps=STEPS, memory=None):
    answers = [{"memory_out": np.zeros((1, 8), "f") if memory is None else memory}]
    for x in steps:
        answers.append(
            run_onnx(CELL, {"x": x, "goal": GOAL, "memory_in": answers[-1]["memory_out"]})
        )
    return answers[1:]


def picture_model(shape="1,3,6,8"):
    text = f"g (float[{shape}] image) => (float[{shape}] y) {{ y = Sigmoid(image) }}"
    return parse(text, 9)


def text_model(length="L", batch="B"):
    shape = f"{batch},{length}"
    return parse(
        f"""g (int64[{shape}] input_ids, int64[{shape}] attention_mask,
        int64[{shape}] token_type_ids) => (float[{batch},4] sentence) {{
            ids = Add(input_ids, token_type_ids)
            words = Gather(table, ids)
            mask = Cast<to=1>(attention_mask)
            weights = Unsqueeze<axes=[2]>(mask)
            kept = Mul(words, weights)
            sentence = ReduceSum<axes=[1], keepdims=0>(kept)
        }}""",
        11,
        table=np.float32(np.random.default_rng(1).normal(size=(20, 4))),
    )


def write(tmp_path, model, name, engine, steps=(), *, options="", emit=(), **settings):
    """Gives the run. Its files are in `tmp_path / "out"`."""
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, tmp_path / f"{name}.onnx")
        model = tmp_path / f"{name}.onnx"
    requests = [*emit, f"csharp:engine={engine}{options}"]
    settings = {"verify": False, **settings}
    run = apply(steps, model, tmp_path / "out" / f"{name}.onnx", emit=requests, **settings)
    assert run.succeeded, run.verdict
    return run
