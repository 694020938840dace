version: 1
extends: sentis-2.1
description: Unity Inference Engine 2.2
importer: com.unity.ai.inference 2.2.1
csharp_engine: sentis-2.2
add_ops: [Mish]
rules:
  sentis-integer-op:
    ops: [
      Einsum, Erf, Gemm, GridSample, MatMul, MaxPool, PRelu, Pow, ReduceL2, ReduceLogSum,
      ReduceLogSumExp, ReduceMean, Relu, Resize, Shrink, Upsample
    ]
  sentis-same-padding: off
  sentis-unhandled-form: {empty_reductions: false, emptied_reductions: true, idle_reductions: false}
  sentis-one-hot: {any_axis: true}
  sentis-foreseen-value: {ops: [Compress, Div, Max, Min, NonMaxSuppression]}
  sentis-ignored-attribute:
    understood:
      BatchNormalization.training_mode: 0
      ScatterElements.reduction: [none, add, mul, max, min]
      ScatterND.reduction: [none, add, mul, max, min]
      SpaceToDepth.mode: DCR
      Swish.alpha: 1.0
