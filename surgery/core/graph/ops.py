"""Classes of ops, by what ONNX says that they do.

A set that depends on an importer, or on one algorithm, lives with its user and builds on these.
"""


def _ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


SIZE_READERS = _ops("Shape Size")
CASTS = _ops("Cast CastLike")
# The first input's entries, in their order.
RESHAPES = _ops("Flatten Identity Reshape Squeeze Unsqueeze")
# Each entry of the result is an entry of the first input.
REARRANGEMENTS = RESHAPES | _ops("Expand Gather Slice Split Tile Transpose")
PICKS = REARRANGEMENTS | _ops("GatherElements GatherND GlobalMaxPool MaxPool ReduceMax ReduceMin")
# The result's size depends on the inputs' values.
FILTERS = _ops("Compress NonMaxSuppression NonZero")

ARITHMETIC = _ops("Add Div Mul Sub")
COMPARISONS = _ops("Equal Greater GreaterOrEqual Less LessOrEqual")
LOGIC = _ops("And Not Or Xor")
ELEMENTWISE = (ARITHMETIC | COMPARISONS | LOGIC) | _ops(
    """Abs Acos Acosh Asin Asinh Atan Atanh Bernoulli BitShift BitwiseAnd BitwiseNot BitwiseOr
    BitwiseXor Cast Ceil Celu Clip Cos Cosh Dropout Elu Erf Exp Floor Gelu HardSigmoid HardSwish
    Identity IsInf IsNaN LeakyRelu Log Max Mean Min Mish Mod Neg PRelu Pow RandomNormalLike
    RandomUniformLike Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign
    Sqrt Sum Swish Tan Tanh ThresholdedRelu Where"""
)
REDUCE_OPS = _ops(
    """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum ReduceSumSquare"""
)
SOFTMAXES = _ops("Hardmax LogSoftmax Softmax")

PRODUCTS = _ops("Gemm MatMul")
CONVOLUTIONS = _ops("Conv ConvTranspose")
POOLS = _ops("AveragePool LpPool MaxPool")
RESIZES = _ops("Resize Upsample")
RECURRENT_LAYERS = _ops("GRU LSTM RNN")
LOOPS = _ops("Loop Scan")

QUANTISERS = _ops("DequantizeLinear DynamicQuantizeLinear QuantizeLinear")
INTEGER_PRODUCTS = _ops("MatMulInteger QLinearMatMul")
INTEGER_CONVOLUTIONS = _ops("ConvInteger QLinearConv")

NORMAL_DRAWS = _ops("RandomNormal RandomNormalLike")
DRAWS = NORMAL_DRAWS | _ops("Bernoulli Multinomial RandomUniform RandomUniformLike")
