# The graphs that `surgery probe` runs, in ONNX's text format. Each is one node.

# Inputs are float32. One of another type is cast from whole numbers, from 0 up to `below`.
inputs:
  x: {shape: [1, 4, 6, 6]}
  x2: {shape: [1, 4, 6, 6]}
  channel: {shape: [1, 4, 1, 1]}
  line: {shape: [1, 4, 8]}
  volume: {shape: [1, 4, 3, 4, 4]}
  rows: {shape: [3, 4]}
  columns: {shape: [4, 5]}
  vector: {shape: [6]}
  steps: {shape: [3, 1, 4]}
  steps2: {shape: [3, 2, 4]}
  state: {shape: [1, 1, 2]}
  kernel: {shape: [2, 4, 3, 3]}
  grid: {shape: [1, 3, 3, 2]}
  boxes: {shape: [1, 8, 4]}
  scores: {shape: [1, 2, 8]}
  signal: {shape: [1, 16, 1]}
  flags: {shape: [1, 4, 6, 6], dtype: bool, below: 2}
  flags2: {shape: [1, 4, 6, 6], dtype: bool, below: 2}
  flag: {shape: [1], dtype: bool, below: 2}
  picks: {shape: [6], dtype: bool, below: 2}
  ids: {shape: [1, 3], dtype: int64, below: 4}
  pairs: {shape: [3, 2], dtype: int64, below: 2}
  places: {shape: [1, 4, 6, 6], dtype: int64, below: 4}
  whole: {shape: [1, 4, 6, 6], dtype: int32, below: 9}
  levels: {shape: [1, 4, 6, 6], dtype: uint8, below: 100}

# Constants. A shape is filled with floats from 0.1 to 1. A list in a call is a constant too.
weights:
  w: [2, 4, 3, 3]
  w1: [2, 4, 3]
  w3: [2, 4, 2, 2, 2]
  grouped: [4, 2, 3, 3]
  depthwise: [4, 1, 3, 3]
  back: [4, 2, 3, 3]
  c2: [2]
  c4: [4]
  c5: [5]
  c6: [6]
  by_channel: [4, 1, 1]
  full: [1, 4, 6, 6]
  dense: [4, 5]
  dense6: [6, 5]
  transposed: [5, 4]
  table: [4, 3]
  one: []
  gates1: [1, 2, 4]
  gates3: [1, 6, 4]
  gates4: [1, 8, 4]
  loops1: [1, 2, 2]
  loops3: [1, 6, 2]
  loops4: [1, 8, 2]
  both_gates4: [2, 8, 4]
  both_loops4: [2, 8, 2]
  both_gates3: [2, 6, 4]
  both_loops3: [2, 6, 2]
  bias1: [1, 4]
  bias3: [1, 12]
  bias4: [1, 16]

