version: 1
description: Unity Barracuda 1.0
importer: com.unity.barracuda 1.0.4
barracuda_version: "1.0"
csharp_engine: barracuda-1.0
ops: [
  Abs, Add, And, AveragePool, BatchNormalization, Cast, Ceil, Clip, Concat, Constant, Conv,
  ConvTranspose, DepthToSpace, Div, Dropout, Elu, Equal, Exp, Expand, Flatten, Floor, Gather, Gemm,
  GlobalAveragePool, GlobalMaxPool, Greater, Identity, ImageScaler, InstanceNormalization, LRN,
  LSTM, LeakyRelu, Less, Log, LogSoftmax, MatMul, Max, MaxPool, Mean, Min, Mul, Multinomial, Neg,
  Not, OneHot, Or, PRelu, Pad, Pow, RandomNormal, RandomNormalLike, RandomUniform,
  RandomUniformLike, Reciprocal, ReduceMax, ReduceMean, ReduceMin, ReduceProd, ReduceSum, Relu,
  Reshape, Resize, Round, Selu, Shape, Sigmoid, Slice, Softmax, SpaceToDepth, Sqrt, Squeeze, Sub,
  Sum, Swish, Tanh, Transpose, Unsqueeze, Upsample, Xor
]
dtypes: [bool, float16, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64]
rules:
  unsupported-op: {importer_error: "Unknown type {op} encountered while parsing layer"}
  local-function: {importer_error: "Unknown type {op} encountered while parsing layer"}
  input-without-shape:
  unknown-shape:
  empty-state:
  unwired-state: {optional: true}
  lost-digits: {largest_integer: 16777216}
  widened-weights:
  simulated-rounding:
  barracuda-axes-spelling:
  barracuda-broken-op:
  barracuda-computed-operand:
  barracuda-constant-arithmetic:
  barracuda-cpu-worker:
  barracuda-dynamic-size:
  barracuda-element-order:
  barracuda-empty-tensor:
  barracuda-extreme-values:
  barracuda-float-only:
  barracuda-free-size-read:
  barracuda-gather-indices:
  barracuda-gemm-form:
  barracuda-gemm-width:
  barracuda-grouped-conv:
  barracuda-hidden-state:
  barracuda-implied-pads:
  barracuda-norm-width:
  barracuda-pad-axes:
  barracuda-recurrent-form:
  barracuda-repeated-constant:
  barracuda-reserved-input:
  barracuda-resize-sampling:
  barracuda-shared-buffer:
  barracuda-slice-range:
  barracuda-stored-form:
  barracuda-uneven-window:
  barracuda-unsupported-rank:
  barracuda-unsupported-transpose:
  barracuda-window-attribute:
  barracuda-window-rank:
