"""Times generated tails in C and C# against onnxruntime on the same tail.

    python -m benchmarks.host_code MODEL.onnx...

Each model needs a sample beside it, as MODEL.npz. All run on one thread, and each figure is the
fastest of many calls. What Python adds to a call of onnxruntime is measured on a model that does
nothing, and is subtracted.
"""

import sys
import tempfile
import timeit
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from surgery.emit.running.compiled import CHost, CSharpHost
from surgery.emit.running.toolchains import c_toolchains, csharp_toolchains
from tests.emit.hosts import assert_same, written
from tests.support import run_onnx

CALLS = 5000


def onnxruntime_seconds(model: onnx.ModelProto, feeds: dict[str, np.ndarray]) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return min(timeit.repeat(lambda: session.run(None, feeds), number=1, repeat=CALLS))


def doing_nothing(tail: onnx.ModelProto) -> onnx.ModelProto:
    """The same inputs and as many outputs, each a constant."""
    outputs = [helper.make_empty_tensor_value_info(port.name) for port in tail.graph.output]
    nodes = [helper.make_node("Constant", [], [port.name], value_float=0.0) for port in outputs]
    graph = helper.make_graph(nodes, "idle", tail.graph.input, outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def measure(source: Path, folder: Path) -> str:
    subject = written(source, folder, "detector")
    values = dict(np.load(source.with_suffix(".npz")))
    values |= run_onnx(
        subject.model, {t.name: values[t.name] for t in subject.program.graph.inputs}
    )
    feeds = {tensor.name: values[tensor.name] for tensor in subject.computed.inputs}
    tail = onnx.load(subject.model.with_suffix(".tail.onnx"))
    baseline = onnxruntime_seconds(tail, feeds) - onnxruntime_seconds(doing_nothing(tail), feeds)
    cells = [source.stem, f"{baseline * 1e6:.1f} µs"]
    c, csharp = c_toolchains(["-O2"])[0], csharp_toolchains()[0]
    for host in (CHost([subject], c), CSharpHost([subject], csharp)):
        with closing(host):
            assert_same(host.tail(subject, feeds, CALLS), run_onnx(tail, feeds))
            cells.append(f"{host.seconds * 1e6:.1f} µs ({host.seconds / baseline:.2f}x)")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    print("| Tail | onnxruntime | C (gcc -O2) | C# (Mono) |\n|---|---|---|---|")
    for source in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            print(measure(source, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
