"""Nodes spelt the one way that Sentis reads correctly."""

from collections.abc import Callable

from surgery.core.contract.steps import transform
from surgery.core.graph import Node
from surgery.core.graph.ops import ARITHMETIC
from surgery.rewrite import Builder, NodeRewrite, Results
from surgery.transforms.sentis.spellings import indices, shapes, values

SPELLINGS: dict[str, Callable[[Node, Builder], Results | None]] = {
    "ArgMax": values.with_one_zero,
    "ArgMin": values.with_one_zero,
    "Asinh": values.asinh_of_magnitude,
    "AveragePool": shapes.volume_by_gathering,
    "Cast": values.cast_before_arithmetic,
    "Compress": indices.compress_by_gathering,
    "ConvTranspose": shapes.crop_after,
    "Einsum": shapes.broadcast_beforehand,
    "Expand": shapes.full_shape,
    "Hardmax": values.with_one_zero,
    "LSTM": shapes.all_lstm_outputs,
    "LayerNormalization": values.zero_bias,
    "MaxPool": shapes.volume_by_gathering,
    "NonMaxSuppression": values.without_ties,
    "NonZero": indices.nonzero_of_vector,
    "OneHot": indices.plain_one_hot,
    "RoiAlign": values.boxes_less_half_pixel,
    "ScatterND": indices.scatter_from_front,
    "Shape": shapes.no_sizes,
    "Slice": indices.plain_slice,
    "TopK": values.largest_of_negated,
    "Transpose": shapes.stated_permutation,
} | dict.fromkeys(sorted(ARITHMETIC | {"Pow"}), values.equal_ranks)


@transform("respell")
class Respell(NodeRewrite):
    """Spell out what nodes leave to ONNX's defaults and conveniences.

    An LSTM names all three outputs. LayerNormalization gets a bias, Transpose a permutation, Slice
    its axes, Expand a size for every axis, ScatterND indices from the front, and OneHot integer
    operands and the last axis. Arithmetic gets operands of one rank, Einsum operands of full size,
    and NonZero at least one axis. A Shape that ends before it starts becomes an empty constant.

    ConvTranspose is cropped by a Slice, TopK finds the smallest values as the largest negated ones,
    Asinh works on magnitudes, and Compress and 3-D pools become Gathers. ArgMax and its like are
    not shown -0, nor NonMaxSuppression a score at its threshold. A Cast to float moves in front of
    arithmetic with an integer beyond int32, and RoiAlign's half pixel is taken off its boxes.
    """

    ops = tuple(SPELLINGS)

    def rewrite(self, node: Node, b: Builder) -> Results | None:
        return SPELLINGS[node.op](node, b)
