"""The C# class that runs a model in one of Unity's engines."""

import re
from dataclasses import dataclass
from typing import Any

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.emitters import CSharpEngine
from surgery.core.graph import Constant, Tensor, is_float
from surgery.core.program import Program
from surgery.emit.csharp.core import full_state_checks
from surgery.emit.csharp.images import Image, images_of
from surgery.emit.csharp.names import CSharpNames
from surgery.emit.lowering.values import kind_of
from surgery.emit.shared.naming import camel, describe_tensor, quoted, words_of
from surgery.emit.shared.printing import fill
from surgery.emit.shared.state import state_of
from surgery.transforms.barracuda.layout.importers import nhwc_by_convention

FREE = -1
MOST_INPUT_AXES = 4
SENTIS_PARTS = {
    "execute": "Schedule",
    "execute_in_steps": "ScheduleIterable",
    "worker_type": "Worker",
}
# 1.0 declares another shape than it reads for many inputs near a Transpose.
SETTLE_INPUT = [
    "foreach (Model.Input input in owner.model.inputs)",
    "    if (input.name == this.name) Settle(input.shape[input.shape.Length - 1]);",
]
# 1.0 takes a vector for channels, and later versions for a batch.
VECTOR_ON_CHANNELS = ["if (rank == 1) shape = new TensorShape(1, 1, 1, values.Size(0));"]
NO_CARRY = [
    "// Before 3.0, the worker goes on using the buffer of a tensor that has been taken from it.",
    "protected override bool TryCarryInEngine() => false;",
]
PLAIN_CONVERSION = ["pixels = new Tensor(resized, channels);", "float factor = white;"]
SCALING_CONVERSION = [
    "var scale = new UnityEngine.Vector4(white, white, white, white);",
    "pixels = new Tensor(resized, true, scale, UnityEngine.Vector4.zero, channels);  // flips Y",
    "float factor = 1;",
]


@dataclass(frozen=True)
class Engine:
    version: CSharpEngine

    @property
    def is_barracuda(self) -> bool:
        return self.version.startswith("barracuda")

    @property
    def title(self) -> str:
        return "Barracuda" if self.is_barracuda else "Sentis"

    @property
    def namespace(self) -> str:
        """It is also the name of the engine's assembly."""
        if self.is_barracuda:
            return "Unity.Barracuda"
        return "Unity.Sentis" if self.version == "sentis-2.1" else "Unity.InferenceEngine"

    @property
    def asset_type(self) -> str:
        return "NNModel" if self.is_barracuda else "ModelAsset"

    @property
    def usings(self) -> list[str]:
        """Those of a driver."""
        own = [] if self.is_barracuda else ["System.Runtime.InteropServices", "Unity.Collections"]
        return sorted(["System", "System.Collections", "System.Threading", self.namespace, *own])


