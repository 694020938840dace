"""The forms in which ML-Agents' sensors write an observation."""

from collections.abc import Iterator

import numpy as np

from surgery.checker import Finding, Fix, Phase, Target, rule
from surgery.checker.findings import Severity
from surgery.checker.rules.barracuda.rebuild import rebuild
from surgery.core.contract.steps import Transform
from surgery.core.graph import Tensor, is_float, is_named, show_shape
from surgery.core.graph.symbols import public_name
from surgery.core.program import Program
from surgery.transforms.interface.change_layout import ChangeLayout
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.interface.prepare_image import PrepareImage
from surgery.transforms.interface.reshape_ports import ReshapePorts
from surgery.transforms.policy.feed_floats import FeedFloats
from surgery.transforms.policy.pack_memory import state_pairs
from surgery.transforms.policy.set_buffer_feed import SetBufferFeed
from surgery.transforms.policy.shared import contract
from surgery.transforms.policy.shared.buffers import expected_feeds, feed_of_package
from surgery.transforms.policy.shared.contract import Policy
from surgery.transforms.policy.shared.sensors import channel_axis, sensor_shape

BRIGHTEST = 255
IMAGE_CHANNELS = (1, 3, 4)
TO_CHANNELS_LAST = ([0, 2, 3, 1], [0, 2, 1])


@rule("policy-free-size")
def policy_free_size(program: Program, target: Target) -> Iterator[Finding]:
    """An input has a free size beside the batch.

    ML-Agents sizes each tensor by the model and not by the sensor. Package 3 takes a free size to
    be 1. For a buffer sensor, give its Max Num Observables.
    """
    if target.ml_agents_version == 1 and Policy.view(program).is_foreign:
        return  # `not-a-policy` says all that can help
    for tensor in with_free_sizes(program):
        message = f"is {show_shape(tensor.shape)}, and only its batch may be free"
        fix = None
        if sizes := _known_sizes(tensor, Policy.view(program), target):
            effect = f"{tensor.name} must be {show_shape(('batch', *sizes))}"
            fix = _interface_fix(FixShapes(shapes={tensor.name: (-1, *sizes)}), effect)
        yield Finding(tensor, message, fix, help=_how_to_size(tensor))


def with_free_sizes(program: Program) -> list[Tensor]:
    """An outside policy's state has its batch on any axis, so it is judged once it is wrapped."""
    policy = Policy.view(program)
    state = state_pairs(program, {}) if policy.is_foreign else {}
    return [
        tensor
        for tensor in policy.inputs.values()
        if tensor.name not in state and str in map(type, (tensor.shape or ())[1:])
    ]


def _known_sizes(tensor: Tensor, policy: Policy, target: Target) -> tuple[int, ...]:
    sample = target.sample_shapes.get(tensor.name, ())
    if len(sample) == tensor.rank:
        return sample[1:]
    if tensor is policy.inputs.get(contract.MEMORY_IN) and (size := policy.number("memory_size")):
        return (1, size) if tensor.rank == 3 else (size,)
    branches = policy.numbers(contract.SIZE_CONSTANTS[contract.DISCRETE])
    return (sum(branches),) if tensor is policy.inputs.get(contract.MASKS) and branches else ()


def _how_to_size(tensor: Tensor) -> str:
    batch, *sizes = tensor.shape or ()
    free = [dim for dim in sizes if isinstance(dim, str)]
    if all(map(is_named, free)) and batch not in free:
        options = " ".join(dict.fromkeys(f"--dim {public_name(dim)}=N" for dim in free))
    else:
        spelt = ",".join("N" if dim in free else str(dim) for dim in sizes)
        options = f"--shape {tensor.name}={-1 if isinstance(batch, str) else batch},{spelt}"
    return f"give the sensor's size with {options}"


@rule("policy-input-type", errors=[r"Cannot set input tensor \d+ as data types do not match"])
def policy_input_type(program: Program, target: Target) -> Iterator[Finding]:
    """An observation, the mask or the memory holds integers or booleans.

    From package 3 on every input is created as floats, and the model throws when it is loaded.
    """
    policy = Policy.view(program)
    for name, tensor in policy.inputs.items():
        is_fed = name in (*policy.observations, contract.MASKS, contract.MEMORY_IN)
        if is_fed and not policy.is_foreign and tensor.dtype and not is_float(tensor.dtype):
            fix = _interface_fix(FeedFloats((tensor.name,)), f"{name} is float32")
            yield Finding(tensor, f"is {tensor.dtype}, and this package feeds only floats", fix)


@rule("policy-observation-shape", errors=[r"Observation of the model does not match"])
def policy_observation_shape(program: Program, target: Target) -> Iterator[Finding]:
    """No sensor writes an observation of this shape.

    A vector is [batch, n], a buffer [batch, entities, n] and an image [batch, C, H, W]. Barracuda's
    packages write an image with its channels last, into the tensor that the importer makes of that.
    """
    for name, tensor in _observations(program).items():
        shape = show_shape(tensor.shape)
        if sizes := sensor_shape(tensor):
            fix = _interface_fix(ReshapePorts({tensor.name: sizes}), f"{name} is a vector")
            yield Finding(tensor, f"is {shape}, which no sensor writes", fix)
        elif tensor.rank == 4:
            turn = ChangeLayout({tensor.name: "NCHW"})
            fix = _interface_fix(turn, f"{name} has its channels first")
            axis = channel_axis(tensor)
            if axis == 3:
                # Package 2's importer often sees that itself, and then feeds the image rightly.
                severity: Severity = "warning" if target.ml_agents_version == 2 else "error"
                message = f"is {shape}, and its channels have to come first"
                yield Finding(tensor, message, fix, severity=severity)
            elif axis is None and _looks_channels_last(tensor):
                fix.safety = "inexact"
                message = f"is {shape}; if that is an image, its channels have to come first"
                yield Finding(tensor, message, fix, severity="warning")


def _looks_channels_last(image: Tensor) -> bool:
    _, *sides, channels = image.shape or ()
    wide = all(isinstance(side, int) and side > max(IMAGE_CHANNELS) for side in sides)
    return wide and channels in IMAGE_CHANNELS


@rule("policy-turned-input")
def policy_turned_input(program: Program, target: Target) -> Iterator[Finding]:
    """At a Transpose to channels last, Barracuda 1.0 swaps two sizes of every input behind it.

    It takes the model for an export from TensorFlow. Package 1 makes its tensors in those sizes,
    so the sensors fit only by chance.
    """
    for node in program.nodes("Transpose"):
        if node.attrs.get("perm") in TO_CHANNELS_LAST and node.inputs[0].value is None:
            message = "makes the importer swap the sizes of the inputs that it depends on"
            yield Finding(node, message, rebuild(program, target))


@rule("policy-pixel-range", severity="warning")
def policy_pixel_range(program: Program, target: Target) -> Iterator[Finding]:
    """The policy takes pixels of 0..255, and a camera sensor gives 0..1.

    It reads the image as bytes, or divides it by 255, as Stable-Baselines3 and CleanRL do. A sensor
    of your own may write 0..255, so `fix` scales the image only with `--allow-inexact`.
    """
    for name, image in _observations(program).items():
        if image.rank == 4 and _takes_bytes(image):
            steps: list[Transform] = [PrepareImage(image.name, BRIGHTEST, model_layout="NCHW")]
            if not is_float(image.dtype):
                steps.insert(0, FeedFloats((image.name,)))
            fix = Fix(*steps, safety="inexact", phase=Phase.PIN, effect=f"{name} takes 0..1")
            yield Finding(image, "takes pixels of 0..255, and a camera gives 0..1", fix)


def _takes_bytes(image: Tensor) -> bool:
    if image.dtype == np.uint8:
        return True
    for node in image.consumers:
        factor = node.inputs[-1].value if node.inputs[-1].size == 1 else None
        if node.op in ("Cast", "Clip", "Identity", "Transpose") and _takes_bytes(node.outputs[0]):
            return True
        if node.op in ("Div", "Mul") and factor is not None:
            return bool(np.allclose(factor, BRIGHTEST if node.op == "Div" else 1 / BRIGHTEST))
    return False


@rule("policy-buffer-feed")
def policy_buffer_feed(program: Program, target: Target, *, package: int) -> Iterator[Finding]:
    """The policy expects a buffer sensor's entities in the order of another `package`.

    Package 2 writes them flat into a channels-last tensor, and package 3 gives each a row. Each
    one's trainer exports for its own order. The shapes are alike, so the inspector is silent and
    the agent acts on shuffled numbers.
    """
    feed = feed_of_package(package)
    for tensor, expected in expected_feeds(program).items():
        if expected != feed and Policy.view(program).is_recognised:
            effect = f"the buffer sensors are read as package {package} writes them"
            writer = "package 2" if expected == "flat" else "package 3"
            message = f"expects its entities as {writer} writes them"
            yield Finding(tensor, message, _interface_fix(SetBufferFeed(feed), effect))


def _observations(program: Program) -> dict[str, Tensor]:
    """Those of an outside policy are judged once it is wrapped."""
    policy = Policy.view(program)
    return {} if policy.is_foreign else dict(policy.observations)


def _interface_fix(step: Transform, effect: str) -> Fix:
    return Fix(step, safety="interface", phase=Phase.PIN, effect=effect)
