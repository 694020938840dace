"""Other tools that write C from ONNX. Each is measured if it is on the PATH."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import onnx

from benchmarks.cortex_m.board import Buffer, Firmware

# The command, and the function that its code has.
PEERS = {
    "onnx2c": ("onnx2c {model}", "entry"),
    "emx-onnx-cgen": (
        "emx-onnx-cgen compile --model-name model --large-temp-threshold 0 "
        "--large-weight-threshold 0 {model} {source}",
        "model",
    ),
}


def firmwares(model: Path, state: list[dict[str, str]]) -> Iterator[tuple[str, Firmware | None]]:
    """None for a peer that refuses the model. Its state is carried by copying."""
    for name, (command, function) in PEERS.items():
        if not shutil.which(name):
            continue
        source = model.with_name(f"{name}.c")
        words = [word.format(model=model, source=source) for word in command.split()]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        if "{source}" not in command:
            source.write_text(done.stdout)
        yield name, None if done.returncode else _firmware(model, state, source, function)


def _firmware(model: Path, state: list[dict[str, str]], source: Path, function: str) -> Firmware:
    graph = onnx.shape_inference.infer_shapes(onnx.load(model)).graph
    buffers = {port.name: _buffer(port) for port in (*graph.input, *graph.output)}
    pairs = [(buffers[wire["input"]], buffers[wire["output"]]) for wire in state]
    carry = (
        f"for (int i = 0; i < {a.size}; i++) {a.variable}[i] = {b.variable}[i];" for a, b in pairs
    )
    glue = f"""
        {" ".join(f"static float {b.variable}[{b.size}];" for b in buffers.values())}
        void {function}({", ".join(["float *"] * len(buffers))});
        static void reset(void) {{}}
        static int step(void) {{
            {function}({", ".join(b.variable for b in buffers.values())});
            {" ".join(carry)}
            return 0;
        }}
    """
    hidden = {buffer for pair in pairs for buffer in pair}
    inputs, outputs = (
        [buffers[port.name] for port in ports if buffers[port.name] not in hidden]
        for ports in (graph.input, graph.output)
    )
    return Firmware([source], glue, inputs, outputs)


def _buffer(port: onnx.ValueInfoProto) -> Buffer:
    size = 1
    for dim in port.type.tensor_type.shape.dim:
        size *= dim.dim_value
    return Buffer(port.name, "float", "port_" + re.sub(r"\W", "_", port.name), size)
