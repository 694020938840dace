version: 1
description: LiteRT (TensorFlow Lite) on phones and small Linux boards, through onnx2tf
importer: onnx2tf 2.6.9 with ai-edge-litert 2.4.1
tflite_interpreter: litert
# Ops that convert and match. The random ones are listed so that `random-draw` alone reports them,
# and the quantisers for `quantised-form`.
ops: [
  Abs, Acos, Acosh, Add, And, ArgMax, ArgMin, Asin, Asinh, Atan, Atanh, AveragePool,
  BatchNormalization, Bernoulli, Cast, Ceil, Celu, Clip, Concat, Constant, Conv, ConvTranspose,
  Cos, Cosh, CumSum, DepthToSpace, Div, Dropout, Elu, Equal, Erf, Exp, Expand, Flatten, Floor,
  Gather, GatherND, Gemm, GlobalAveragePool, GlobalMaxPool, Greater, GreaterOrEqual,
  GroupNormalization, HardSigmoid, HardSwish, Identity, InstanceNormalization, IsNaN, LRN,
  LayerNormalization, LeakyRelu, Less, LessOrEqual, Log, MatMul, Max, MaxPool, Mean, Min, Mul,
  Multinomial, Neg, Not, Or, PRelu, Pad, Pow, RandomNormal, RandomNormalLike, RandomUniform,
  RandomUniformLike, Reciprocal, ReduceL1, ReduceL2, ReduceMax, ReduceMean, ReduceMin,
  ReduceProd, ReduceSum, ReduceSumSquare, Relu, Reshape, Resize, Round, Selu, Shrink, Sigmoid,
  Sign, Sin, Sinh, Slice, Softmax, Softsign, SpaceToDepth, Split, Sqrt, Squeeze, Sub, Sum, Tan,
  Tanh, ThresholdedRelu, Tile, TopK, Transpose, Unsqueeze, Upsample, Where, Xor,
  DequantizeLinear, QuantizeLinear
]
rules:
  local-function:
  input-without-shape:
  free-dimension:
  unknown-shape:
  data-dependent-shape:
  unwired-state:
  random-draw:
  stateful-lstm:
  half-precision:
  quantised-form:
  port-type:
  kernel-type:
  kernel-rank:
  computed-setting:
  unconvertible-form:
  window-form:
  pad-form:
  old-resize:
  resize-form:
  reversed-slice:
  dropped-clip:
  where-as-select:
  missing-kernel:
  interpreter-refusal:
