"""Each layer in ONNX, with the meaning that Barracuda 1.0 gives it.

Barracuda holds every tensor as [batch, H, W, C]. Here one with a single pixel is a *row* of
[batch, C], and any other an *image* of [batch, C, H, W].
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.base.limits import MOST_MADE_UP_VALUES
from surgery.core.graph import Array, Tensor
from surgery.readers.barracuda.format import Layer, damaged
from surgery.readers.barracuda.kinds import activation_of, kind_of
from surgery.rewrite import Builder

USE_THE_SOURCE = "use the .pb or .onnx file that it was made from"
TO_CHANNELS_FIRST, TO_CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
LAST_AXIS = (-1, 3)
SAME_UPPER = -1  # in the place of the first pad
MOST_CLASSES = 2**12  # in one branch of discrete actions
PLAIN_ACTIVATIONS = ("Abs", "Exp", "Log", "Neg", "Relu", "Sigmoid", "Sqrt", "Tanh")


@dataclass(frozen=True)
class Call:
    """A layer with the tensors that it reads."""

    layer: Layer
    operands: list[Tensor]
    builder: Builder

    @property
    def first(self) -> Tensor:
        return self.builder.cast(self.operands[0], np.float32)

    @property
    def all(self) -> list[Tensor]:
        """They are all images if one is."""
        operands = [self.builder.cast(x, np.float32) for x in self.operands]
        if all(x.rank == 2 for x in operands):
            return operands
        return [as_image(self.builder, x) for x in operands]

    def kernel_and_bias(self) -> tuple[Array, Array]:
        if len(self.layer.weights) != 2 or len(self.operands) != 1:
            raise self.unsupported("with weights that are not its own")
        (_, kernel), (_, bias) = self.layer.weights
        if bias.shape != (1, 1, 1, kernel.shape[3]):
            raise self.misfit()
        return kernel, bias.ravel()

    def unsupported(self, how: str = "") -> SurgeryError:
        what = f"{kind_of(self.layer)} {how}".strip()
        message = f'the layer "{self.layer.name}" ({what}) is not one that can be read from a .nn'
        return SurgeryError(message, USE_THE_SOURCE)

    def misfit(self) -> SurgeryError:
        return damaged(f'the sizes of "{self.layer.name}" ({kind_of(self.layer)}) do not fit')


def translate(call: Call) -> Tensor:
    """Any layer may end in an activation."""
    if kind_of(call.layer) not in TRANSLATIONS:
        raise call.unsupported()
    if not call.operands:
        raise damaged(f'the layer "{call.layer.name}" has no input')
    if call.layer.weights and kind_of(call.layer) not in ("Conv2D", "Dense", "ScaleBias"):
        raise call.unsupported("with weights")
    result = TRANSLATIONS[kind_of(call.layer)](call)
    if not _has_fair_size(result):
        raise call.misfit()
    return _activated(call, result)


def sizes_of(tensor: Tensor) -> tuple[int, ...]:
    """Those of one example."""
    return tuple(map(int, (tensor.shape or ())[1:]))


def is_fair(sizes: tuple[int, ...]) -> bool:
    return min(sizes, default=0) > 0 and math.prod(sizes) <= MOST_MADE_UP_VALUES


def as_row(b: Builder, x: Tensor) -> Tensor:
    return x if x.rank == 2 else b.op("Flatten", b.transpose(x, TO_CHANNELS_LAST), axis=1)


def as_image(b: Builder, x: Tensor) -> Tensor:
    return x if x.rank == 4 else b.unsqueeze(x, [2, 3])


def _has_fair_size(tensor: Tensor) -> bool:
    known = all(isinstance(size, int) for size in (tensor.shape or ())[1:])
    return known and is_fair(sizes_of(tensor))


def _activated(call: Call, x: Tensor) -> Tensor:
    b, name = call.builder, activation_of(call.layer)
    if name == "Identity":
        return x
    x = b.cast(x, np.float32)
    if name in PLAIN_ACTIVATIONS:
        return b.op(name, x)
    if name == "Swish":
        return b.op("Mul", x, b.op("Sigmoid", x))
    if name == "Elu" and kind_of(call.layer) == "Activation":
        return b.op("Elu", x, alpha=call.layer.alpha)
    if name in ("Softmax", "LogSoftmax") and x.rank == 2:
        return b.op(name, x, axis=1)
    raise call.unsupported(f"with {name}")


def _dense(call: Call) -> Tensor:
    x, (kernel, bias) = as_row(call.builder, call.first), call.kernel_and_bias()
    if kernel.shape[:3] != (*sizes_of(x), 1, 1):
        raise call.misfit()
    return call.builder.op("Gemm", x, kernel[:, 0, 0], bias)


def _scale_bias(call: Call) -> Tensor:
    b, x, (scale, bias) = call.builder, call.first, call.kernel_and_bias()
    channels, *pixels = sizes_of(x)
    if not scale.size == bias.size == channels:
        raise call.misfit()
    shape = (1, channels, *[1] * len(pixels))
    return b.op("Add", b.op("Mul", x, scale.reshape(shape)), bias.reshape(shape))


def _convolution(call: Call) -> Tensor:
    x, (kernel, bias) = as_image(call.builder, call.first), call.kernel_and_bias()
    height, width, channels, _ = kernel.shape
    if channels != sizes_of(x)[0]:
        raise call.misfit()
    weights = np.ascontiguousarray(kernel.transpose(3, 2, 0, 1))
    return call.builder.op("Conv", x, weights, bias, **_window(call, x, (height, width)))


def _max_pool(call: Call) -> Tensor:
    x = as_image(call.builder, call.first)
    return call.builder.op("MaxPool", x, **_window(call, x, call.layer.pool[::-1]))


def _window(call: Call, image: Tensor, kernel: tuple[int, ...]) -> dict[str, list[int]]:
    """Barracuda gives the width before the height, in strides, pools and pads."""
    pad, strides, sizes = call.layer.pad, call.layer.stride[::-1], sizes_of(image)[1:]
    if len(kernel) != 2 or len(strides) != 2 or min(*kernel, *strides) < 1:
        raise call.misfit()
    if pad[:1] == (SAME_UPPER,):
        axes = zip(sizes, kernel, strides, strict=True)
        totals = [max(span - (size % stride or stride), 0) for size, span, stride in axes]
        before, after = [total // 2 for total in totals], [(total + 1) // 2 for total in totals]
    elif len(pad) == 4 and min(pad) >= 0:
        before, after = [pad[1], pad[0]], [pad[3], pad[2]]
    else:
        raise call.unsupported(f"with the padding {list(pad)}")
    for size, span, start, end in zip(sizes, kernel, before, after, strict=True):
        if not max(start, end) < span <= start + size + end:
            raise call.misfit()
    return {"kernel_shape": list(kernel), "strides": list(strides), "pads": before + after}


def _broadcast(call: Call) -> Tensor:
    """Barracuda would repeat an operand of any size, but TensorFlow only one of size 1."""
    operands = call.all
    if len(operands) == 1:
        raise call.unsupported("of one operand, which Barracuda itself misreads")
    if any(len(set(sizes) - {1}) > 1 for sizes in zip(*map(sizes_of, operands), strict=True)):
        raise call.misfit()
    return reduce(lambda x, y: call.builder.op(kind_of(call.layer), x, y), operands)


def _reduction(call: Call) -> Tensor:
    """TensorFlow's axes come as a second input, which Barracuda never reads."""
    if call.layer.axis not in LAST_AXIS:
        raise call.unsupported(f"on axis {call.layer.axis}")
    return call.builder.reduce(kind_of(call.layer), call.first, [1], keepdims=True)


