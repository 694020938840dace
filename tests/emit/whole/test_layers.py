"""Whole models as code, in every language, against onnxruntime."""

import re

import numpy as np
import onnx
import pytest

from surgery.core.base.runtime import old_release
from surgery.core.files.load import from_proto
from surgery.emit.c.bounds import LAYER_BOUNDS
from surgery.emit.c.tail import DEFINED_NAME
from surgery.emit.kernels import Library
from surgery.emit.lowering import lower_model
from surgery.emit.lowering.rules import MODEL_RULES
from surgery.testing import ops, parse
from surgery.transforms.quantise.quantise import Quantise
from tests.emit.graphs import MODELS, make_feeds
from tests.emit.hosts import HOSTS, STRICT, assert_same, build, emit_whole, start
from tests.emit.whole.networks import network
from tests.support import run_onnx, run_unverified, skipping_what_the_runtime_lacks

i64 = np.int64
SHIFT_REGISTER = """body = turn (float[3] a, float[3] b, float[3] row) => (b2, a2, out) {
    b2 = Identity(b) a2 = Add(a, row) out = Mul(a, b) }"""
SWAP = """body = turn (float[3] a, float[3] b, float[3] row) => (b2, a2, out) {
    b2 = Identity(b) a2 = Identity(a) out = Sub(a, row) }"""
COUNTING = """body = turn (int64 i, bool go, float[3] h, int64 n) => (go2, h2, n2, out) {
    row = Gather(x, i) picked = Gather(x, n) both = Add(row, picked) h2 = Add(h, both)
    n2 = Add(n, one) go2 = Less(n2, three) out = Cast<to=1>(i) }"""
NESTED = """num_scan_inputs=1, body = outer (float[3] h, float[2,3] rows) => (h2, all) {
    h2, all = Scan<num_scan_inputs=1, body = inner (float[3] g, float[3] row) => (g2, out) {
        sum = Add(g, row) g2 = Tanh(sum) out = Neg(g) }>(h, rows) }"""
BRANCHES = """total = ReduceSum<keepdims=0>(x) positive = Greater(total, zero)
    y = If<then_branch = a () => (p) { c = Conv(x, w) p = Relu(c) },
           else_branch = b () => (q) { q = Neg(x) }>(positive)"""
# Inputs, nodes and constants. Outputs are called y, y2 and so on.
GRAPHS = {
    "fed_weights": ("float[1,4,6,7] x, float[9,4,3,2] w", "y = Conv<pads=[1,0,1,1]>(x, w)", {}),
    "fed_depthwise": ("float[2,3,6,7] x, float[3,1,2,3] w", "y = Conv<group=3>(x, w)", {}),
    "wide_depthwise": ("float[1,2,9,9] x", "y = Conv<group=2>(x, w)", {"w": (2, 1, 6, 5)}),
    "same_padding": (
        "float[1,3,7,8] x",
        'y = Conv<auto_pad="SAME_LOWER", strides=[2,2]>(x, w)',
        {"w": (4, 3, 2, 3)},
    ),
    "cropped_beyond_the_kernel": (
        "float[1,2,7,6] x",
        """y = ConvTranspose<pads=[2,3,1,0]>(x, w) y2 = ConvTranspose<group=2, pads=[3,4,1,0]>(x, v)
        y3 = ConvTranspose<strides=[2,3], pads=[5,7,1,0]>(x, w)""",
        {"w": (2, 3, 1, 1), "v": (2, 1, 2, 2)},
    ),
    "phases_apart": (
        "float[1,20,3,4] x",
        """y = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, w)
        y2 = ConvTranspose<strides=[2,4], dilations=[2,1], group=2, pads=[5,0,0,1]>(x, w)""",
        {"w": (20, 20, 3, 3)},
    ),
    "patterned_indices": (
        "float[3,5] x, float[2,2] block, float[3,5] rows",
        """y = ScatterND(x, corners, block) y2 = ScatterND(x, flipped, rows)
        y3 = ScatterND(x, uneven, block) y4 = ScatterND<reduction="add">(x, corners, block)
        frames = Gather<axis=-1>(x, unfolding) y5 = MatMul(frames, w)""",
        {
            "corners": i64([[[0, 1], [0, -1]], [[2, 1], [-1, 4]]]),
            "flipped": i64([[2], [1], [0]]),
            "uneven": i64([[[0, 1], [0, 4]], [[2, 1], [2, 3]]]),
            "unfolding": i64([[0, 1, 2], [2, 3, -1]]),
            "w": (3, 4),
        },
    ),
    "only_a_wide_input_can_fail": ("int64[3] x", "y = Cast<to=1>(x)", {}),
    "settled_comparisons": (
        "uint8[3] x, int32[3] k",
        "y = Less(x, zero) y2 = Max(zero, x) m = Min(k, k) y3 = Equal(m, m)",
        {"zero": np.uint8(0)},
    ),
    "uniform_weights": ("float[3,40] x", "y = MatMul(x, w)", {"w": np.ones((40, 40), np.float32)}),
    "rounded_up_pools": (
        "float[1,2,6,7] x",
        """y = MaxPool<kernel_shape=[3,2], strides=[2,2], dilations=[1,2], ceil_mode=1>(x)
        y2 = AveragePool<kernel_shape=[3,2], strides=[2,2], ceil_mode=1>(x)
        y3 = LpPool<kernel_shape=[2,2], p=3>(x)""",
        {},
    ),
    "pixels": (
        "uint8[1,5,5,3] x",
        "t = Transpose<perm=[0,3,1,2]>(x) f = Cast<to=1>(t) y = Conv(f, w) "
        "y2 = MaxPool<kernel_shape=[2,2]>(t)",
        {"w": (4, 3, 3, 3)},
    ),
    "embedding": ("int64[2,3] x", "e = Gather(w, x) y = MatMul(e, v)", {"w": (5, 4), "v": (4, 2)}),
    "vector_products": ("float[5] x, float[3,5] m", "y = MatMul(m, x) y2 = MatMul(x, x)", {}),
    "shift_register": (
        "float[3] a0, float[4,3] x",
        f"y, y2, y3 = Scan<num_scan_inputs=1, scan_output_axes=[1], {SHIFT_REGISTER}>(a0, b0, x)",
        {"b0": (3,)},
    ),
    "swapped_state": (
        "float[3] a0, float[3,5] x",
        "y, y2, y3 = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], "
        f"{SWAP}>(a0, b0, x)",
        {"b0": (3,)},
    ),
    "counting_loop": (
        "float[4,3] x",
        f"y, y2, y3 = Loop<{COUNTING}>(most, yes, h0, zero)",
        {"most": i64(9), "yes": True, "h0": (3,), "zero": i64(0), "one": i64(1), "three": i64(3)},
    ),
    "nested_loops": ("float[4,2,3] x", f"y, y2 = Scan<{NESTED}>(h0, x)", {"h0": (3,)}),
    "peepholes": (
        "float[5,2,3] x",
        'y, y2, y3 = LSTM<hidden_size=2, clip=0.8, activations=["HardSigmoid","Softsign","Tanh"]>'
        "(x, w, r, , , , , p)",
        {"w": (1, 8, 3), "r": (1, 8, 2), "p": (1, 6)},
    ),
    "layer_in_a_branch": ("float[1,2,3,3] x", BRANCHES, {"w": (2, 2, 1, 1), "zero": np.float32(0)}),
    "layer_after_a_filter": (
        "float[6,4] x, bool[6] keep",
        "kept = Compress<axis=0>(x, keep) p = MatMul(kept, w) y = ReduceSum(p) y2 = Sigmoid(p)",
        {"w": (4, 3)},
    ),
    "rounded_activations": (
        "float[2,4] x",
        "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) y = MatMul(d, w)",
        {"s": np.float32(0.05), "z": np.int8(3), "w": (4, 3)},
    ),
}


def graph(inputs, nodes, constants):
    outputs = ", ".join(dict.fromkeys(re.findall(r"\by\d?\b", nodes)))
    model, rng = (
        parse(f"g ({inputs}) => ({outputs}) {{ {nodes} }}", 20, **constants),
        rng_for(nodes),
    )
    feeds = {}
    for port in model.graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        shape = [dim.dim_value for dim in port.type.tensor_type.shape.dim]
        values = rng.normal(size=shape) if dtype.kind == "f" else rng.integers(0, 3, shape)
        feeds[port.name] = values.astype(dtype)
    return model, feeds


def rng_for(text):
    return np.random.default_rng(len(text))


