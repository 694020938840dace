"""An agent's sensors. Version 2 joins the vectors in one input, and version 3 has one for each."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from typing import Literal, TypeAlias

import numpy as np

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.changes import Change, Derived, Formula
from surgery.core.graph import Tensor, Variable
from surgery.core.graph.ops import CONVOLUTIONS, ELEMENTWISE, POOLS, RESIZES
from surgery.core.program import Program
from surgery.rewrite import Builder
from surgery.transforms.interface.change_layout import ChangeLayout
from surgery.transforms.interface.rename import Reorder, rename_ports
from surgery.transforms.interface.split_output import spans
from surgery.transforms.policy.shared.contract import Policy, width_of

Sensor: TypeAlias = int | Literal["visual"]

VECTOR = "vector_observation"
KEEPING_AXES = ELEMENTWISE | RESIZES | {"Concat", "Gather", "Pad", "Slice"}


def one_input_per_sensor(program: Program, sensors: Sequence[Sensor]) -> Iterator[Change]:
    observations = Policy.view(program).observations
    images = [name for name in observations if name.startswith("visual")]
    vector = observations.get(VECTOR)
    sensors = _checked(program, sensors, len(images), width_of(vector) if vector else 0)
    # Version 2 already names a sensor of rank 2 after its place.
    free = (f"obs_{place}" for place in count() if f"obs_{place}" not in observations)
    named = dict(zip(free, sensors, strict=False))
    channels_last = [name for name in images if channel_axis(observations[name]) == 3]
    yield ChangeLayout(dict.fromkeys(channels_last, "NCHW")).apply(program)
    image_names = [name for name, sensor in named.items() if sensor == "visual"]
    yield rename_ports(program, dict(zip(images, image_names, strict=True)))
    if vector:
        yield _split_vector(program, vector, {n: s for n, s in named.items() if isinstance(s, int)})
    yield Reorder(tuple(Policy.view(program).observations)).apply(program)


def _checked(program: Program, given: Sequence[Sensor], images: int, width: int) -> list[Sensor]:
    usual: list[Sensor] = ["visual"] * images
    if width:
        usual.append(width)
    sensors = list(given) or usual
    sizes = [sensor for sensor in sensors if isinstance(sensor, int)]
    if sum(sizes) != width or len(sensors) - len(sizes) != images or min(sizes, default=1) < 1:
        raise SurgeryError(
            f"the sensors [{listing(sensors)}] do not fit the policy",
            f"list `visual` {images} times, and vector sizes that add up to {width}",
        )
    if width and not given:
        program.notes.append(
            f"took the agent's sensors, sorted by name, to be [{listing(sensors)}]; "
            "if it has others, give them in upgrade_policy's option `sensors`"
        )
    return sensors


def channel_axis(image: Tensor) -> int | None:
    """The axis that the first convolution or pool takes for the channels, if there is one."""
    waiting, seen = [(image, [0, 1, 2, 3])], {image}
    for tensor, axes in waiting:
        for node in tensor.consumers:
            result, order = node.outputs[0], axes
            if node.op in CONVOLUTIONS | POOLS:
                return axes[1]
            if node.op == "Transpose":
                order = [axes[axis] for axis in node.attrs.get("perm", (3, 2, 1, 0))]
            elif node.op == "Reshape" and _moves_one_channel(tensor, result):
                order = [axes[axis] for axis in (0, 3, 1, 2)]
            elif node.op not in KEEPING_AXES:
                continue
            if result.rank == 4 and result not in seen:
                seen.add(result)
                waiting.append((result, order))
    return None


def _moves_one_channel(image: Tensor, result: Tensor) -> bool:
    """tf2onnx turns a grey image with a Reshape."""
    _, height, width, channels = image.shape or ()
    return channels == 1 and height != 1 and (result.shape or ())[1:] == (1, height, width)


def sensor_shape(observation: Tensor) -> tuple[int, ...] | None:
    """The vector that stands in for an observation of a rank that no sensor has."""
    sizes = (observation.shape or ())[1:]
    if observation.rank in (None, 0, 2, 3, 4) or str in map(type, sizes):
        return None
    batch = (observation.shape or ())[0]
    return batch if isinstance(batch, int) else -1, math.prod(map(int, sizes))


def _split_vector(program: Program, vector: Variable, sizes: dict[str, int]) -> Change:
    if len(sizes) == 1:
        return rename_ports(program, {VECTOR: next(iter(sizes))})
    batch = (vector.shape or ("batch",))[0]
    parts = [Variable(name, vector.dtype, (batch, size)) for name, size in sizes.items()]
    program.graph.inputs = [t for t in program.graph.inputs if t is not vector] + parts
    builder = Builder(program, VECTOR)
    builder.define(vector, builder.concat(parts, 1))
    columns = zip(sizes, spans(list(sizes.values())), strict=True)
    return Derived(
        old_inputs={VECTOR: Formula(tuple(sizes), lambda *values: np.concatenate(values, 1))},
        new_inputs={n: Formula((VECTOR,), partial(np.take, indices=c, axis=1)) for n, c in columns},
    )
