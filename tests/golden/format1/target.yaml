version: 1
description: Uses every key of format 1.
importer: An engine, release 1
extends: sentis-2.1
ops: [Add, Concat, Exp, Gemm, LSTM, MatMul, Mul, Reshape, Sigmoid, Slice, Split, Sub]
add_ops: [Tanh, Div, Max, Min, Clip, Identity]
remove_ops: [LSTM]
dtypes: [float32, int32, int64]
max_rank: 4
free_batch: false
host_code: true
rules:
  unsupported-op: {severity: error, importer_error: "no such op {op}"}
  free-dimension: {allow_batch: true}
  unknown-shape: off
