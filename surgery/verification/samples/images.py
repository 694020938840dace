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

IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tga", ".tif", ".tiff", ".webp")
FORMATS = ("BMP", "GIF", "JPEG", "PNG", "TIFF", "WEBP", "TGA")
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # by the number of channels
WHITE = 255
AS_ARRAYS = "prepare the pictures in your own code, and save them as a .npy or .npz"


def read_image(path: Path, original: Program) -> list[Record]:
    tensor, layout = _image_input(original)
    sizes = dict(zip(layout, tensor.shape or (), strict=True))
    black, white = _range_of(tensor, original)
    pixels = _decode(path, MODES[int(sizes["C"])], sizes["W"], sizes["H"])
    values = np.clip(black + pixels * ((white - black) / WHITE), black, white)
    values = values if is_float(tensor.dtype) else values.round()
    return [{tensor.name: values.transpose(["HWC".index(a) for a in layout.removeprefix("N")])}]


def _image_input(original: Program) -> tuple[Variable, str]:
    inputs = original.graph.inputs
    images = [(tensor, layout) for tensor in inputs if (layout := _layout_of(tensor))]
    if len(images) != 1:
        count = "several inputs" if images else "no input"
        ports = listing(map(Port.of, inputs))
        raise SurgeryError(f"this is a picture, and {count} of {ports} looks like one", AS_ARRAYS)
    return images[0]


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
            if image.mode.startswith("I"):  # 16 bits, which `convert` would clip
                image = Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
            sizes = zip((width, height), image.size, strict=True)
            wide, high = (own if isinstance(fixed, str) else fixed for fixed, own in sizes)
            resized = image.convert(mode).resize((wide, high), Image.Resampling.BILINEAR)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise SurgeryError("this picture is too large", "scale it down") from None
    except (KeyError, OSError, SyntaxError, TypeError, ValueError, struct.error):
        raise SurgeryError("this is not a whole picture", "save it again, as PNG or JPEG") from None
    return np.atleast_3d(np.asarray(resized, np.float64))
