"""Moves elements between sheets, by the only nodes that each importer gets right."""

import hashlib
from collections.abc import Hashable, Sequence

import numpy as np

from surgery.core.graph import Array, Constant, Tensor
from surgery.core.program import Program
from surgery.rewrite import Builder
from surgery.transforms.barracuda.layout import views
from surgery.transforms.barracuda.layout.importers import BarracudaVersion, looks_like_transpose
from surgery.transforms.barracuda.layout.views import NhwcShape, Sheet, Unfit, count_to

ONNX_AXIS = (0, 2, 3, 1)  # of each axis of an `NhwcShape`
TO_NCHW = (0, 3, 1, 2)
LARGEST_INDEX = 2**24  # Barracuda holds indices as float32


class Canvas:
    """The graph being built. `b` names new nodes after the node that they stand for."""

    def __init__(self, program: Program, version: BarracudaVersion) -> None:
        self.version = version
        self.b = Builder(program, "layout")
        self._arranged: dict[Hashable, Sheet] = {}
        self._constants: dict[Hashable, Constant] = {}

    def constant(self, value: Array) -> Constant:
        """Equal values are stored once, as an unrolled cell uses its weights at every step."""
        value = np.array(value, np.float32, order="C")
        key = _fingerprint(value)
        if key not in self._constants:
            self._constants[key] = self.b.constant(value)
        return self._constants[key]

    def reshape(self, x: Tensor, dims: Sequence[int]) -> Tensor:
        """To [N, *dims], where N is whatever is left."""
        if x.shape and x.shape[1:] == tuple(dims):
            return x
        target = [-1, *dims]
        if self.version != "1.0" and looks_like_transpose(x.shape or (), target):
            target[:2] = 0, -1
        result = self.b.op("Reshape", x, target)
        result.shape = ((result.shape or ("?",))[0], *dims)
        return result

    def as_map(self, sheet: Sheet) -> Tensor:
        _, height, width, channels = sheet.nhwc
        return self.reshape(sheet.tensor, (channels, height, width))

    def arrange(self, sheet: Sheet, places: Array) -> Sheet:
        """A sheet that holds these elements of `sheet`. `places` is [N, H, W, C]."""
        if sheet.batched:
            places = views.one_sample(places, sheet.size)
        if places.shape == sheet.nhwc and _is_count(places):
            return sheet
        key = sheet, _fingerprint(places)
        if key not in self._arranged:
            self._arranged[key] = self._reordered(*self._cropped(sheet, places))
        return self._arranged[key]

    def _cropped(self, sheet: Sheet, places: Array) -> tuple[Sheet, Array]:
        lines = views.used_lines(sheet, places)
        if lines is None or (sheet.batched and len(lines[0]) < sheet.nhwc[0]):
            return sheet, places
        return self._pick(sheet, lines), views.ranks_of(places)

    def _reordered(self, sheet: Sheet, places: Array) -> Sheet:
        if places.size == sheet.size:
            if turned := self._transposed(sheet, places):
                return turned
            if _is_count(places):
                return self._regroup(sheet, places.shape)
        if len(places) == 1 and (selection := views.as_selection(places, sheet.size)):
            nhwc, lines = selection
            return self._pick(self._regroup(sheet, nhwc), lines)
        if self.version == "1.0":
            nhwc, lines = views.as_one_line(places, sheet.size)
        else:  # where each further axis would cost a Transpose
            only = count_to(1)
            nhwc, lines = (1, 1, 1, sheet.size), [only, only, only, places.ravel()]
        return self._regroup(self._pick(self._regroup(sheet, nhwc), lines), places.shape)

    def _transposed(self, sheet: Sheet, places: Array) -> Sheet | None:
        """Reshape and Transpose are right from 1.3 on, short of those that suggest a layout."""
        if self.version == "1.0":
            return None
        rows, height, width, channels = sheet.nhwc
        in_onnx = count_to(sheet.size).reshape(rows, channels, height, width).transpose(ONNX_AXIS)
        found = views.as_transposition(in_onnx.ravel()[places].transpose(TO_NCHW))
        if found is None or len(found[0]) > 3:
            return None
        x, (shape, order) = sheet.tensor, found
        if len(shape) > 1:
            x = self.b.transpose(self.reshape(x, shape), [0, *(axis + 1 for axis in order)])
        return sheet.with_tensor(self.reshape(x, _onnx_dims(places.shape)), places.shape)

    def _regroup(self, sheet: Sheet, nhwc: NhwcShape) -> Sheet:
        """The same memory, cut up in another way."""
        if nhwc == sheet.nhwc:
            return sheet
        x, (rows, height, width, channels) = sheet.tensor, sheet.nhwc
        if (rows, channels) != (nhwc[0], nhwc[3]):
            x = self._swap(x, channels, height * width, single=rows * sheet.samples == 1)
            x = self._swap(x, nhwc[1] * nhwc[2], nhwc[3], single=nhwc[0] * sheet.samples == 1)
        return sheet.with_tensor(self.reshape(x, _onnx_dims(nhwc)), nhwc)

    def _swap(self, x: Tensor, outer: int, inner: int, *, single: bool) -> Tensor:
        """Turn each [outer, inner] block, to make ONNX's order follow Barracuda's memory."""
        if 1 in (outer, inner):
            return x
        if self.version != "1.0":
            return self.b.transpose(self.reshape(x, (outer, inner)), [0, 2, 1])
        # 1.0 skips this Transpose, and unlike its other three it leaves the inputs' shapes alone.
        if not single:
            x = self.b.transpose(self.reshape(x, (outer, inner)), [1, 0, 2])
        return self.b.transpose(self.b.op("Reshape", x, [outer, -1, 1]), [1, 0, 2])

    def _pick(self, sheet: Sheet, lines: Sequence[Array]) -> Sheet:
        for axis, line in enumerate(lines):
            if len(line) == sheet.nhwc[axis] and _is_count(line):
                continue
            x = self.as_map(sheet) if axis in (1, 2) else sheet.tensor
            if _is_count(line - line[0]):
                x = self.b.slice(x, ONNX_AXIS[axis], int(line[0]), int(line[-1]) + 1)
            elif line.max() < LARGEST_INDEX:
                x = self.b.op("Gather", x, line.astype(np.int32), axis=ONNX_AXIS[axis])
            else:
                raise Unfit("reorders more elements than Barracuda can index")
            sheet = sheet.with_tensor(x, (*sheet.nhwc[:axis], len(line), *sheet.nhwc[axis + 1 :]))
        return sheet


def _onnx_dims(nhwc: NhwcShape) -> tuple[int, ...]:
    _, height, width, channels = nhwc
    return (channels,) if height * width == 1 else (channels, height, width)


def _is_count(places: Array) -> bool:
    return np.array_equal(places.ravel(), count_to(places.size))


def _fingerprint(array: Array) -> Hashable:
    return array.shape, hashlib.blake2b(array.tobytes()).digest()
