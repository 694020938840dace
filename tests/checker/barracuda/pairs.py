import numpy as np

from surgery.testing import parse
from tests.checker.barracuda.forms import behind_computed_shape
from tests.checker.barracuda.probing import probe
from tests.checker.pair import Pair


def graph(signature, body, opset=11, **weights):
    return parse(f"g {signature} {{ {body} }}", opset, **weights)


def on_map(body, opset=11, **weights):
    return graph("(float[1,3,6,6] x) => (float[n,c,h,w] y)", body, opset, **weights)


def box_from(left):
    body = "y = RoiAlign<sampling_ratio=1>(x, boxes, images)"
    return on_map(body, boxes=np.float32([[left, 0, 2, 2]]), images=np.array([0]))


def in_3d(call):
    return graph("(float[1,2,4,4,4] x) => (y)", f"y = {call}", w=(2, 2, 2, 2, 2))


def named(proto, producer):
    proto.producer_name = producer
    return proto


def state(producer):
    signature = "(float[1,4] recurrent_in) => (float[1,4] recurrent_out)"
    return named(graph(signature, "recurrent_out = Tanh(recurrent_in)"), producer)


def cast_to_int8(source):
    return graph(f"({source}[1,4] x) => (int8[1,4] y)", "y = Cast<to=3>(x)")


def scaled_by(name):
    return graph(f"(float[1,4] x, float[1] {name}) => (float[1,4] y)", f"y = Mul(x, {name})")


def reshaped(shape):
    signature = f"(float{shape} x) => (float[r,4] y)"
    return graph(signature, "y = Reshape(x, s)", s=np.array([-1, 4]))


def normalised(axis):
    body = f"j = Concat<axis={axis}>(x, x) y = InstanceNormalization(j, s, b)"
    channels = (6 if axis == 1 else 3,)
    return on_map(body, s=channels, b=channels)


def shifted_conv(op):
    return on_map(f"s = {op}(x, k) y = Conv<pads=[1,1,1,1]>(s, w)", k=(1,), w=(2, 3, 3, 3))


def joined_constants(shape):
    signature = "(float[1,4,3,3] x) => (float[1,4,3,3] y)"
    body = f"k = Concat<axis={len(shape) - 3}>(a, b) y = Add(x, k)"
    return graph(signature, body, a=shape, b=shape)


def turned_twice(shown):
    signature = f"(float[1,2,3] x) => (float[1,a,b] {shown}, float[1,6] y)"
    return graph(signature, "r = Relu(x) t = Transpose<perm=[0,2,1]>(r) y = Flatten(t)")


def stateless_lstm():
    body = "y = LSTM<hidden_size=2>(x, w, r)"
    return graph("(float[3,1,4] x) => (float[3,1,1,2] y)", body, w=(1, 8, 4), r=(1, 8, 2))


def constant_output(op):
    return graph("(float[1,4] x) => (float[1,4] y, float[1] v)", f"y = Relu(x) v = {op}(k)", k=(1,))


def joined_to_zeros(zeros):
    fill = "filled = ConstantOfShape(s)" if zeros == "filled" else ""
    body = f"{fill} y = Concat<axis=1>(x, {zeros})"
    return on_map(body, s=np.array([1, 2, 6, 6]), stored=np.zeros((1, 2, 6, 6), np.float32))


def depthwise(pads):
    return on_map(f"y = Conv<group=3, pads={pads}>(x, w)", w=(3, 1, 3, 3))


def selected(op):
    return graph("(float[2,4] x) => (int64[a,b] y)", f"y = {op}(x)")


def gathered(index):
    return on_map("y = Gather<axis=1>(x, i)", i=[index])


def sliced_to(end):
    return on_map("y = Slice(x, start, end, axis)", start=[1], end=[end], axis=[3])


def transposed(attributes):
    return on_map(f"y = Transpose{attributes}(x)")


def joined_to_rows(count):
    return on_map("y = Concat<axis=0>(x, k)", k=(count, 3, 6, 6))


def masked(shape):
    return on_map("y = Where(m, x, k)", m=np.ones(shape, bool), k=(1,))


def softplus_of(op):
    return on_map(f"t = {op}(x) y = Softplus(t)")


def scaled_by_size(axis):
    body = "s = Shape(x) g = Gather(s, i) c = Cast<to=1>(g) r = Round(c) y = Mul(x, r)"
    return graph("(float[n,4] x) => (float[n,4] y)", body, i=np.array([axis]))


def picked_constant(axis):
    return on_map(f"g = Gather<axis={axis}>(k, i) y = Mul(x, g)", k=(6,), i=np.array([2]))


def reshaped_result(op):
    signature = "(float[1,4] x, float[1,4] z) => (float[2,2] y)"
    body = f"t = {op}(x, z) c = Cast<to=1>(t) r = Reshape(c, s) y = Neg(r)"
    return graph(signature, body, s=np.array([2, 2]))


def model(source):
    return probe(source) if isinstance(source, str) else source


