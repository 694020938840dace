"""Pictures. The model's input says how to lay one out, and how large it is."""

import struct
import warnings
from pathlib import Path

import numpy as np

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.graph import Array, Variable, is_float
from surgery.core.graph.conventions import image_layout, stated_white
from surgery.core.graph.ops import CASTS, REARRANGEMENTS
from surgery.core.program import Port, Program
from surgery.verification.samples.examples import Record

IMAGE_SUFFIXES = (
    *(".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm"),
    *(".tga", ".tif", ".tiff", ".webp"),
)
FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP", "TGA")
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # by the number of channels
WHITE, WHITE_IN_16_BITS = 255, 65535
AS_ARRAYS = "prepare the pictures in your own code, and save them as a .npy or .npz"


def read_image(path: Path, original: Program, namesake: str | None) -> list[Record]:
    """`namesake` is the input that the file is called after."""
    inputs = [tensor for tensor in original.graph.inputs if namesake in (None, tensor.name)]
    tensor, layout = _image_input(inputs)
    sizes = dict(zip(layout, tensor.shape or (), strict=True))
    black, white = _range_of(tensor, original)
    pixels = _decode(path, MODES[int(sizes.get("C", 1))], sizes["W"], sizes["H"])
    values = np.clip(black + pixels * ((white - black) / WHITE), black, white)
    values = values if is_float(tensor.dtype) else values.round()
    axes = layout.removeprefix("N")
    values = values.transpose(["HWC".index(a) for a in axes]) if "C" in axes else values[..., 0]
    return [{tensor.name: values}]


def _image_input(inputs: list[Variable]) -> tuple[Variable, str]:
    images = [(tensor, layout) for tensor in inputs if (layout := _layout_of(tensor))]
    if len(images) > 1:
        names = listing(tensor.name for tensor, _ in images)
        help = "call each file after its input, and give their folder"
        raise SurgeryError(f"this picture could be for any of {names}", help)
    if not images and len(inputs) == 1 and _may_be_grey_images(inputs[0]):
        return inputs[0], "NHW"
    if not images:
        ports = listing(map(Port.of, inputs))
        raise SurgeryError(f"this is a picture, and no input of {ports} looks like one", AS_ARRAYS)
    return images[0]


def _may_be_grey_images(tensor: Variable) -> bool:
    """Keras leaves out a single channel."""
    batch, *sides = tensor.shape or (1,)
    are_fixed = all(isinstance(side, int) and side > max(MODES) for side in sides)
    return isinstance(batch, str) and len(sides) == 2 and are_fixed


def _layout_of(tensor: Variable) -> str | None:
    if tensor.rank == 3:
        layout = image_layout((1, *(tensor.shape or ())))
        return layout and layout.removeprefix("N")
    return image_layout(tensor.shape) if tensor.shape and tensor.rank == 4 else None


def _range_of(tensor: Variable, original: Program) -> tuple[float, float]:
    """What black and white are to the model."""
    given = original.ranges.get(tensor.name)
    if given and np.isfinite(given.magnitude):
        return given.low, given.high
    if tensor.dtype == np.uint8 or _is_divided_by_white(tensor):
        return 0, WHITE
    if white := stated_white(tensor):
        return 0, white
    raise SurgeryError(
        f'the model does not say what black and white are in "{tensor.name}"',
        f"say so with --range {tensor.name}=0:1, or 0:255, or -1:1; "
        f"for a mean and a deviation by channel, {AS_ARRAYS}",
    )


def _is_divided_by_white(tensor: Variable) -> bool:
    while len(readers := tensor.consumers) == 1 and readers[0].op in REARRANGEMENTS | CASTS:
        tensor = readers[0].outputs[0]
    if len(readers) != 1 or readers[0].op not in ("Div", "Mul"):
        return False
    factors = [t.value for t in readers[0].inputs if t.value is not None]
    expected = WHITE if readers[0].op == "Div" else 1 / WHITE
    return bool(factors) and np.allclose(factors[0], expected, rtol=1e-2)


def _decode(path: Path, mode: str, width: int | str, height: int | str) -> Array:
    """Rows, columns and channels of 0 to 255, upright, and stretched to any size that is fixed."""
    try:
        from PIL import Image, ImageOps
    except ImportError:
        help = 'run pip install "onnx-surgery[images]"'
        raise SurgeryError("reading pictures needs Pillow", help) from None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=FORMATS) as stored:
                image = ImageOps.exif_transpose(stored)
                if image.mode == "F" or (image.mode == "I" and stored.format == "TIFF"):
                    message = "this picture holds plain numbers, and does not say which is white"
                    raise SurgeryError(message, AS_ARRAYS)
            if image.mode.startswith("I"):  # 16 bits of grey, which `convert` would clip
                grey = Image.fromarray(np.asarray(image, np.float32) / (WHITE_IN_16_BITS // WHITE))
                opaque = Image.new("L", image.size, WHITE)
                bands = [opaque if band == "A" else grey for band in mode]
            else:
                bands = list(image.convert(mode).split())
            sizes = zip((width, height), image.size, strict=True)
            wide, high = (own if isinstance(fixed, str) else fixed for fixed, own in sizes)
            # Band by band, as Pillow would otherwise blacken what is transparent.
            resized = [band.resize((wide, high), Image.Resampling.BILINEAR) for band in bands]
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise SurgeryError("this picture is too large", "scale it down") from None
    except (KeyError, OSError, SyntaxError, TypeError, ValueError, struct.error):
        raise SurgeryError("this is not a whole picture", "save it again, as PNG or JPEG") from None
    return np.dstack([np.asarray(band, np.float64) for band in resized])