def _concat(call: Call) -> Tensor:
    if call.layer.axis not in LAST_AXIS:
        raise call.unsupported(f"on axis {call.layer.axis}")
    parts = call.all
    if len({(x.static_shape is None, sizes_of(x)[1:]) for x in parts}) > 1:
        raise call.misfit()
    return call.builder.concat(parts, 1)


def _slice(call: Call) -> Tensor:
    """From 0 to 0 is a whole axis, and a stride of 0 picks one element."""
    x, starts, ends, strides = call.operands[0], call.layer.pad, call.layer.pool, call.layer.stride
    whole_but_channels = starts[:-1] == ends[:-1] == (0, 0, 0) and strides[:-1] == (1, 1, 1)
    if not whole_but_channels or strides[-1] not in (0, 1):
        raise call.unsupported("of more than a run of channels")
    width, start, end = sizes_of(x)[0], starts[-1], ends[-1]
    if start and not end and strides[-1]:
        raise call.unsupported("with an open end, which Barracuda itself misreads")
    kept = range(width)[start:][:1] if strides[-1] == 0 else range(width)[start : end or None]
    if not kept or start < -width:
        raise call.misfit()
    return x if len(kept) == width else call.builder.slice(x, 1, kept.start, kept.stop)


def _reshape(call: Call) -> Tensor:
    if call.layer.pool != (-1, 1, 1, math.prod(sizes_of(call.operands[0]))):
        raise call.unsupported("that does more than flatten")
    return as_row(call.builder, call.first)


def _one_hot(call: Call) -> Tensor:
    """An index out of range matches nothing, where ONNX's OneHot would count from the end."""
    b, layer = call.builder, call.layer
    if sizes_of(call.operands[0]) != (1,) or (layer.alpha, layer.beta) != (1, 0):
        raise call.unsupported("of several indices, or with other values than 1 and 0")
    if len(layer.pool) != 1 or not 0 < layer.pool[0] <= MOST_CLASSES:
        raise call.misfit()
    classes = np.arange(layer.pool[0], dtype=np.int32)[None]
    return b.cast(b.op("Equal", b.cast(call.operands[0], np.int32), classes), np.float32)


def _random_normal(call: Call) -> Tensor:
    if call.layer.pool:
        raise call.unsupported("of a fixed shape")
    if not call.layer.alpha > 0:  # onnxruntime aborts on these
        raise call.unsupported(f"with a deviation of {call.layer.alpha}")
    return call.builder.op(
        "RandomNormalLike", call.first, scale=call.layer.alpha, mean=call.layer.beta
    )


TRANSLATIONS: dict[str, Callable[[Call], Tensor]] = {
    **dict.fromkeys(("Activation", "Nop"), lambda call: call.first),
    **dict.fromkeys(("Add", "Div", "Max", "Min", "Mul", "Pow", "Sub"), _broadcast),
    **dict.fromkeys(("ReduceMean", "ReduceSum"), _reduction),
    "Concat": _concat,
    "Conv2D": _convolution,
    "Dense": _dense,
    "Flatten": lambda call: as_row(call.builder, call.first),
    "MaxPool2D": _max_pool,
    "OneHot": _one_hot,
    "RandomNormal": _random_normal,
    "Reshape": _reshape,
    "ScaleBias": _scale_bias,
    "StridedSlice": _slice,
}
