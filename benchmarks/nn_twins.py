"""Compares `.nn` policies with TensorFlow's: `python -m benchmarks.nn_twins FOLDER`.

ML-Agents saved each `NAME.nn` beside a `NAME/frozen_graph_def.pb` of the same run. The two get the
same observations and the same noise, and each carries its own memory.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from surgery.core.graph import Array
from surgery.readers.source import Source
from tests.support import open_onnx

AGENTS, STEPS, ALLOWED = 3, 5, 1e-4
RNG = np.random.default_rng(0)


def _with_noise_as_input(path: Path) -> tuple[onnx.ModelProto, dict[str, str]]:
    """Also gives the name that each new input has in TensorFlow."""
    model, names = onnx.load(Source.open(path).onnx), {}
    for node in [node for node in model.graph.node if node.op_type == "RandomNormalLike"]:
        model.graph.node.remove(node)
        shape = [None, None]
        model.graph.input.append(onnx.helper.make_tensor_value_info(node.output[0], 1, shape))
        names[node.output[0]] = node.name.removesuffix("/RandomNormalLike")
    return model, names


def _made_up(name: str, shape: tuple[int, ...]) -> Array:
    if name == "prev_action":
        return RNG.integers(0, 2, shape, np.int32)
    if name == "action_masks":
        return (np.arange(shape[1]) != RNG.integers(0, shape[1], (AGENTS, 1))).astype(np.float32)
    draw = RNG.random if name.startswith("visual") else RNG.standard_normal
    return draw(shape).astype(np.float32)


def largest_error(path: Path, twin: Path) -> float:
    """Over the action and the memory. A NaN on both sides counts as equal."""
    import tensorflow.compat.v1 as tf

    model, noise = _with_noise_as_input(path)
    ours, graph = open_onnx(model), tf.Graph()
    with graph.as_default():
        tf.import_graph_def(tf.GraphDef.FromString(twin.read_bytes()), name="")
    outputs = {port.name: port.shape for port in ours.get_outputs()}
    wanted = [name for name in ("action", "recurrent_out") if name in outputs]
    shapes = {port.name: (AGENTS, *port.shape[1:]) for port in ours.get_inputs()}
    shapes |= dict.fromkeys(noise, (AGENTS, outputs["action"][1]))
    counters = {"sequence_length": 1, "batch_size": AGENTS}
    counters = {op.name: counters[op.name] for op in graph.get_operations() if op.name in counters}
    our_memory: dict[str, Any] = {}
    their_memory: dict[str, Any] = {}
    errors = []
    with tf.Session(graph=graph) as theirs:
        for _ in range(STEPS):
            feeds = {name: _made_up(name, shape) for name, shape in shapes.items()}
            found = ours.run(wanted, feeds | our_memory)
            given = (feeds | their_memory | counters).items()
            expected = theirs.run(
                [f"{name}:0" for name in wanted], {f"{noise.get(n, n)}:0": v for n, v in given}
            )
            for a, b in zip(found, expected, strict=True):
                errors.append(np.where(np.isnan(a) & np.isnan(b), 0, abs(a - b)).max())
            if "recurrent_out" in wanted:
                our_memory["recurrent_in"], their_memory["recurrent_in"] = found[1], expected[1]
    return float(np.max(errors))


def main(folder: Path) -> None:
    twins = {path: path.with_suffix("") / "frozen_graph_def.pb" for path in folder.rglob("*.nn")}
    twins = {path: twin for path, twin in sorted(twins.items()) if twin.is_file()}
    errors = []
    for path, twin in twins.items():
        errors.append(largest_error(path, twin))
        print(f"{errors[-1]:.1e}  {path.relative_to(folder)}", flush=True)
    passed = sum(error <= ALLOWED for error in errors)
    print(f"{passed} of {len(errors)} within {ALLOWED}; the largest error is {np.max(errors):.1e}")
    sys.exit(passed < len(errors))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
