# Written by `surgery probe` from 633 small graphs. Other forms are untried.
version: 1
description: OpenCV 5's dnn module, on the CPU
importer: opencv-python-headless 5.1.0
judge: opencv-5
# These ops are missing, or fail in their plainest forms:
#   Loop: refusal: ... OpenCV(5.1.0) graph_buffer_allocator.cpp:133: error: (-215:Assertion failed) fromBuf >= 0 in function 'shareBuffer'
#   Multinomial: refusal: ... > DNN/ONNX: the model 'model.onnx' cannot be loaded by the DNN engine. Unsupported operations: > Multinomial >
#   RandomNormal: refusal: cv2.error: OpenCV(5.1.0) net.cpp:105: error: (-215:Assertion failed) !empty() in function 'forward'
#   RandomUniform: refusal: cv2.error: OpenCV(5.1.0) net.cpp:105: error: (-215:Assertion failed) !empty() in function 'forward'
#   RandomUniformLike: refusal: ... the model 'model.onnx' cannot be loaded by the DNN engine. Unsupported operations: > RandomUniformLike >
#   ReverseSequence: refusal: ... the model 'model.onnx' cannot be loaded by the DNN engine. Unsupported operations: > ReverseSequence >
#   STFT: refusal: ... 'setInput' > DNN/ONNX: the model 'model.onnx' cannot be loaded by the DNN engine. Unsupported operations: > STFT >
ops: [
  Abs, Acos, Acosh, Add, And, ArgMax, ArgMin, Asin, Asinh, Atan, Atanh, AveragePool,
  BatchNormalization, BitwiseAnd, BitwiseNot, BitwiseOr, BitwiseXor, Cast, Ceil, Celu, Clip,
  Compress, Concat, Constant, ConstantOfShape, Conv, ConvTranspose, Cos, Cosh, CumSum, DFT,
  DepthToSpace, DequantizeLinear, Div, Dropout, DynamicQuantizeLinear, Einsum, Elu, Equal, Erf, Exp,
  Expand, Flatten, Floor, GRU, Gather, GatherElements, GatherND, Gelu, Gemm, GlobalAveragePool,
  GlobalMaxPool, Greater, GreaterOrEqual, GridSample, GroupNormalization, HardSigmoid, HardSwish,
  Hardmax, Identity, If, InstanceNormalization, IsInf, IsNaN, LRN, LSTM, LayerNormalization,
  LeakyRelu, Less, LessOrEqual, Log, LogSoftmax, LpNormalization, LpPool, MatMul, Max, MaxPool,
  Mean, Min, Mish, Mod, Mul, Neg, NonMaxSuppression, NonZero, Not, OneHot, Or, PRelu, Pad, Pow,
  QuantizeLinear, RMSNormalization, RNN, RandomNormalLike, Range, Reciprocal, ReduceL1, ReduceL2,
  ReduceLogSum, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin, ReduceProd, ReduceSum,
  ReduceSumSquare, Relu, Reshape, Resize, RoiAlign, Round, Scan, ScatterElements, ScatterND, Selu,
  Shape, Shrink, Sigmoid, Sign, Sin, Sinh, Size, Slice, Softmax, Softplus, Softsign, SpaceToDepth,
  Split, Sqrt, Squeeze, Sub, Sum, Tan, Tanh, ThresholdedRelu, Tile, TopK, Transpose, Trilu,
  Unsqueeze, Upsample, Where, Xor
]
dtypes: [float32, bool, float16, float64, int8, int32, int64, uint8]
rules:
  local-function:
  input-without-shape:
  faulty-form:
    opset: 13
    forms:
      # GatherElements<axis=1>(rows, ids): refusal: ... 'data[i] == indices[i]'), where > 'data[i]' is 3 > must be equal to > 'indices[i]' is 1
      GatherElements: ["rank 2"]
      # LSTM<hidden_size=2>(steps, gates4, loops4, bias4, int32[2]): wrong value: ... by 0.87, where 0.000939 is allowed: it has 0.869679 for 0
      LSTM: ["sequence_lens"]
      # LayerNormalization<axis=1>(x, full): refusal: ... == w_ndims'), where > 'x_ndims - axis_' is 3 > must be equal to > 'w_ndims' is 4
      LayerNormalization: ["axis 1, constant Scale of rank 4, rank 4"]
      # Resize(x, , [1.0,1.0,2.0,2.0]): refusal: ... the model 'model.onnx' cannot be loaded by the DNN engine. in function 'setInput'
      # Resize<mode="linear">(line, , [1.0,1.0,2.0]): refusal: ... ninputs == 1 || ninputs == 2 || ninputs >= 4 in function 'getMemoryShapes'
      Resize: ["no mode", "rank 3"]
      # Split(rows, [1,2]): refusal: ... where > '(size_t)axisSize' is 3 > must be equal to > '(size_t)src.size[axis]' is 4
      Split: ["rank 2"]
      # Upsample<mode="linear">(x, [1.0,1.0,2.0,2.0]): refusal: ... 'model.onnx' cannot be loaded by the DNN engine. in function 'setInput'
      Upsample: ["mode=linear"]
