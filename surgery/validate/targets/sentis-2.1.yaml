version: 1
description: Unity Sentis 2.0 and 2.1
importer: com.unity.sentis 2.1.3
ops: [
  Abs, Acos, Acosh, Add, And, ArgMax, ArgMin, Asin, Asinh, Atan, Atanh, AveragePool,
  BatchNormalization, Bernoulli, Cast, CastLike, Ceil, Celu, Clip, Compress, Concat, Constant,
  ConstantOfShape, Conv, ConvTranspose, Cos, Cosh, CumSum, DepthToSpace, Div, Dropout, Einsum,
  Elu, Equal, Erf, Exp, Expand, Flatten, Floor, Gather, GatherElements, GatherND, Gelu, Gemm,
  GlobalAveragePool, GlobalMaxPool, Greater, GreaterOrEqual, GridSample, HardSigmoid, HardSwish,
  Hardmax, Identity, ImageScaler, InstanceNormalization, IsInf, IsNaN, LRN, LSTM,
  LayerNormalization, LeakyRelu, Less, LessOrEqual, Log, LogSoftmax, MatMul, Max, MaxPool, Mean,
  Min, Mod, Mul, Multinomial, Neg, NonMaxSuppression, NonZero, Not, OneHot, Or, PRelu, Pad, Pow,
  RandomNormal, RandomNormalLike, RandomUniform, RandomUniformLike, Range, Reciprocal, ReduceL1,
  ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin, ReduceProd,
  ReduceSum, ReduceSumSquare, Relu, Reshape, Resize, RoiAlign, Round, Scatter, ScatterElements,
  ScatterND, Selu, Shape, Shrink, Sigmoid, Sign, Sin, Sinh, Size, Slice, Softmax, Softplus,
  Softsign, SpaceToDepth, Split, Sqrt, Squeeze, Sub, Sum, Swish, Tan, Tanh, ThresholdedRelu, Tile,
  TopK, Transpose, Trilu, Unsqueeze, Upsample, Where, Xor
]
max_rank: 8
rules:
  unsupported-op: {importer_error: "{op} not supported"}
  local-function: {importer_error: "{op} not supported"}
  input-without-shape:
  unknown-shape:
