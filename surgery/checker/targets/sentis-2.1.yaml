version: 1
description: Unity Sentis 2.0 and 2.1
importer: com.unity.sentis 2.1.3
csharp_engine: sentis-2.1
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
# It computes in float32 and int32, and converts the others.
dtypes: [
  bfloat16, bool, float16, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64
]
max_rank: 8
rules:
  unsupported-op: {importer_error: "{op} not supported"}
  local-function: {importer_error: "{op} not supported"}
  rank-limit: {importer_error: "ValueError: TensorShape are capped to rank=8"}
  input-without-shape: {importer_error: NullReferenceException}
  unknown-shape:
  unwired-state: {optional: true}
  lost-digits: {largest_integer: 2147483647}
  widened-weights:
  simulated-rounding:
  tied-embedding:
  copied-weights:
  unbalanced-weights:

  sentis-opset-domain:
  sentis-constant-form: {plain_numbers: false}
  sentis-constant-type: {listed_too: false}
  sentis-typed-field: {readable: [bool, int8, int16, int32, uint8, uint16]}
  sentis-external-data:
  sentis-echoed-input:
  sentis-name-suffix:

  sentis-integer-op:
    ops: [
      DepthToSpace, Einsum, Erf, Gemm, GridSample, MatMul, MaxPool, PRelu, Pow, ReduceL2,
      ReduceLogSum, ReduceLogSumExp, ReduceMean, Relu, Resize, Shrink, SpaceToDepth, TopK, Upsample
    ]
  sentis-bool-cast:
  sentis-narrow-cast:
  sentis-narrow-arithmetic:
  sentis-large-integer:
  sentis-large-double:
  sentis-extreme-value:
  sentis-signed-zero:
  sentis-score-threshold:

  sentis-pool-attribute:
  sentis-transposed-convolution: {grouped_and_dilated: false}
  sentis-same-padding:
  sentis-resize:
  sentis-bicubic-sampling:

  sentis-old-softmax:
  sentis-lstm-outputs:
  sentis-lstm-activations: {by_position: true}
  sentis-layer-norm:
  sentis-missing-output:
  sentis-single-operand: {ops: [Mean, Sum], importer_error: required Input 1 was not found.}
  sentis-one-hot: {any_axis: false}
  sentis-smallest-k:
  sentis-negative-index:
  sentis-slice:
  sentis-pending-read: {ops: [AveragePool, Compress, Einsum, MaxPool, Resize, Upsample]}
  sentis-unhandled-form: {empty_reductions: false, emptied_reductions: false, idle_reductions: false}
  sentis-ignored-attribute:
    understood:
      BatchNormalization.training_mode: 0
      Gelu.approximate: none
      RoiAlign.coordinate_transformation_mode: output_half_pixel
      ScatterElements.reduction: [none, add, mul]
      ScatterND.reduction: [none, add, mul]
      SpaceToDepth.mode: DCR
      Swish.alpha: 1.0

  sentis-transpose-chain:
  sentis-short-expand:
  sentis-orphaned-shape:
  sentis-lost-rank: {arithmetic_on_scalars: false}
  sentis-dense-weights:
  sentis-linear-fusion:
  sentis-merged-numbers:
  sentis-merged-scaler:
  sentis-fused-output:
  sentis-formula: {by_ops_alone: true}
  sentis-foreseen-size:
  sentis-requantising:
  sentis-reciprocal:
  sentis-einsum:

  sentis-cpu-fallback:
  sentis-readback:
  sentis-pixel-backend:
