import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from surgery.core.base.errors import SurgeryError
from surgery.core.files.load import from_proto, load
from surgery.core.files.save import save, to_proto
from surgery.core.graph import Constant
from surgery.core.graph.weights import FileRange
from surgery.rewrite.builder import Builder
from surgery.testing import ops, parse
from tests.support import CASES, dims, names, run_onnx

DENSE = "g (float[1,128] x) => (float[1,128] y) { [mm] y = MatMul(x, w) }"
BRANCHES = """g (bool c, float[1,128] x) => (float[1,128] y) {
    [if] y = If(c) <
        then_branch = a () => (float[1,128] p) { [p] p = MatMul(h, w) },
        else_branch = b () => (float[1,128] q) { [q] q = MatMul(x, w) }>
    [h] h = Relu(x)
}"""


@pytest.fixture
def round_trip(tmp_path):
    def run(model):
        onnx.save(model, tmp_path / "in.onnx")
        program = load(tmp_path / "in.onnx")
        for constant in program.graph.constants:
            assert constant.value.shape == constant.shape
        save(program, tmp_path / "out.onnx")
        return onnx.load(tmp_path / "out.onnx")

    return run


def test_metadata_survives_at_every_level(round_trip):
    model = parse(DENSE, 21, w=(128, 128))
    model.producer_name, model.doc_string, model.domain, model.model_version = (
        "tf2onnx",
        "a",
        "b",
        7,
    )
    graph = model.graph
    for holder in (
        model,
        graph,
        graph.node[0],
        graph.input[0],
        graph.output[0],
        *graph.initializer,
    ):
        holder.doc_string = "about it"
        holder.metadata_props.add(key="k", value="v")
    graph.input[0].type.denotation = "TENSOR"
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph.quantization_annotation.add(tensor_name="y")
    graph.node[0].ClearField("domain")
    assert round_trip(model) == model


@pytest.mark.parametrize("count", [6, 70_000])
@pytest.mark.parametrize("kind", sorted(helper.get_all_tensor_dtypes()))
def test_every_dtype_survives_being_read(round_trip, kind, count):
    values = (np.arange(count) % 2).astype(helper.tensor_dtype_to_np_dtype(kind))
    if kind == TensorProto.STRING:
        values = np.array(["a", "é"], object)
    model = parse(DENSE, w=(128, 128), unread=values)
    assert round_trip(model).graph.initializer == model.graph.initializer


def test_typed_fields_are_written_as_raw_data(round_trip):
    model = parse("g (float16[2] x) => (float16[2] y) { y = Add(x, k) }")
    model.graph.initializer.append(helper.make_tensor("k", TensorProto.FLOAT16, [2], [1.5, -2]))
    assert round_trip(model).graph.initializer[0].raw_data == np.float16([1.5, -2]).tobytes()


def test_sparse_weights_keep_their_values(round_trip):
    model = parse("g (float[4] x) => (float[4] y) { y = Add(x, k) }")
    values = numpy_helper.from_array(np.float32([5]), "k")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array([2])), [4])
    model.graph.sparse_initializer.append(sparse)
    y = run_onnx(round_trip(model), {"x": np.zeros(4, np.float32)})["y"]
    assert y.tolist() == [0, 0, 5, 0]


def test_ir_3_comes_out_valid(round_trip):
    model = parse(DENSE, 8, w=(128, 128))
    model.ir_version = 3
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [128, 128]))
    result = round_trip(model)
    onnx.checker.check_model(result)
    assert names(result.graph.input) == ["x"]


def test_awkward_attributes_and_types_survive(round_trip):
    model = parse("""g (optional(float[2]) o, seq(float[3]) s) => (seq(map(int64, float)) y) {
        [odd] y = vendor.Odd(o, s)
    }""")
    model.opset_import.add(domain="vendor", version=1)
    model.graph.node[0].attribute.add(name="ints", type=AttributeProto.INTS)
    model.graph.node[0].attribute.add(name="floats", type=AttributeProto.FLOATS)
    model.graph.node[0].attribute.add(name="bytes", type=AttributeProto.STRING, s=b"\xff\xfe")
    result = round_trip(model).graph
    assert (result.input, result.output) == (model.graph.input, model.graph.output)
    assert result.node[0].attribute == model.graph.node[0].attribute


def test_constant_nodes_keep_their_spelling_and_place(round_trip):
    model = parse("""g (float[2] x) => (float[2] y) {
        k = Constant<value_float = 2.0>()
        [a] a = Relu(x)
        [b] y = Mul(a, k)
    }""")
    assert [n.attribute for n in round_trip(model).graph.node] == [
        n.attribute for n in model.graph.node
    ]


def test_captured_tensors_are_sorted_first_and_stored_once(round_trip):
    result = round_trip(parse(BRANCHES, w=(128, 128)))
    onnx.checker.check_model(result)
    assert ops(result) == ["Relu", "If", "MatMul", "MatMul"]
    assert result.ByteSize() < 1.1 * 128 * 128 * 4


