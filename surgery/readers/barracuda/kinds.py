"""What the numbers in a `.nn` file stand for, in Barracuda's words."""

from surgery.readers.barracuda.format import Layer


def _numbered(runs: dict[int, str]) -> dict[int, str]:
    """Each run of names counts up from its key."""
    return {
        number: name
        for first, names in runs.items()
        for number, name in enumerate(names.split(), first)
    }


LAYERS = _numbered(
    {
        0: "Nop Dense MatMul Dense3",
        20: "Conv2D DepthwiseConv2D Conv2DTrans Upsample2D",
        25: "MaxPool2D AvgPool2D GlobalMaxPool2D GlobalAvgPool2D Border2D Conv3D",
        50: "Activation ScaleBias Normalization LRN",
        60: "Dropout",
        64: "RandomNormal RandomUniform Multinomial OneHot TopKIndices TopKValues NonZero",
        100: "Add Sub Mul Div Pow",
        110: "Min Max Mean",
        120: "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin",
        127: "ReduceProd ReduceSum ReduceSumSquare",
        140: "Greater GreaterEqual Less LessEqual Equal LogicalOr LogicalAnd LogicalNot LogicalXor",
        160: "Pad2DReflect Pad2DSymmetric Pad2DEdge",
        200: "Flatten Reshape Transpose Squeeze Unsqueeze Gather DepthToSpace SpaceToDepth Expand",
        209: "Resample2D Concat StridedSlice Tile",
        255: "Load",
    }
)
ACTIVATIONS = _numbered(
    {
        0: "Identity Relu Softmax Tanh Sigmoid Elu Relu6 LeakyRelu Selu Swish LogSoftmax Softplus",
        12: "Softsign PRelu",
        20: "Hardmax HardSigmoid",
        100: "Abs Neg Ceil Clip Floor Round",
        110: "Reciprocal Sqrt Pow Exp Log",
        200: "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan",
    }
)


def kind_of(layer: Layer) -> str:
    return LAYERS.get(layer.kind, f"type {layer.kind}")


def activation_of(layer: Layer) -> str:
    return ACTIVATIONS.get(layer.activation, f"activation {layer.activation}")
