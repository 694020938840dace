version: 1
extends: sentis-2.2
description: Unity Sentis 2.4
importer: com.unity.ai.inference 2.4.0
csharp_engine: sentis-2.4
add_ops: [
  BitwiseAnd, BitwiseNot, BitwiseOr, BitwiseXor, BlackmanWindow, DFT, HammingWindow, HannWindow,
  MelWeightMatrix, STFT
]
rules:
  unsupported-op: {importer_error: "Unsupported ONNX Operator: {op}"}
  local-function: {importer_error: "Unsupported ONNX Operator: {op}"}

  sentis-constant-form: {plain_numbers: true}
  sentis-constant-type: {listed_too: true}
  sentis-typed-field:
    readable: [float64, int32]
    importer_error: Could not read tensor data for constant tensor.
  sentis-name-suffix: off

  sentis-integer-op:
    ops: [
      Einsum, Erf, Gemm, GridSample, MatMul, MaxPool, PRelu, ReduceL2, ReduceLogSum,
      ReduceLogSumExp, ReduceMean, Relu, Resize, Shrink, Upsample
    ]
  sentis-transposed-convolution: {grouped_and_dilated: true, padded_3d: false}
  sentis-lstm-outputs: off
  sentis-lstm-activations: {by_position: false}
  sentis-single-operand: {ops: [Sum], importer_error: ""}
  sentis-negative-index: off
  sentis-unhandled-form: {empty_reductions: true, idle_reductions: false}
  sentis-spectrum:
  sentis-orphaned-shape: off
  sentis-lost-rank: {arithmetic_on_scalars: true}
  sentis-linear-fusion: off
  sentis-merged-numbers: {into_dense: true}
  sentis-fused-output: off
  sentis-row-bias:
  sentis-twin-outputs:
  sentis-empty-operand:
  sentis-dense-weights: {any_bias: true}
  sentis-formula: {by_ops_alone: false}
  sentis-truncated-quotient:
  sentis-foreseen-value: {ops: [Cast, Div]}
