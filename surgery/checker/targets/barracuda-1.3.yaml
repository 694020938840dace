version: 1
extends: barracuda-1.0
description: Unity Barracuda 1.3
importer: com.unity.barracuda 1.3.0-preview
barracuda_version: "1.3"
csharp_engine: barracuda-1.3
add_ops: [
  Acos, Acosh, ArgMax, ArgMin, Asin, Asinh, Atan, Atanh, ConstantOfShape, Cos, Cosh, LessOrEqual,
  NonMaxSuppression, NonZero, Sin, Sinh, Softplus, Split, Tan, Tile, TopK, Where
]
rules:
  barracuda-gemm-width: off
  barracuda-repeated-constant: off
  barracuda-free-input:
  barracuda-merged-transposes:
  barracuda-reduce-axes:
  barracuda-softmax-axis:
  barracuda-where-mask:
  barracuda-wrong-fusion:
