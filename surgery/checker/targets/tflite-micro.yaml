version: 1
extends: litert
description: TensorFlow Lite Micro on microcontrollers, through onnx2tf
importer: onnx2tf 2.6.9 with tflite-micro at commit 90b983c2b
tflite_interpreter: micro
# These become builtins that have no kernel here. ArgMax's and ArgMin's would have to give int64.
remove_ops: [
  Acos, ArgMax, ArgMin, Asin, Atan, Erf, HardSigmoid, LRN, Pow, ReduceProd, Sign, Tile, TopK
]
rules:
  concat-limit: {most: 10}
  missing-clip-kernel:
  wrapped-index:
  where-as-select: {has_select: false}
  window-form: {most_axes: 2}
  matmul-in-ram:
  weights-in-ram:
  hybrid-op:
  external-weights:
