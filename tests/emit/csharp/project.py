"""Builds generated C# with a script and our stand-ins for Unity, and answers for their engine."""

import re
import struct
import subprocess
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import onnx

from surgery.emit.csharp.engines import Engine
from surgery.emit.running.toolchains import csharp_toolchains
from tests.emit.hosts import first_of
from tests.support import run_onnx

HERE = Path(__file__).parent
CPU = {"Sentis": "BackendType.CPU", "Barracuda": "WorkerFactory.Type.CSharpBurst"}
GPU = {"Sentis": "BackendType.GPUCompute", "Barracuda": "WorkerFactory.Type.ComputePrecompiled"}
BACKENDS = {"sentis": ["Cpu", "Gpu", "BackendType.GPUPixel"], "barracuda": ["Cpu", "Gpu"]}
UNITY_6 = ("sentis", "sentis-2.2", "sentis-2.4")


def play(folder, version, script, *, sources=(), **arrays):
    """Runs `script` beside the C# in `folder`, and gives by label all that it showed.

    In the script, `Driver` ends a driver's name, `Cpu` and `Gpu` are backends, and `Floats` and
    `Ints` give the `arrays`.
    """
    engine = Engine(version)
    for word, text in ((r"(?<=\w)Driver\b", engine.title), (r"\bCpu\b", CPU[engine.title])):
        script = re.sub(word, text, script)
    script = re.sub(r"\bGpu\b", GPU[engine.title], script)
    for name, array in arrays.items():
        array = np.asarray(array)
        array.astype("f4" if array.dtype.kind == "f" else "i4").tofile(folder / f"{name}.bin")
    with tempfile.TemporaryDirectory() as temporary:
        main = f"""using System; using System.Linq; using {engine.namespace};
            public static partial class Scene {{ static void Script() {{ {script} }} }}"""
        texts = [
            main,
            *sources,
            *(path.read_text() for path in [HERE / "Scene.cs", *folder.glob("*.cs")]),
        ]
        command = build(engine, texts, Path(temporary))
        return _serve(command, folder, cuts_names=version == "sentis-2.1")


def build(engine, texts, folder):
    stand_ins = [HERE / "stand_in" / f"{name}.cs" for name in ("Unity", engine.title)]
    own = [p.read_text().replace("Unity.InferenceEngine", engine.namespace) for p in stand_ins]
    paths = [folder / f"source{index}.cs" for index in range(len(texts) + len(own))]
    for path, text in zip(paths, [*texts, *own], strict=True):
        # mcs is older than this constraint.
        path.write_text(text.replace("where T : unmanaged", "where T : struct"))
    flags = ["-warnaserror"]
    flags += ["-define:UNITY_2023_1_OR_NEWER"] if engine.version in UNITY_6 else []
    flags += ["-define:BARRACUDA_3"] if engine.version in ("barracuda", "barracuda-3.0") else []
    return first_of(csharp_toolchains(flags)).build(paths, folder)


def example_in(path):
    """The script in a file's opening comment."""
    comment = path.read_text().partition("\n\n")[0]
    return "\n".join(re.findall(r"^//     (.*)", comment, re.MULTILINE))


def _serve(command, folder, *, cuts_names):
    shown, models = defaultdict(list), cache(lambda name: _Model(folder / name, cuts_names))
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        stream = process.stdout
        while request := _read_text(stream):
            name = _read_text(stream)
            if request == "show":
                shown[name].append(_read_array(stream))
                continue
            feeds = {_read_text(stream): _read_array(stream) for _ in range(_read_int(stream))}
            answer = getattr(models(name), request.replace(" ", "_"))
            process.stdin.write(_packed(answer(feeds)))
            process.stdin.flush()
        errors = process.stderr.read().decode()
    assert process.returncode == 0, errors
    return dict(shown)


class _Model:
    def __init__(self, path, cuts_names):
        self._model = onnx.load(path)
        self._known_as = (lambda name: name.removesuffix(":0")) if cuts_names else str
        self._inputs = {self._known_as(port.name): port for port in self._model.graph.input}

    def ports(self, _):
        """An input has floats, whose bits are the size of its axis 1."""
        inputs = {
            name: np.int32([dim.dim_value for dim in _dims(port)][1:2] or [1]).view("f4")
            for name, port in self._inputs.items()
        }
        return inputs | {self._known_as(p.name): np.int32([]) for p in self._model.graph.output}

    def run(self, feeds):
        typed = {}
        for name, value in feeds.items():
            port = self._inputs[name]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
            typed[port.name] = value.astype(dtype)
        return {self._known_as(n): value for n, value in run_onnx(self._model, typed).items()}

    def run_channels_last(self, feeds):
        ranks = {name: len(_dims(port)) for name, port in self._inputs.items()}
        results = self.run({name: _from_nhwc(x, ranks[name]) for name, x in feeds.items()})
        return {name: _to_nhwc(value) for name, value in results.items()}


def _dims(port):
    return port.type.tensor_type.shape.dim


def _from_nhwc(x, rank):
    batch, height, width, channels = x.shape
    shape = [batch, channels, height, width] if rank == 4 else [batch, channels, width][:rank]
    return x.transpose(0, 3, 1, 2).reshape(shape)


def _to_nhwc(x):
    first_two = [*x.shape[:2], 1, 1][:2]
    last_two = [1, 1, *x.shape[2:]][-2:]
    return x.reshape(*first_two, *last_two).transpose(0, 2, 3, 1).astype("f4")


def _read_int(stream):
    return int.from_bytes(stream.read(4), "little")


def _read_text(stream):
    return stream.read(_read_int(stream)).decode()


def _read_array(stream):
    dtype = "f4" if _read_int(stream) else "i4"
    shape = [_read_int(stream) for _ in range(_read_int(stream))]
    return np.frombuffer(stream.read(4 * int(np.prod(shape))), dtype).reshape(shape)


def _packed(arrays):
    parts = [struct.pack("<i", len(arrays))]
    for name, array in arrays.items():
        is_float, text = array.dtype.kind == "f", name.encode()
        parts += [struct.pack("<i", len(text)), text]
        parts.append(np.int32([is_float, array.ndim, *array.shape]).tobytes())
        parts.append(array.astype("f4" if is_float else "i4").tobytes())
    return b"".join(parts)
