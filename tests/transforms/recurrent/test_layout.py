"""Random rearrangements before and after a layer, against onnxruntime on the original."""

import numpy as np
import pytest

from surgery.transforms.recurrent.unroll_recurrent import UnrollRecurrent
from tests.support import run_onnx, run_unverified
from tests.transforms.recurrent.models import model, normal

SEEDS = 50


def rearrangement(value, source, name, rng):
    """One line of ONNX text, its constants, and what it makes of `value`."""
    axis = int(rng.integers(value.ndim))
    size, ones = value.shape[axis], [i for i, dim in enumerate(value.shape) if dim == 1]
    kind = rng.choice(["Transpose", "Unsqueeze", "Squeeze", "Slice", "Gather", "Concat", "Reshape"])
    attribute, operands = "", []
    if kind == "Transpose":
        perm = rng.permutation(value.ndim).tolist()
        attribute, value = f"<perm = {perm}>", value.transpose(perm)
    elif kind == "Squeeze" and ones and value.ndim > 1:
        operands, value = [[ones[-1]]], value.squeeze(ones[-1])
    elif kind == "Slice":
        start, step = int(rng.integers(size)), int(rng.choice([1, 1, 2, -1]))
        operands = [[start - size], [99 * step], [axis - value.ndim], [step]]
        value = value.take(range(size)[start::step], axis)
    elif kind == "Gather":
        index = int(rng.integers(-size, size))
        operands = [index if value.ndim > 1 and rng.random() < 0.7 else [index]]
        attribute, value = f"<axis = {axis}>", value.take(operands[0], axis)
    elif kind == "Concat":
        attribute, source = f"<axis = {axis}>", f"{source}, {source}"
        value = np.concatenate([value, value], axis)
    elif kind == "Reshape":
        operands = [[*[0] * axis, -1]]
        value = value.reshape(*value.shape[:axis], -1)
    else:
        kind, operands, value = "Unsqueeze", [[axis]], np.expand_dims(value, axis)
    constants = {f"{name}_{i}": np.array(operand) for i, operand in enumerate(operands)}
    return f"{name} = {kind} {attribute} ({', '.join([source, *constants])})", constants, value


@pytest.mark.parametrize("seed", range(SEEDS))
def test_rearranged_results_keep_their_values(seed):
    rng = np.random.default_rng(seed)
    length, batch, directions = (int(n) for n in rng.integers(1, [4, 4, 3]))
    order = rng.permutation(3).tolist()
    x = normal(length, batch, 3).transpose(np.argsort(order))
    shape = [("batch" if order[1] == i and seed % 2 else str(dim)) for i, dim in enumerate(x.shape)]
    direction = "bidirectional" if directions == 2 else "forward"
    lines = [
        f"steps = Transpose <perm = {order}> (x)",
        f't0 = RNN <hidden_size = 2, direction = "{direction}"> (steps, W, R)',
    ]
    weights, value = (
        {"W": (directions, 2, 3), "R": (directions, 2, 2)},
        normal(length, directions, batch, 2),
    )
    for index in range(1, 6):
        line, constants, value = rearrangement(value, f"t{index - 1}", f"t{index}", rng)
        lines.append(line)
        weights |= constants
    text = f"m (float[{','.join(shape)}] x) => (float[] t2, float[] t5) {{ {' '.join(lines)} }}"
    source = model(text, **weights)
    actual = run_onnx(run_unverified(source, UnrollRecurrent()), {"x": x})
    for name, expected in run_onnx(source, {"x": x}).items():
        np.testing.assert_allclose(actual[name], expected, atol=1e-5, strict=True)
