"""How far the conversion of an int8 `.tflite` and each set of kernels are from one another.

    python -m benchmarks.tflite_kernels MODEL.tflite... [--inputs 100]

Each model has one input and one output, both of int8. All distances are in steps of quantisation.
"""

import argparse
import itertools
from collections import defaultdict
from pathlib import Path

import numpy as np

from surgery.core.graph import Array
from surgery.readers.source import Source
from surgery.readers.tflite.roundings import in_steps, twins
from surgery.tflite import tools
from surgery.tflite.flatbuffer import Flatbuffer
from surgery.verification.executor import AS_IT_IS, ModelFile

Layers = list[tuple[float, Array]]  # each one's scale and result
MICRO = "TFLite Micro"
RESOLVERS = {
    "XNNPACK": "AUTO",
    "optimised": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "reference": "BUILTIN_REF",
}
ARENA_BYTES = 1 << 24


def layers_by_kernels(path: Path, x: Array) -> dict[str, Layers]:
    """Runs in the TFLite process."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType
    from tflite_micro.python.tflite_micro import runtime

    file = Flatbuffer.read(path)
    file.graph.outputs = [op.outputs[0] for op in file.graph.operators]
    scales = [float(file.graph.tensors[i].quantization.scale[0]) for i in file.graph.outputs]
    data, found = file.to_bytes(), {}
    for name, resolver in RESOLVERS.items():
        kernels = OpResolverType[resolver]
        lite = Interpreter(model_content=data, num_threads=1, experimental_op_resolver_type=kernels)
        lite.allocate_tensors()
        lite.set_tensor(file.graph.inputs[0], x)
        lite.invoke()
        found[name] = [lite.get_tensor(index) for index in file.graph.outputs]
    micro = runtime.Interpreter.from_bytes(data, arena_size=ARENA_BYTES)
    micro.set_input(x, 0)
    micro.invoke()
    found[MICRO] = [micro.get_output(index).copy() for index in range(len(scales))]
    return {name: list(zip(scales, results, strict=True)) for name, results in found.items()}


def misses(file: ModelFile, feeds: dict[str, Array], layers: Layers) -> Array:
    """Of each value of the ONNX file, when its layer reads the other side's integers."""
    lent = twins(file, feeds, layers) or {}
    given = feeds | {node.outputs[0].name: levels for node, levels in lent.items()}
    values = file.run(given, [node.inputs[0].name for node in lent])
    exact = ((in_steps(node, values[node.inputs[0].name]), levels) for node, levels in lent.items())
    return np.concatenate([np.abs(own.round() - levels).ravel() for own, levels in exact])


def compare(path: Path, count: int) -> None:
    file = ModelFile(Source.open(path, ()).onnx, strict=False, variant=AS_IT_IS)
    (port,), (output,) = file.program.graph.inputs, file.program.graph.outputs
    rng = np.random.default_rng(0)
    answers, steps = defaultdict(list), defaultdict(lambda: np.zeros(256, int))
    for _ in range(count):
        noise = rng.normal(rng.uniform(-96, 96), 2 ** rng.uniform(1, 7), port.static_shape)
        feeds = {port.name: noise.round().clip(-128, 127).astype(np.int8)}
        answers["ONNX"].append(file.run(feeds, [output.name])[output.name])
        for name, layers in tools.call(layers_by_kernels, path, feeds[port.name]).items():
            answers[name].append(layers[-1][1])
            steps[name] += np.bincount(misses(file, feeds, layers).astype(int), minlength=256)
    print(f"{path.name}, layer by layer:")
    for name, counts in steps.items():
        share, most = 1e6 * counts[1:].sum() / counts.sum(), np.flatnonzero(counts).max()
        print(f"  ONNX and {name}: {share:.1f} values in a million differ, by at most {most}")
    print(f"{path.name}, at the output:")
    for one, other in itertools.combinations(answers, 2):
        gaps = np.abs(np.subtract(answers[one], answers[other], dtype=int)).reshape(count, -1)
        print(f"  {one} and {other}: {gaps.any(1).sum()} inputs differ, by at most {gaps.max()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--inputs", type=int, default=100)
    arguments = parser.parse_args()
    for path in arguments.models:
        compare(path, arguments.inputs)


if __name__ == "__main__":
    from benchmarks import tflite_kernels  # so that the TFLite process can import its functions

    tflite_kernels.main()