def fixed_tail(model):
    """One of the tails' own test graphs, with a batch of 3."""
    fixed, feeds = onnx.ModelProto(), make_feeds(3)
    fixed.CopyFrom(model)
    for port in fixed.graph.input:
        for dim, size in zip(port.type.tensor_type.shape.dim, feeds[port.name].shape, strict=True):
            dim.dim_value = size
    return fixed, {port.name: feeds[port.name] for port in fixed.graph.input}


def quantised(seed):
    model, feeds = network(seed)
    return run_unverified(model, Quantise("weights")), feeds


FAMILIES = {
    "graphs": lambda: {name: graph(*parts) for name, parts in GRAPHS.items()},
    "tails": lambda: {name: fixed_tail(model) for name, model in MODELS.items()},
    "networks": lambda: {f"network_{seed}": network(seed) for seed in range(40)},
    "quantised": lambda: {f"quantised_{seed}": quantised(seed) for seed in (111, 119, 128, 135)},
}


def written(cases, folder, languages):
    subjects = {}
    for name, (model, _) in cases.items():
        program = from_proto(model)
        program.tidy()
        subjects[name] = emit_whole(program, folder / f"{name}.onnx", languages)
    return subjects


@pytest.mark.parametrize("language", HOSTS)
@pytest.mark.parametrize("family", FAMILIES)
def test_each_language_agrees_with_onnxruntime(family, language, tmp_path, subtests):
    cases = FAMILIES[family]()
    subjects = written(cases, tmp_path, [language])
    with start(language, *subjects.values()) as host:
        for name, (model, feeds) in cases.items():
            if name == "reductions" and family == "tails" and old_release():
                continue  # which it refuses
            negated = {key: -x if x.dtype.kind == "f" else x for key, x in feeds.items()}
            for given in [feeds, negated] if family == "graphs" else [feeds]:
                with subtests.test(name), skipping_what_the_runtime_lacks():
                    assert_same(host.tail(subjects[name], given), run_onnx(model, given))


def test_the_suite_reaches_every_rule_and_every_way_to_write_c(tmp_path):
    cases = FAMILIES["graphs"]() | FAMILIES["networks"]() | FAMILIES["quantised"]()
    assert {op for model, _ in cases.values() for op in ops(model)} >= set(MODEL_RULES.all())
    subjects = written(cases, tmp_path, ["c"])
    plans = [lower_model(subject.program) for subject in subjects.values()]
    assert {call.kernel for plan in plans for call in plan.calls} >= set(LAYER_BOUNDS)
    emitted = "".join(path.read_text() for path in tmp_path.glob("*.c"))
    assert Library("layers.c", DEFINED_NAME).names <= set(re.findall(r"\w+", emitted))
    for form in ("int8_t *weights", "if (count == 1)", "staged[k", "int32_t left", "sum_16x1"):
        assert form in emitted


def test_an_optimising_compiler_has_no_warning_either(tmp_path):
    cases = FAMILIES["graphs"]() | {f"network_{seed}": network(seed) for seed in range(8)}
    for subject in written(cases, tmp_path, ["c"]).values():
        source = subject.model.with_suffix(".c")
        build("gcc", *STRICT, "-Wshadow", "-O2", "-c", source, "-o", source.with_suffix(".o"))


def test_csharp_allocates_nothing_in_a_run(tmp_path):
    cases = {f"network_{seed}": network(seed) for seed in range(8)}
    subjects = written(cases, tmp_path, ["csharp"])
    with start("csharp", *subjects.values()) as host:
        for name, (_, feeds) in cases.items():
            host.tail(subjects[name], feeds, repeats=2)
            assert host.allocated == 0


@pytest.mark.parametrize(
    ("op", "exact"), [("Sigmoid", lambda x: 1 / (1 + np.exp(-x))), ("Tanh", np.tanh)]
)
def test_the_own_activations_of_c_are_good_to_the_last_bits(op, exact, tmp_path):
    sizes = np.concatenate([np.geomspace(1e-30, 86, 2000), np.linspace(0, 12, 2000)])
    x = np.float32([*sizes, *-sizes, 200, -200, np.inf, -np.inf, np.nan])
    program = from_proto(parse(f"g (float[{x.size}] x) => (float[{x.size}] y) {{ y = {op}(x) }}"))
    subject = emit_whole(program, tmp_path / "activation.onnx", ["c"])
    with start("c", subject) as host:
        found = host.tail(subject, {"x": x})["y"]
    np.testing.assert_allclose(found, np.float32(exact(x.astype(np.float64))), rtol=4e-7, atol=0)
