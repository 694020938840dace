# Written by `surgery probe` from 623 small graphs. Other forms are untried.
version: 1
description: OpenCV 4's dnn module, on the CPU
importer: opencv-python-headless 4.14.0
judge: opencv-4
# These ops are missing, or fail in their plainest forms:
#   And: refusal: ... error: (-2:Unspecified error) Can't create layer "onnx_node!node" of type "And" in function 'getLayerInstance' >
#   BitwiseAnd: refusal: ... (-2:Unspecified error) Can't create layer "onnx_node!node" of type "BitwiseAnd" in function 'getLayerInstance' >
#   BitwiseNot: refusal: ... (-2:Unspecified error) Can't create layer "onnx_node!node" of type "BitwiseNot" in function 'getLayerInstance' >
#   BitwiseOr: refusal: ... (-2:Unspecified error) Can't create layer "onnx_node!node" of type "BitwiseOr" in function 'getLayerInstance' >
#   BitwiseXor: refusal: ... (-2:Unspecified error) Can't create layer "onnx_node!node" of type "BitwiseXor" in function 'getLayerInstance' >
#   Compress: refusal: ... (-2:Unspecified error) Can't create layer "onnx_node!node" of type "Compress" in function 'getLayerInstance' >
#   DFT: refusal: ... error: (-2:Unspecified error) Can't create layer "onnx_node!node" of type "DFT" in function 'getLayerInstance' >
#   DequantizeLinear: wrong value: "y0" is off by 4.01, where 0.00313 is allowed: it has 2.5979 for -1.4085
#   DynamicQuantizeLinear: wrong value: "y1" has the shape [1, 4] where [] is expected
#   GRU: refusal: ... onnx_importer.cpp:1733: error: (-215:Assertion failed) node_proto.input_size() == 6 in function 'parseGRU' >
#   GatherND: refusal: ... (-2:Unspecified error) Can't create layer "onnx_node!node" of type "GatherND" in function 'getLayerInstance' >
#   GridSample: refusal: ... (-2:Unspecified error) Can't create layer "onnx_node!node" of type "GridSample" in function 'getLayerInstance' >
#   Hardmax: refusal: ... error: (-2:Unspecified error) Can't create layer "onnx_node!node" of type "Hardmax" in function 'getLayerInstance' >
#   If: refusal: ... is not implemented) DNN/ONNX/Attribute[then_branch]: 'Graph' is not supported in function 'getLayerParams' >
#   IsInf: refusal: ... error: (-2:Unspecified error) Can't create layer "onnx_node!node" of type "IsInf" in function 'getLayerInstance' >
#   IsNaN: refusal: ... error: (-2:Unspecified error) Can't create layer "onnx_node!node" of type "IsNaN" in function 'getLayerInstance' >
#   Loop: refusal: ... function/feature is not implemented) DNN/ONNX/Attribute[body]: 'Graph' is not supported in function 'getLayerParams' >
#   LpNormalization: refusal: ... error) Can't create layer "onnx_node!node" of type "LpNormalization" in function 'getLayerInstance' >
#   LpPool: refusal: ... error: (-2:Unspecified error) Can't create layer "onnx_node!node" of type "LpPool" in function 'getLayerInstance' >
#   Multinomial: refusal: ... (-2:Unspecified error) Can't create layer "onnx_node!node" of type "Multinomial" in function 'getLayerInstance' >
#   NonMaxSuppression: refusal: ... error) Can't create layer "onnx_node!node" of type "NonMaxSuppression" in function 'getLayerInstance' >
#   NonZero: refusal: ... error: (-2:Unspecified error) Can't create layer "onnx_node!node" of type "NonZero" in function 'getLayerInstance' >
#   OneHot: refusal: ... error: (-2:Unspecified error) Can't create layer "onnx_node!node" of type "OneHot" in function 'getLayerInstance' >
#   Or: refusal: ... error: (-2:Unspecified error) Can't create layer "onnx_node!node" of type "Or" in function 'getLayerInstance' >
#   RMSNormalization: refusal: ... error) Can't create layer "onnx_node!node" of type "RMSNormalization" in function 'getLayerInstance' >
#   RNN: refusal: ... error: (-2:Unspecified error) Can't create layer "onnx_node!node" of type "RNN" in function 'getLayerInstance' >
#   RandomNormal: refusal: ... error: OpenCV(4.14.0) onnx_importer.cpp:388: error: (-215:Assertion failed) (bool)layer in function 'runLayer' >
#   RandomUniform: refusal: ... OpenCV(4.14.0) onnx_importer.cpp:388: error: (-215:Assertion failed) (bool)layer in function 'runLayer' >
#   RandomUniformLike: refusal: ... error) Can't create layer "onnx_node!node" of type "RandomUniformLike" in function 'getLayerInstance' >
#   ReverseSequence: refusal: ... error) Can't create layer "onnx_node!node" of type "ReverseSequence" in function 'getLayerInstance' >
#   RoiAlign: refusal: ... (-2:Unspecified error) Can't create layer "onnx_node!node" of type "RoiAlign" in function 'getLayerInstance' >
#   STFT: refusal: ... error: (-2:Unspecified error) Can't create layer "onnx_node!node" of type "STFT" in function 'getLayerInstance' >
#   Scan: refusal: ... function/feature is not implemented) DNN/ONNX/Attribute[body]: 'Graph' is not supported in function 'getLayerParams' >
#   Shape: refusal: ... layer_internals.hpp:309: error: (-215:Assertion failed) inputs.size() == requiredOutputs in function 'getMemoryShapes'
#   Size: refusal: ... error: (-2:Unspecified error) Can't create layer "onnx_node!node" of type "Size" in function 'getLayerInstance' >
#   Trilu: refusal: ... error: (-2:Unspecified error) Can't create layer "onnx_node!node" of type "Trilu" in function 'getLayerInstance' >
#   Xor: refusal: ... error: (-2:Unspecified error) Can't create layer "onnx_node!node" of type "Xor" in function 'getLayerInstance' >
ops: [
  Abs, Acos, Acosh, Add, ArgMax, ArgMin, Asin, Asinh, Atan, Atanh, AveragePool, BatchNormalization,
  Cast, Ceil, Celu, Clip, Concat, Constant, ConstantOfShape, Conv, ConvTranspose, Cos, Cosh, CumSum,
  DepthToSpace, Div, Dropout, Einsum, Elu, Equal, Erf, Exp, Expand, Flatten, Floor, Gather,
  GatherElements, Gelu, Gemm, GlobalAveragePool, GlobalMaxPool, Greater, GreaterOrEqual,
  GroupNormalization, HardSigmoid, HardSwish, Identity, InstanceNormalization, LRN, LSTM,
  LayerNormalization, LeakyRelu, Less, LessOrEqual, Log, LogSoftmax, MatMul, Max, MaxPool, Mean,
  Min, Mish, Mod, Mul, Neg, Not, PRelu, Pad, Pow, QuantizeLinear, RandomNormalLike, Range,
  Reciprocal, ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin,
  ReduceProd, ReduceSum, ReduceSumSquare, Relu, Reshape, Resize, Round, ScatterElements, ScatterND,
  Selu, Shrink, Sigmoid, Sign, Sin, Sinh, Slice, Softmax, Softplus, Softsign, SpaceToDepth, Split,
  Sqrt, Squeeze, Sub, Sum, Tan, Tanh, ThresholdedRelu, Tile, TopK, Transpose, Unsqueeze, Upsample,
  Where
]
dtypes: [float32, bool, float16, float64, int8, int32, int64, uint8]
rules:
  local-function:
  input-without-shape:
  # a constant output: refusal: it gives no output "k"
  constant-output:
  # an unread input: refusal: ... error: (-215:Assertion failed) inputs.size() == requiredOutputs in function 'getMemoryShapes'
  unread-input:
  # free sizes: refusal: ... OpenCV(4.14.0) onnx_importer.cpp:2519: error: (-215:Assertion failed) !isDynamicShape in function 'parseShape' >
  free-dimension:
  # bool as an input: refusal: ... resolution failed: > - blob data type = bool is not supported > - Expected Ptr<cv::UMat> for argument 'blob'
  input-dtype: {allowed: [float32, float16, float64, int8, int32, int64, uint8]}
  faulty-form:
    opset: 13
    forms:
      # Add(x, vector): wrong value: "y0" is off by 4.34, where 0.00443 is allowed: it has -0.6598655 for 3.675597
      # Add(vector, c6): wrong value: "y0" has the shape [6, 6] where [6] is expected
      Add: ["computed B of rank 1", "rank 1"]
      # AveragePool<kernel_shape=[2,2], dilations=[2,2]>(x): wrong value: "y0" has the shape [1, 4, 5, 5] where [1, 4, 4, 4] is expected
      # AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x): wrong value: ... where 0.00142 is allowed: it has 1.433584 for 0.6371486
      AveragePool: ["dilations", "count_include_pad"]
      # Cast<to=6>(x): wrong value: "y0" is off by 1, where 0.002 is allowed: it has 1.999866 for 1
      # Cast<to=7>(x): wrong value: "y0" is off by 1, where 0.002 is allowed: it has 1.999866 for 1
      # Cast<to=9>(x): wrong value: "y0" is off by 3.39, where 0.001 is allowed: it has -2.389212 for 1
      Cast: ["to int64", "to bool"]
      # Conv<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_LOWER">(x, w): wrong value: ... 9.84, where 0.0184 is allowed: it has 18.03126 for 8.189023
      Conv: ["auto_pad=SAME_LOWER"]
      # ConvTranspose<kernel_shape=[3,3], pads=[0,1,1,0]>(x, back): refusal: ... padding in deconvolution layer in function 'finalize'
      # ConvTranspose<kernel_shape=[3,3], dilations=[2,2]>(x, back): wrong value: ... has the shape [1, 2, 8, 8] where [1, 2, 10, 10] is expected
      # ConvTranspose<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER">(x, back): wrong value: ... the shape [1, 2, 11, 11] where [1, 2, 12, 12] is expected
      ConvTranspose: ["uneven pads", "dilations", "auto_pad=SAME_UPPER"]
      # Div(x, vector): wrong value: "y0" is off by 6.57, where 0.00497 is allowed: it has 4.731859 for -1.834171
      # Div(vector, c6): wrong value: "y0" has the shape [6, 6] where [6] is expected
      # Div(places, [3]): wrong value: "y0" is off by 0.667, where 0.001 is allowed: it has 0.6666667 for 0
      # Div(whole, int32[3]): wrong value: "y0" is off by 0.667, where 0.002 is allowed: it has 2.666667 for 2
      Div: ["computed B of rank 1", "rank 1", "int64", "int32"]
      # Equal(vector, c6): wrong value: "y0" has the shape [6, 6] where [6] is expected
      Equal: ["rank 1"]
      # Expand(vector, [2,1,6]): wrong value: "y0" has the shape [2, 6, 6] where [2, 1, 6] is expected
      Expand: ["rank 1"]
      # GatherElements<axis=1>(rows, ids): refusal: ... == indices[i]'), where > > 'data[i]' is 3 > > must be equal to > > 'indices[i]' is 1 >
      GatherElements: ["rank 2"]
      # GlobalAveragePool(volume): refusal: ... where > > 'addedDims' is 3 > > must be less than or equal to > > 'pads_begin.size()' is 2 >
      GlobalAveragePool: ["rank 5"]
      # GlobalMaxPool(volume): refusal: ... where > > 'addedDims' is 3 > > must be less than or equal to > > 'pads_begin.size()' is 2 >
      GlobalMaxPool: ["rank 5"]
      # Greater(x, vector): wrong value: "y0" is off by 1, where 0.001 is allowed: it has 0 for 1
      # Greater(vector, c6): wrong value: "y0" has the shape [6, 6] where [6] is expected
      Greater: ["computed B of rank 1", "rank 1"]
      # GreaterOrEqual(x, vector): wrong value: "y0" is off by 1, where 0.001 is allowed: it has 0 for 1
      # GreaterOrEqual(vector, c6): wrong value: "y0" has the shape [6, 6] where [6] is expected
      GreaterOrEqual: ["computed B of rank 1", "rank 1"]
      # LSTM<hidden_size=2>(steps, gates4, loops4, bias4, int32[2]): refusal: ... failed) *it == seq_length in function 'parseLSTM' >
      LSTM: ["sequence_lens"]
      # LayerNormalization<axis=1>(x, full): refusal: ... w_ndims'), where > > 'x_ndims - axis' is 3 > > must be equal to > > 'w_ndims' is 4 >
      LayerNormalization: ["axis 1, constant Scale of rank 4, rank 4"]
      # Less(x, vector): wrong value: "y0" is off by 1, where 0.001 is allowed: it has 1 for 0
      # Less(vector, c6): wrong value: "y0" has the shape [6, 6] where [6] is expected
      Less: ["computed B of rank 1", "rank 1"]
      # LessOrEqual(x, vector): wrong value: "y0" is off by 1, where 0.001 is allowed: it has 1 for 0
      # LessOrEqual(vector, c6): wrong value: "y0" has the shape [6, 6] where [6] is expected
      LessOrEqual: ["computed B of rank 1", "rank 1"]
      # MatMul(vector, dense6): refusal: ... > > 'shape_A.size()' is 1 > > must be greater than or equal to > > 'static_cast<size_t>(2)' is 2 >
      MatMul: ["rank 1"]
      # Max(x, vector): wrong value: "y0" is off by 4.21, where 0.00239 is allowed: it has -2.086289 for 2.12175
      # Max(vector, c6): wrong value: "y0" has the shape [6, 6] where [6] is expected
      Max: ["computed data_0 of rank 1", "rank 1"]
      # MaxPool<kernel_shape=[2,2], dilations=[2,2]>(x): wrong value: "y0" has the shape [1, 4, 5, 5] where [1, 4, 4, 4] is expected
      MaxPool: ["dilations"]
      # Min(x, vector): wrong value: "y0" is off by 4.33, where 0.00239 is allowed: it has 2.12175 for -2.207768
      # Min(vector, c6): wrong value: "y0" has the shape [6, 6] where [6] is expected
      Min: ["computed data_0 of rank 1", "rank 1"]
      # Mul(x, vector): wrong value: "y0" is off by 9.76, where 0.00529 is allowed: it has 4.784325 for -4.978287
      # Mul(vector, c6): wrong value: "y0" has the shape [6, 6] where [6] is expected
      Mul: ["computed B of rank 1", "rank 1"]
      # PRelu(x, c6): wrong value: "y0" is off by 1.69, where 0.00239 is allowed: it has -2.201324 for -0.5128748
      PRelu: ["constant slope of rank 1, rank 4"]
      # Pad(x, [0,0,-1,0,0,0,0,0]): refusal: ... error: (-215:Assertion failed) paddings[i].first >= 0 in function 'PaddingLayerImpl' >
      Pad: ["negative pads"]
      # Pow(x, vector): wrong value: "y0" is off by 15.1, where 0.0251 is allowed: it has 0.0468688 for 15.16426
      # Pow(vector, c6): wrong value: "y0" has the shape [6, 6] where [6] is expected
      Pow: ["computed Y of rank 1", "rank 1"]
      # QuantizeLinear(x, 0.0313, uint8[100]): wrong value: "y0" is off by 128, where 0.176 is allowed: it has 23 for 151
      # QuantizeLinear(x, 0.0313, uint8[100]) in opset 10: wrong value: "y0" is off by 128, where 0.176 is allowed: it has 23 for 151
      # QuantizeLinear(x, 0.0313, uint8[100]) in opset 19: wrong value: "y0" is off by 128, where 0.176 is allowed: it has 23 for 151
      # QuantizeLinear(x, 0.0313, uint8[100]) in opset 21: wrong value: "y0" is off by 128, where 0.176 is allowed: it has 23 for 151
      # QuantizeLinear(x, 0.0313, uint8[100]) in opset 23: wrong value: "y0" is off by 128, where 0.176 is allowed: it has 23 for 151
      QuantizeLinear: ["constant y_zero_point of rank 1"]
      # Resize<mode="nearest">(x, , , [1,4,9,10]): wrong value: "y0" is off by 4.5, where 0.00239 is allowed: it has 2.339783 for -2.157858
      # Resize(x, , [1.0,1.0,2.0,2.0]): refusal: ... was not found) Required argument "mode" not found into dictionary in function 'get' >
      # Resize<mode="linear">(x, , [1.0,1.0,2.0,2.0]): refusal: ... || interpolation == "bilinear"' > > where > > 'interpolation' is linear >
      # Resize<mode="cubic">(x, , [1.0,1.0,2.0,2.0]): refusal: ... || interpolation == "bilinear"' > > where > > 'interpolation' is cubic >
      # Resize<mode="linear">(line, , [1.0,1.0,2.0]): refusal: ... where > > 'scales.total()' is 3 > > must be equal to > > '(size_t)4' is 4 >
      Resize: ["no mode", "constant scales of rank 1, mode=linear", "mode=cubic"]
      # Slice(x, [-1], [-7], [3], [-1]): refusal: ... 'total(os[i]) > 0'), where > 'total(os[i])' is -120 > must be greater than > '0' is 0
      Slice: ["negative steps"]
      # Sub(x, vector): wrong value: "y0" is off by 4.34, where 0.0046 is allowed: it has 3.76756 for -0.5679027
      # Sub(vector, c6): wrong value: "y0" has the shape [6, 6] where [6] is expected
      Sub: ["computed B of rank 1", "rank 1"]
      # Unsqueeze(rows, [0,3]): refusal: ... function/feature is not implemented) Multidimensional unsqueeze in function 'parseUnsqueeze' >
      Unsqueeze: ["several axes"]
      # Upsample<mode="linear">(x, [1.0,1.0,2.0,2.0]): refusal: ... || interpolation == "bilinear"' > > where > > 'interpolation' is linear >
      Upsample: ["mode=linear"]
      # Where(picks, x, x2): wrong value: "y0" is off by 3.82, where 0.00239 is allowed: it has 2.036974 for -1.787274
      Where: ["broadcast, rank 1"]