class Driver:
    def __init__(self, program: Program, names: CSharpNames, engine: Engine) -> None:
        self._program, self._names, self._engine = program, names, engine
        self.name = names.class_name + engine.title
        images = images_of(program)
        self.texture_methods = {
            image: names.claim(["set", *self._words(image, are_many=len(images) > 1), "texture"])
            for image in images
        }

    def code(self) -> str:
        engine, names = self._engine, self._names
        prefix = engine.title.lower()
        parts: dict[str, Any] = {
            "name": names.class_name,
            "driver": self.name,
            **names.members,
            **names.foreign_types(engine.namespace),
            **(_barracuda_parts(engine) if engine.is_barracuda else SENTIS_PARTS),
        }
        inputs, outputs = self._ports()
        constructors = fill(f"{prefix}_constructors.cs.in", inputs=inputs, outputs=outputs, **parts)
        classes = [fill(f"{prefix}.cs.in", **parts)]
        if self.texture_methods:
            classes += ["", fill(f"{prefix}_images.cs.in", **parts)]
        return fill(
            "driver.cs.in",
            constructors=[constructors],
            finish=self._finish(),
            textures=[self._texture_method(image, parts) for image in self.texture_methods],
            dispose_images=[f"{self._reader(image)}.Dispose();" for image in self.texture_methods],
            engine_classes=classes,
            **parts,
        )

    def _ports(self) -> tuple[list[str], list[str]]:
        program, graph = self._program, self._program.graph
        layouts = _barracuda_layouts(program, self._engine) if self._engine.is_barracuda else {}
        settings: dict[Tensor, list[str]] = {tensor: [] for tensor in graph.outputs}
        needed = {tensor.name for tensor in program.tail.graph.inputs} if program.tail else set()
        for state in state_of(program):
            settings[state.output].append(f"Feeds = inputs[{graph.inputs.index(state.input)}]")
            if state.growing is not None:
                settings[state.output].append("Grows = true")
            elif state.capacity:
                needed.add(state.output.name)
        for tensor in graph.outputs:
            if tensor.name in needed:
                settings[tensor].append("IsNeeded = true")

        def port(tensor: Tensor) -> str:
            field, layout = self._names.field(tensor), layouts.get(tensor, ())
            arguments = ", ".join(["this", quoted(tensor.name), field, *layout])
            more = f" {{ {', '.join(settings[tensor])} }}" if settings.get(tensor) else ""
            return f"new Port<{kind_of(tensor.dtype)}>({arguments}){more},"

        computed = [tensor for tensor in graph.outputs if tensor not in graph.inputs]
        return list(map(port, graph.inputs)), list(map(port, computed))

    def _finish(self) -> list[str]:
        lines = full_state_checks(state_of(self._program), self._names)
        if self._program.state:
            lines.append("foreach (Port output in outputs) output.Carry();")
        if self._program.tail:
            lines.append("RunTail();")
        return lines

    def _texture_method(self, image: Image, parts: dict[str, Any]) -> str:
        settings = {
            "channelsFirst": image.channels_first,
            "channels": image.channels,
            "height": image.height or FREE,
            "width": image.width or FREE,
            "white": image.white,
            "isWhole": not is_float(image.tensor.dtype),
        }
        return fill(
            "texture.cs.in",
            method=self.texture_methods[image],
            field=self._names.field(image.tensor),
            description=image.describe(),
            reader=self._reader(image),
            settings=", ".join(f"{name}: {str(value).lower()}" for name, value in settings.items()),
            **parts,
        )

    def _reader(self, image: Image) -> str:
        return camel([*words_of(self.texture_methods[image])[1:], "reader"])

    def _words(self, image: Image, *, are_many: bool) -> list[str]:
        return words_of(self._names.field(image.tensor)) if are_many else []


def _barracuda_parts(engine: Engine) -> dict[str, Any]:
    is_first = engine.version == "barracuda-1.0"
    is_last = engine.version in ("barracuda", "barracuda-3.0")
    return {
        "worker_type": "IWorker",
        "execute": "Execute",
        "execute_in_steps": "StartManualSchedule",
        "settle_input": [] if is_first else SETTLE_INPUT,
        "place_vector": VECTOR_ON_CHANNELS if is_first else [],
        "carry": [fill("barracuda_carry.cs.in")] if is_last else NO_CARRY,
        "drop_cache": "InvalidateCache" if is_last else "FlushCache",
        "convert": SCALING_CONVERSION if is_last else PLAIN_CONVERSION,
    }


def _barracuda_layouts(program: Program, engine: Engine) -> dict[Tensor, list[str]]:
    """For each port, whether its axis 1 is moved to the end, and then its sizes."""
    inputs, outputs = program.graph.inputs, program.graph.outputs
    tensors = program.graph.all_tensors()
    fixed = {t for t in tensors if isinstance(t, Constant) or t.value is not None}
    kept = nhwc_by_convention(program.graph, fixed)
    is_from_tensorflow = re.search("tf2onnx|keras2onnx", program.header.producer_name)
    if is_from_tensorflow and engine.version != "barracuda-1.0":
        # The importer puts an output back in ONNX's order where its sizes show the difference.
        kept.update(tensor for tensor in outputs if len(set((tensor.shape or ())[1:])) > 1)
    layouts = {}
    for tensor in (*inputs, *outputs):
        sizes = _barracuda_sizes(tensor, tensor in inputs)
        layouts[tensor] = ["false" if tensor in kept else "true", *map(str, sizes)]
    return layouts


def _barracuda_sizes(tensor: Tensor, is_input: bool) -> list[int]:
    """An output's one free size follows from its length."""
    sizes = [dim if isinstance(dim, int) else FREE for dim in tensor.shape or ()]
    fits = len(sizes) <= MOST_INPUT_AXES if is_input else sizes.count(FREE) <= 1
    if tensor.shape is None or not fits:
        raise SurgeryError(
            f"the Barracuda driver cannot pass {describe_tensor(tensor)}",
            "give inputs up to 4 axes, and leave at most one size of an output free (fix_shapes)",
        )
    return sizes