def test_a_long_reversed_chain_sorts():
    nodes = [helper.make_node("Neg", [f"t{i}"], [f"t{i + 1}"]) for i in range(3000)]
    model = parse("g (float[1] t0) => (float[1] t3000) {}")
    model.graph.node.extend(reversed(nodes))
    onnx.checker.check_model(to_proto(from_proto(model)))


def test_a_domain_imported_twice_and_a_wrong_declared_shape(round_trip):
    model = parse("g (float[n,3] x) => (float[1,5] y) { y = Relu(x) }")
    model.opset_import.add(domain="ai.onnx", version=11)
    result = round_trip(model)
    assert [(entry.domain, entry.version) for entry in result.opset_import] == [("", 13)]
    assert dims(result.graph.output[0]) == ["n", 3]


@pytest.mark.parametrize("free", [{"dim_value": -1}, {"dim_param": "?"}])
def test_placeholder_dimensions_are_unrelated(free):
    model = parse("g (float[1,1] x) => (float[] y) { y = Relu(x) }")
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.CopyFrom(type(dim)(**free))
    rows, columns = from_proto(model).inputs[0].shape
    assert isinstance(rows, str)
    assert rows != columns


@pytest.mark.parametrize("external", [False, True])
def test_large_weights_stay_on_disk_and_a_second_save_does_not_append(tmp_path, external):
    model = parse(DENSE, w=(128, 128))
    weights = numpy_helper.to_array(model.graph.initializer[0])
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=external, location="in.bin")
    program = load(tmp_path / "in.onnx")
    assert isinstance(program.graph.constants[0].contents.blob, FileRange)
    save(program, tmp_path / "out.onnx")
    files = save(program, tmp_path / "out.onnx")
    assert len(files) == 1 + external
    assert sum(file.stat().st_size for file in files) < 1.1 * weights.nbytes
    assert (numpy_helper.to_array(onnx.load(files[0]).graph.initializer[0]) == weights).all()


def test_large_weights_inside_subgraphs_stay_on_disk_too(tmp_path):
    model = parse(BRANCHES, w=(128, 128))
    for branch in model.graph.node[0].attribute:
        value = model.graph.initializer[0]
        branch.g.node.insert(0, helper.make_node("Constant", [], ["w"], value=value))
    del model.graph.initializer[:]
    onnx.save(model, tmp_path / "in.onnx")
    program = load(tmp_path / "in.onnx")
    constants = [t for t in program.graph.all_tensors() if isinstance(t, Constant)]
    assert [type(constant.contents.blob) for constant in constants] == [FileRange] * 2
    feeds = {"c": np.array(False), "x": np.ones((1, 128), np.float32)}
    written = save(program, tmp_path / "out.onnx")[0]
    assert (run_onnx(written, feeds)["y"] == run_onnx(model, feeds)["y"]).all()


def test_two_constants_with_one_name_both_survive():
    program = from_proto(parse("g (float[1] x) => (float[1] y) { y = Sum(x, x, x) }"))
    program.graph.nodes[0].inputs[1] = Constant("k", np.float32([1]))
    program.graph.nodes[0].inputs[2] = Constant("k", np.float32([10]))
    assert run_onnx(to_proto(program), {"x": np.float32([0])})["y"] == 11


def test_a_whole_number_is_written_as_the_float_that_the_op_declares():
    program = from_proto(parse("g (float[1] x) => (float[1] y) { y = Relu(x) }"))
    program.graph.outputs = [Builder(program, "new").op("Elu", program.inputs[0], alpha=2)]
    onnx.checker.check_model(to_proto(program))


def test_clean_up_keeps_positions_of_unused_outputs_and_loop_inputs():
    model = parse("""g (float[3] x, int64 n) => (float[1] y) {
        a, b, c = Split(x)
        y = Loop(n, , b) <body = body (int64 i, bool go, float[1] v) => (bool on, float[1] w) {
            on = Identity(go)
            w = Add(v, v)
        }>
    }""")
    program = from_proto(model)
    program.tidy()
    assert run_onnx(to_proto(program), {"x": np.float32([1, 2, 3]), "n": np.array(2)})["y"] == 8


def test_loading_a_proto_leaves_it_untouched():
    model = onnx.load(CASES / "policy_with_sampling.onnx")
    before = model.SerializeToString()
    program = from_proto(model)
    program.graph.constants[0].name = "renamed"
    to_proto(program)
    assert model.SerializeToString() == before


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Neg(y) y = Neg(a)", "cycle"),
        ("y = Neg(ghost)", 'nothing produces "ghost"'),
        ("y = Neg(x) y = Abs(x)", "defined twice"),
    ],
)
def test_broken_graphs_are_refused(body, message):
    with pytest.raises(SurgeryError, match=message):
        from_proto(parse(f"g (float[1] x) => (float[1] y) {{ {body} }}"))