# The first two calls of each op decide whether the importer has it. The others are its forms. A call
# may start with its opset, and then with its number of outputs.
ops:
  ? Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Dropout Elu Erf Exp Floor Gelu HardSigmoid
    HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Round Selu Shrink Sign Sin Sinh
    Softplus Softsign Sqrt Tan ThresholdedRelu
  : [(x), (rows)]
  Relu Sigmoid Tanh: [(x), (vector), (rows), (line), (volume)]
  Add Sub Mul Div Max Min Pow Equal Greater GreaterOrEqual Less LessOrEqual: [
    "(x, x2)", "(x, channel)", "(channel, x)", "(x, vector)", "(x, one)", "(one, x)", "(x, c6)",
    "(x, by_channel)", "(full, x)", "(rows, c4)", "(vector, c6)", "(volume, volume)",
    "(places, [3])", "(whole, int32[3])"]
  Sum Mean: ["(x, x2)", "(x, x2, x)", "(x, channel)"]
  Mod: ["<fmod=1>(x, one)", "(places, [3])"]
  And Or Xor: ["(flags, flags2)", "(flags, picks)"]
  Not: [(flags)]
  BitwiseAnd BitwiseOr BitwiseXor: ["(whole, int32[5])"]
  BitwiseNot: [(whole)]
  Where: ["(flags, x, x2)", "(picks, x, x2)", "(flags, x, one)", "(flags, places, [7])"]
  Cast: [<to=1>(whole), <to=6>(x), <to=7>(x), <to=9>(x)]
  Clip: ["(x, 0.2, 0.9)", "(x, 0.2)", "(x, , 0.9)"]
  PRelu: ["(x, by_channel)", "(x, c6)", "(rows, c4)"]
  Softmax LogSoftmax Hardmax: [(rows), <axis=1>(x), <axis=3>(x), <axis=-1>(line), <axis=0>(rows)]
  ? ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSumSquare
  : ["<axes=[1]>(x)", "<axes=[2,3]>(x)", "<axes=[-1], keepdims=0>(line)", "<axes=[0]>(rows)", (rows)]
  ReduceSum: ["(x, [1])", "(x, [2,3])", "<keepdims=0>(line, [-1])", "(rows, [0])", (rows), "(places, [1])"]
  ArgMax ArgMin: [<axis=1>(x), "<axis=-1, keepdims=0>(rows)", "<axis=1, select_last_index=1>(whole)"]
  CumSum: ["(x, 1)", "(rows, -1)", "<exclusive=1>(x, 1)", "<reverse=1>(x, 1)"]
  TopK: ["2 = (rows, [2])", "2 = <axis=1>(x, [2])", "2 = <largest=0>(rows, [2])"]
  Conv: [
    "<kernel_shape=[3,3]>(x, w, c2)", "(x, w)", "<kernel_shape=[3,3], pads=[1,1,1,1]>(x, w)",
    "<kernel_shape=[3,3], pads=[0,1,2,0]>(x, w)", "<kernel_shape=[3,3], strides=[2,1]>(x, w)",
    "<kernel_shape=[3,3], dilations=[2,2]>(x, w)", "<kernel_shape=[3,3], group=2>(x, grouped)",
    "<kernel_shape=[3,3], group=4>(x, depthwise)",
    '<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER">(x, w)',
    '<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_LOWER">(x, w)',
    "<kernel_shape=[3]>(line, w1)", "<kernel_shape=[2,2,2]>(volume, w3)",
    "<kernel_shape=[3,3]>(x, kernel)"]
  ConvTranspose: [
    "<kernel_shape=[3,3]>(x, back, c2)", "<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x, back)",
    "<kernel_shape=[3,3], strides=[2,2], output_padding=[1,1]>(x, back)",
    "<kernel_shape=[3,3], pads=[0,1,1,0]>(x, back)", "<kernel_shape=[3,3], dilations=[2,2]>(x, back)",
    "<kernel_shape=[3,3], group=2>(x, back)",
    '<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER">(x, back)']
  MaxPool AveragePool: [
    "<kernel_shape=[2,2], strides=[2,2]>(x)", "<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
    "<kernel_shape=[2,2], pads=[0,0,1,1]>(x)", "<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)",
    '<kernel_shape=[2,2], auto_pad="SAME_UPPER">(x)', "<kernel_shape=[2]>(line)",
    "<kernel_shape=[2,2,2]>(volume)", "opset 19: <kernel_shape=[2,2], dilations=[2,2]>(x)"]
  AveragePool: ["<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)"]
  LpPool: ["<kernel_shape=[2,2]>(x)"]
  GlobalAveragePool GlobalMaxPool: [(x), (line), (volume)]
  Gemm: [
    "(rows, dense, c5)", "<transB=1>(rows, transposed, c5)", "(rows, dense)", "(rows, columns, c5)",
    "<alpha=0.5>(rows, dense, c5)", "<beta=2.0>(rows, dense, c5)", "<transA=1>(columns, dense, c5)"]
  MatMul: ["(rows, dense)", "(rows, columns)", "(x, x2)", "(steps, dense)", "(vector, dense6)", "(x, c6)", "(transposed, columns)"]
  Einsum: ['<equation="ij,jk->ik">(rows, columns)', '<equation="abij,abkj->abik">(x, x2)']
  BatchNormalization: ["(x, c4, c4, c4, c4)", "(rows, c4, c4, c4, c4)", "(line, c4, c4, c4, c4)"]
  InstanceNormalization: ["(x, c4, c4)", "(line, c4, c4)"]
  GroupNormalization: ["opset 21: <num_groups=2>(x, c4, c4)"]
  LayerNormalization: ["(steps, c4, c4)", "(rows, c4)", "<axis=1>(x, full)"]
  RMSNormalization: ["(steps, c4)"]
  LpNormalization: [(rows), "<axis=1, p=1>(x)"]
  LRN: [<size=3>(x)]
  Reshape: ["(x, [1,144])", "(x, [0,-1,6])", "(x, [144])", "(x, [1,2,2,6,6])", "(vector, [2,3])", "(steps, [1,3,4])"]
  Flatten: [(x), <axis=2>(x), <axis=0>(steps), <axis=-1>(x)]
  Transpose: ["<perm=[0,2,3,1]>(x)", (rows), "<perm=[1,0,2]>(steps2)", "<perm=[0,2,1,4,3]>(volume)"]
  Squeeze: ["(channel, [2,3])", "(line, [0])", "(steps, [1])", "(channel, [-1])", (channel)]
  Unsqueeze: ["(rows, [1])", "(rows, [0])", "(rows, [-1])", "(rows, [0,3])", "(vector, [0])", "(x, [2])"]
  Concat: [
    "<axis=1>(x, x2)", "<axis=3>(x, x2)", "<axis=0>(rows, rows)", "<axis=-1>(line, line)",
    "<axis=1>(x, full)", "<axis=0>(vector, vector)", <axis=1>(x)]
  Split: ["2 = <axis=1>(x)", "2 = <axis=1>(x, [1,3])", "2 = <axis=-1>(line, [3,5])", "2 = (rows, [1,2])"]
  Slice: [
    "(x, [1], [3], [1])", "(x, [1,2], [4,5], [2,3])", "(rows, [1], [3], [0])", "(line, [-3], [-1], [-1])",
    "(x, [0], [6], [3], [2])", "(x, [-1], [-7], [3], [-1])", "(rows, [0,1], [2,3])", "(vector, [1], [4], [0])"]
  Gather: [
    "<axis=1>(x, [2,0])", "<axis=1>(x, 2)", "(steps2, 1)", "<axis=-1>(rows, [-1])", "(table, ids)",
    "<axis=1>(rows, ids)"]
  GatherElements: ["<axis=1>(x, places)", "<axis=1>(rows, ids)"]
  GatherND: ["(x, [[0,1],[0,3]])", "(steps2, pairs)"]
  ScatterND: ["(rows, [[2],[0],[1]], rows)"]
  ScatterElements: ["<axis=1>(rows, [[3,0,1,2],[0,1,2,3],[1,0,3,2]], rows)"]
  OneHot: ["(ids, 4, [0.0,1.0])"]
  Expand: ["(channel, [1,4,6,6])", "(vector, [2,1,6])", "(steps, [1,2,1])"]
  Tile: ["(x, [1,2,1,2])", "(rows, [2,1])"]
  Pad: [
    "(x, [0,0,1,1,0,0,1,1])", "(x, [0,1,0,0,0,2,0,0], 0.5)", '<mode="reflect">(x, [0,0,1,1,0,0,1,1])',
    '<mode="edge">(x, [0,0,1,1,0,0,1,1])', "(x, [0,0,-1,0,0,0,0,0])", "(line, [0,0,2,0,0,0])", "(rows, [1,0,0,1])"]
  Resize: [
    '<mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , [1.0,1.0,2.0,2.0])',
    '<mode="nearest">(x, , , [1,4,9,10])', "(x, , [1.0,1.0,2.0,2.0])", '<mode="linear">(x, , [1.0,1.0,2.0,2.0])',
    '<mode="linear", coordinate_transformation_mode="align_corners">(x, , , [1,4,9,10])',
    '<mode="linear", coordinate_transformation_mode="asymmetric">(x, , , [1,4,9,10])',
    '<mode="linear", coordinate_transformation_mode="pytorch_half_pixel">(x, , , [1,4,4,3])',
    '<mode="cubic">(x, , [1.0,1.0,2.0,2.0])', '<mode="linear">(line, , [1.0,1.0,2.0])']
  Upsample: ['opset 9: <mode="nearest">(x, [1.0,1.0,2.0,2.0])', 'opset 9: <mode="linear">(x, [1.0,1.0,2.0,2.0])']
  GridSample: ["(x, grid)"]
  RoiAlign: ["opset 16: <output_height=2, output_width=2, sampling_ratio=2>(x, [[0.5,1.0,4.0,4.5]], [0])"]
  DepthToSpace: [<blocksize=2>(x), '<blocksize=2, mode="CRD">(x)']
  SpaceToDepth: [<blocksize=2>(x)]
  Trilu: [(rows), <upper=0>(x)]
  ReverseSequence: ["(steps2, [3,2])"]
  RNN: ["<hidden_size=2>(steps, gates1, loops1, bias1)"]
  GRU: [
    "<hidden_size=2, linear_before_reset=1>(steps, gates3, loops3, bias3)",
    "2 = <hidden_size=2, linear_before_reset=1>(steps, gates3, loops3, bias3, , state)",
    "<hidden_size=2>(steps, gates3, loops3, bias3, , state)",
    "<hidden_size=2, linear_before_reset=1>(steps2, gates3, loops3)",
    '<hidden_size=2, linear_before_reset=1, direction="bidirectional">(steps, both_gates3, both_loops3)']
  LSTM: [
    "<hidden_size=2>(steps, gates4, loops4, bias4)", "3 = <hidden_size=2>(steps, gates4, loops4, bias4)",
    "<hidden_size=2>(steps, gates4, loops4, bias4, , state, state)",
    "<hidden_size=2>(steps2, gates4, loops4)", "<hidden_size=2>(steps, gates4, loops4, bias4, int32[2])",
    '<hidden_size=2, direction="reverse">(steps, gates4, loops4, bias4)',
    '<hidden_size=2, direction="bidirectional">(steps, both_gates4, both_loops4)']
  If: ["<then_branch=a () => (float[3,4] up) {up = Relu(rows)}, else_branch=b () => (float[3,4] down) {down = Tanh(rows)}>(flag)"]
  Loop: ["<body=b (int64 turn, bool go, float[3,4] was) => (bool on, float[3,4] now) {on = Identity(go) now = Tanh(was)}>(3, , rows)"]
  Scan: ["<num_scan_inputs=1, body=b (float[1,4] each) => (float[1,4] bent) {bent = Tanh(each)}>(steps)"]
  Shape Size: [(x)]
  ConstantOfShape: ["([2,3])"]
  Range: ["(0, 6, 2)"]
  NonZero: [(picks)]
  Compress: ["<axis=0>(vector, picks)"]
  NonMaxSuppression: ["(boxes, scores, [4], [0.5], [0.0])"]
  DFT: [(signal)]
  STFT: ["(signal, 4, , 8)"]
  QuantizeLinear: ["(x, 0.0313, uint8[100])", "(x, 0.0313, int8[3])"]
  DequantizeLinear: ["(levels, 0.0313, uint8[100])"]
  DynamicQuantizeLinear: ["3 = (x)"]
  RandomNormalLike RandomUniformLike: [(rows)]
  RandomNormal RandomUniform: ["<shape=[2,3]>()"]
  Multinomial: [(rows)]