# A rule, a version, a model that trips it, and a near miss. A string names a probe.
CASES = [
    ("axes-spelling", "3.0", "split_input", "split_attr"),
    ("broken-op", "1.0", "multinomial_peaked", "random_like"),
    ("broken-op", "1.3", joined_to_zeros("filled"), joined_to_zeros("stored")),
    ("computed-operand", "3.0", "identity_on_kernel", "constant_nodes"),
    ("constant-arithmetic", "1.0", joined_constants((2, 3, 3)), joined_constants((1, 2, 3, 3))),
    ("constant-arithmetic", "1.0", picked_constant(-1), picked_constant(0)),
    ("cpu-worker", "3.0", depthwise([0, 1, 0, 1]), depthwise([1, 1, 0, 0])),
    ("cpu-worker", "1.3", constant_output("Identity"), constant_output("Neg")),
    ("dynamic-size", "3.0", "nonzero_empty", "topk"),
    ("dynamic-size", "3.0", selected("NonZero"), selected("ArgMax")),
    ("early-rank", "2.0", behind_computed_shape("k, t"), behind_computed_shape("t, k")),
    ("element-order", "1.0", "bcast_row", "bcast_row_fix"),
    ("element-order", "1.0", "flatten_output", "flatten_gemm"),
    ("element-order", "2.0", "flatten_gemm", "flatten_output"),
    ("element-order", "3.0", "reshape_like_transpose", "reshape_mix"),
    ("element-order", "3.0", "pool_squeeze_join", "pool_squeeze_join_fix"),
    ("empty-tensor", "3.0", joined_to_rows(0), joined_to_rows(1)),
    ("extreme-values", "3.0", softplus_of("Neg"), softplus_of("Tanh")),
    ("float-only", "3.0", "cast_to_int", "cast_to_int_fix"),
    ("float-only", "3.0", cast_to_int8("int32"), cast_to_int8("bool")),
    ("free-input", "1.3", reshaped("[1,n,4]"), reshaped("[n,1,4]")),
    ("free-size-read", "3.0", "reshape_from_shape", "reshape_from_shape_fix"),
    ("free-size-read", "3.0", scaled_by_size(0), scaled_by_size(1)),
    ("gather-indices", "3.0", "gather_negative", "conv_strides_uneven_fix_gather"),
    ("gather-indices", "3.0", gathered(-1), gathered(2)),
    ("gemm-form", "3.0", "gemm_live_bias", "gemm_live_bias_fix"),
    ("gemm-width", "1.0", "join_divisible", "join_channels"),
    ("grouped-conv", "3.0", "conv_grouped", depthwise([1, 1, 1, 1])),
    ("hidden-state", "3.0", stateless_lstm(), "lstm_op"),
    ("implied-pads", "3.0", "conv_same", "conv_same_fix"),
    ("legacy-importer", "3.0", state("tf2onnx"), state("pytorch")),
    ("merged-transposes", "3.0", turned_twice("t"), turned_twice("r")),
    ("norm-width", "3.0", normalised(1), normalised(2)),
    ("pad-axes", "1.3", "pad_input", "pad_attr"),
    ("recurrent-form", "3.0", "lstm_op_reverse", "lstm_op_steps"),
    ("reduce-axes", "3.0", "reduce_negative_drop", "reduce_hw_keep"),
    ("repeated-constant", "1.0", "dup_const", "dup_live"),
    ("reserved-input", "1.0", scaled_by("sequence_length"), scaled_by("length")),
    ("region-sampling", "3.0", box_from(-2.5), box_from(0)),
    ("resize-sampling", "3.0", "resize_linear_align_corners", "resize_nearest"),
    ("shared-buffer", "1.0", reshaped_result("Less"), reshaped_result("Add")),
    ("slice-range", "1.0", "slice_to_end", "split_fix"),
    ("slice-range", "1.0", sliced_to(2**63 - 1), sliced_to(6)),
    ("softmax-axis", "3.0", "softmax_rank3_default", "softmax_rank3_last"),
    ("stored-form", "3.0", "float16_typed", "float16"),
    ("uneven-window", "3.0", "conv_strides_uneven", "conv_strides_uneven_fix_gather"),
    ("unlinked-branch", "3.0", "nhwc_side_branch", "nhwc_tf2onnx"),
    ("unsupported-rank", "3.0", "rank6", "rank5"),
    ("unsupported-transpose", "1.0", "transpose_hw", "mlagents_visual"),
    ("unsupported-transpose", "3.0", transposed(""), transposed("<perm=[3,2,1,0]>")),
    ("where-mask", "3.0", masked((6, 6)), masked((1, 1, 6, 6))),
    ("window-attribute", "3.0", "pool_ceil", "pool_ceil_fix"),
    ("window-rank", "3.0", in_3d("MaxPool<kernel_shape=[2,2,2]>(x)"), in_3d("Conv(x, w)")),
    ("wrong-fusion", "3.0", shifted_conv("Add"), shifted_conv("Mul")),
]
PAIRS = [
    Pair(f"barracuda-{rule}", f"barracuda-{version}", model(trips), model(near_miss))
    for rule, version, trips, near_miss in CASES
]
