"""Convolution, pooling and resampling."""

import numpy as np

from benchmarks.op_graphs.forms.table import IMAGES, form
from benchmarks.op_graphs.maker import Unfit

COORDINATES = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]


def per_axis(g, count, options):
    """As often the same on every axis as not."""
    if g.chance(0.5):
        return [g.pick(options)] * count
    return [g.pick(options) for _ in range(count)]


def window(g, x, *, dilated: bool) -> dict:
    count = x.rank - 2
    kernel = per_axis(g, count, [1, 2, 2, 3, 3, 3, 4, 5])
    settings = {"kernel_shape": kernel, "strides": g.maybe(per_axis(g, count, [1, 2, 2, 3, 4]))}
    if dilated and g.chance(0.25):
        settings["dilations"] = per_axis(g, count, [1, 2, 2, 3])
    if g.chance(0.25):
        # onnxruntime leaves dilations out of the padding that SAME implies.
        same = [] if "dilations" in settings else ["SAME_UPPER", "SAME_LOWER"] * 2
        settings["auto_pad"] = g.pick(["VALID", "NOTSET", *same])
    elif g.chance(0.7):
        any_pads = [g.between(0, size - 1) for size in kernel * 2]
        settings["pads"] = g.pick([[size // 2 for size in kernel * 2], any_pads])
    return settings


def _require_fit(x, settings):
    """ONNX's formula has no result for a window that is longer than the padded input."""
    count = x.rank - 2
    reach = (np.array(settings["kernel_shape"]) - 1) * settings.get("dilations", 1) + 1
    padding = np.reshape(settings.get("pads", [0] * 2 * count), (2, count)).sum(axis=0)
    if "SAME" not in settings.get("auto_pad", "") and (reach > padding + x.sizes[2:]).any():
        raise Unfit


def _groups(g, channels):
    divisors = [count for count in range(1, channels + 1) if channels % count == 0]
    return g.pick([1, 1, 1, channels or 1, g.pick(divisors)])


@form("Conv", IMAGES)
def convolution(g, op, x):
    settings, groups = window(g, x, dilated=True), _groups(g, x.sizes[1])
    kernel = settings["kernel_shape"] if g.chance(0.8) else settings.pop("kernel_shape")
    if "pads" in settings and g.chance(0.1):
        settings["pads"] = [g.between(0, 4) for _ in kernel * 2]
    _require_fit(x, settings | {"kernel_shape": kernel})
    filters = g.size() if groups == 1 else groups * g.pick([1, 1, 2, 3])
    weights = g.operand((filters, x.sizes[1] // groups, *kernel), x.dtype, live=0.06)
    bias = g.operand([filters], x.dtype, live=0.06) if g.chance(0.7) else None
    return g.node(op, x, weights, bias, group=groups if groups > 1 else g.maybe(1), **settings)


@form("ConvTranspose", IMAGES)
def transposed_convolution(g, op, x):
    settings, groups = window(g, x, dilated=True), _groups(g, x.sizes[1])
    kernel = settings["kernel_shape"] if g.chance(0.8) else settings.pop("kernel_shape")
    strides = settings["strides"] or [1] * len(kernel)
    if g.chance(0.3):
        settings["output_padding"] = [g.between(0, stride - 1) for stride in strides]
    elif settings.keys().isdisjoint({"pads", "dilations"}) and g.chance(0.3):
        whole = (np.array(x.sizes[2:]) - 1) * strides + kernel
        settings["output_shape"] = [max(1, int(size) - g.between(0, 2)) for size in whole]
    each = g.size() if groups == 1 else g.pick([1, 1, 2, 3])
    weights = g.operand((x.sizes[1], each, *kernel), x.dtype, live=0.06)
    bias = g.operand([each * groups], x.dtype, live=0.06) if g.chance(0.7) else None
    return g.node(op, x, weights, bias, group=groups if groups > 1 else g.maybe(1), **settings)


@form("AveragePool MaxPool", IMAGES)
def pool(g, op, x):
    settings = window(g, x, dilated="dilations" in g.schema(op).attributes)
    _require_fit(x, settings)
    settings |= {"ceil_mode": g.maybe(0, 1), "count_include_pad": g.maybe(0, 1)}
    if op == "MaxPool" and g.chance(0.06):
        return g.node(op, x, storage_order=g.maybe(0, 1), outputs=2, **settings)
    return g.node(op, x, **settings)


@form("GlobalAveragePool GlobalMaxPool", IMAGES)
def global_pool(g, op, x):
    return g.node(op, x)


def _blends(x, *modes):
    """Between integers ONNX's reference rounds and onnxruntime truncates, so neither is right."""
    return modes if x.dtype.kind == "f" else ()


@form("Upsample", (2, *IMAGES))
def upsample(g, op, x):
    resized = 2 if x.rank == 2 else x.rank - 2
    scales = [1] * (x.rank - resized) + per_axis(g, resized, [1, 2, 2, 2, 3, 4, 1.5, 2.5])
    return g.node(
        op, x, scales=np.array(scales, np.float32), mode=g.maybe("nearest", *_blends(x, "linear"))
    )


@form("Resize", (1, 2, *IMAGES, *IMAGES))
def resize(g, op, x):
    spatial = list(range(2 if x.rank > 2 else 0, x.rank))
    axes = spatial if g.chance(0.85) else sorted(axis % x.rank for axis in g.axes(x.rank))
    factors = per_axis(g, len(axes), [1, 2, 2, 2, 3, 4, 1.5, 2.5, 0.5, 0.5, 0.75, 0.34])
    scales = np.ones(x.rank, np.float32)
    scales[axes] = factors
    if g.opset < 11:
        return g.node(op, x, scales=scales, mode=g.maybe("nearest", *_blends(x, "linear")))
    settings = _sampling(g, x)
    listed = axes if g.opset >= 18 and g.chance(0.25) else None
    chosen = listed or list(range(x.rank))
    unused = None if g.opset >= 13 and g.chance(0.7) else g.constant([], np.float32)
    region = unused
    if settings["coordinate_transformation_mode"] == "tf_crop_and_resize":
        starts = [g.pick([0, 0.2, -0.2]) if axis in axes else 0 for axis in chosen]
        ends = [g.pick([1, 0.7, 1.3]) if axis in axes else 1 for axis in chosen]
        region = g.constant(starts + ends, np.float32)
    if g.chance(0.55):
        return g.node(op, x, region, scales=scales[chosen], axes=listed, **settings)
    sizes = [g.between(1, 12) if g.chance(0.3) and axis in axes else 0 for axis in chosen]
    sizes = [s or max(1, int(x.sizes[a] * scales[a])) for s, a in zip(sizes, chosen, strict=True)]
    if listed:
        settings["keep_aspect_ratio_policy"] = g.maybe("stretch", "not_larger", "not_smaller")
    elif x.shape[0] != x.sizes[0] and 0 not in axes:
        batch = g.node("Slice", g.node("Shape", x), starts=[0], ends=[1])
        sizes = g.node("Concat", batch, g.constant(sizes[1:]), axis=0)
    return g.node(op, x, region, unused, sizes=sizes, axes=listed, **settings)


def _sampling(g, x) -> dict:
    mode = g.pick([None, "nearest", "nearest", *_blends(x, "linear", "linear", "linear", "cubic")])
    coordinates = [None, None, *COORDINATES * 2, "tf_crop_and_resize"]
    coordinates += ["tf_half_pixel_for_nn"] if g.opset < 13 else []
    coordinates += ["half_pixel_symmetric"] if g.opset >= 19 else []
    settings = {"mode": mode, "coordinate_transformation_mode": g.pick(coordinates)}
    settings["nearest_mode"] = g.maybe("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    if mode == "cubic":
        settings |= {"cubic_coeff_a": g.maybe(-0.5, -0.75), "exclude_outside": g.maybe(0, 1)}
    if mode in ("linear", "cubic") and g.chance(0.15):
        settings["antialias"] = 1
    if settings["coordinate_transformation_mode"] == "tf_crop_and_resize":
        settings["extrapolation_value"] = g.maybe(0.0, 2.0)
    return settings


def _require_pixels(x):
    """There is no value to sample in an empty map, and onnxruntime reads past it."""
    if 0 in x.sizes:
        raise Unfit


@form("RoiAlign", [4])
def roi_align(g, op, x):
    _require_pixels(x)
    count, scale = g.between(1, 4), g.maybe(1.0, 0.5, 0.25)
    mode = g.pick([None, None, "avg", "avg", "max"])
    extent = np.array(x.sizes[:1:-1]) / (scale or 1)

    def regions(_):
        corners = np.sort(g.rng.uniform(-0.1, 1.1, (count, 2, 2)), axis=1) * extent
        return corners.reshape(count, 4)

    return g.node(
        op,
        x,
        g.operand((count, 4), x.dtype, regions, live=0.7),
        g.operand([count], np.int64, lambda _: g.rng.integers(0, x.sizes[0], count)),
        mode=mode,
        output_height=g.maybe(1, 2, 3),
        output_width=g.maybe(1, 2, 3),
        # onnxruntime warns that its own maximum is wrong at any other ratio.
        sampling_ratio=1 if mode == "max" else g.maybe(0, 1, 2),
        spatial_scale=scale,
        coordinate_transformation_mode=g.maybe("half_pixel", "output_half_pixel"),
    )


@form("GridSample", (4, 4, 4, 5))
def grid_sample(g, op, x):
    _require_pixels(x)
    shape = (x.shape[0], *(g.between(1, 4) for _ in x.shape[2:]), x.rank - 2)
    grid = g.operand(shape, x.dtype, lambda values: 1.3 * np.tanh(values), live=0.7)
    modes = ["linear", "cubic"] if g.opset >= 20 else ["bilinear", "bicubic"]
    settings = {"padding_mode": g.maybe("zeros", "border", "reflection")}
    return g.node(
        op, x, grid, mode=g.maybe("nearest", *modes), align_corners=g.maybe(0, 1), **settings
    )
