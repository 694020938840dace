"""What the lowering refuses, and what the generated code reports instead of going wrong."""

import numpy as np
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.emit.lowering import lower
from surgery.emit.running.hosts import OverCapacity, TailError
from surgery.testing import parse
from tests.emit.hosts import HOSTS, as_tail, assert_same, emit, start
from tests.support import run_onnx

PICK = """g (float[1,8,4] boxes, float[1,1,8] scores) => (int64[3,?] hits, int64[?,3] kept) {
    hits = NonZero(scores)
    kept = NonMaxSuppression(boxes, scores, many, half, half)
}"""
APART = np.float32([[[0, 2 * i, 1, 2 * i + 1] for i in range(8)]])


def picker():
    return as_tail(parse(PICK, many=np.int64([99]), half=np.float32([0.5])))


def test_c_reports_a_result_that_passes_its_capacity(tmp_path):
    subject = emit(picker(), tmp_path / "pick.onnx", "c:candidates=5,detections=3")
    assert "candidates <= 5, detections <= 3" in (tmp_path / "pick.h").read_text()

    def run(*scores):
        padded = np.float32([[[*scores, *[0] * (8 - len(scores))]]])
        return host.tail(subject, {"boxes": APART, "scores": padded})

    with start("c", subject) as host:
        for too_many in ([0.1] * 6, [0.9] * 4):
            with pytest.raises(OverCapacity):
                run(*too_many)
        full = run(0.7, 0.9, 0.8, 0.1, 0.1)
    assert full["hits"].shape == (3, 5)
    assert full["kept"][:, 2].tolist() == [1, 2, 0]


def test_a_huge_true_bound_gives_way_to_a_limit(tmp_path):
    text = """g (float[1,9000,4] boxes, float[1,1,9000] scores, float[1,9000] row)
    => (float[?,?] masks) {
        kept = NonMaxSuppression(boxes, scores, many)
        images = Gather <axis=1> (kept, zero)
        masks = Gather(row, images)
    }"""
    program = as_tail(parse(text, many=np.int64([2**62]), zero=np.int64(0)))
    emit(program, tmp_path / "masks.onnx")
    assert "with --emit c:detections=100" in program.notes[-1]


@pytest.mark.parametrize("language", HOSTS)
def test_bad_values_are_reported(language, tmp_path):
    text = """g (float[3] x, int64[1] at, int64[1] k, int64[1] by)
    => (float[1] y, float[?] top, int64[1] q) {
        y = Gather(x, at)
        top, where = TopK(x, k)
        q = Div(k, by)
    }"""
    subject = emit(as_tail(parse(text)), tmp_path / "bad.onnx")
    good = {"x": np.float32([1, 3, 2]), "at": [-3], "k": [2], "by": [2]}
    with start(language, subject) as host:
        for bad in ({"at": [3]}, {"at": [-4]}, {"k": [4]}, {"k": [-1]}, {"by": [0]}):
            with pytest.raises(TailError):
                host.tail(subject, good | bad)
        assert host.tail(subject, good)["top"].tolist() == [3, 2]


@pytest.mark.parametrize("language", ["c", "csharp"])
def test_an_integer_beyond_32_bits_is_reported(language, tmp_path):
    model = parse("g (int64[1] x) => (int64[1] y) { y = Mul(x, x) }")
    subject = emit(as_tail(model), tmp_path / "square.onnx")
    with start(language, subject) as host:
        assert host.tail(subject, {"x": [46340]})["y"] == 46340**2
        with pytest.raises(TailError):
            host.tail(subject, {"x": [46341]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g (float[4] x) => (float[?] y) { y = Unique(x) }", "cannot compute Unique"),
        (
            "g (float[4] x, int64[1] a) => (float[?] y) { y = ReduceSum(x, a) }",
            '"axes" is computed',
        ),
        ("g (int64[4] x) => (int64[4] y) { y = Add(x, huge) }", "beyond 32 bits"),
        ("g (float[4] x) => (float8e4m3fn[4] y) { y = Cast <to=17> (x) }", "rounds to float8"),
        ("g (float[1,n] x) => (float[1,n] y) { y = Neg(x) }", "C needs a largest size"),
    ],
)
def test_refusals_name_the_cause(text, message, tmp_path):
    with pytest.raises(SurgeryError, match=message):
        emit(as_tail(parse(text, huge=np.int64(2**40))), tmp_path / "refused.onnx")


@pytest.mark.parametrize("language", HOSTS)
def test_integers_wrap_or_report_and_nan_ranks_last(language, tmp_path):
    texts = [
        "g (uint8[1] a) => (uint8[1] y) { y = Add(a, a) }",
        "g (int32[1] a) => (int32[1] y) { s = Add(a, a)  y = Div(s, a) }",
        "g (uint32[1] a, uint32[1] b) => (uint32[1] y) { s = Sub(a, b)  y = Div(s, b) }",
        "g (int64[2] a) => (int64[1] y) { y = ReduceMin(a) }",
        """g (float[6] a) => (int64[6] y, int64[6] z) {
            best, y = TopK(a, six)  least, z = TopK <largest=0> (a, six)
        }""",
    ]
    models = [parse(text, 17, six=np.int64([6])) for text in texts]
    small, signed, unsigned, wide, ranks = subjects = [
        emit(as_tail(model), tmp_path / f"m{index}.onnx") for index, model in enumerate(models)
    ]
    past_32_bits = {
        signed: {"a": np.int32([2**30 + 1])},
        unsigned: {"a": np.uint32([1]), "b": np.uint32([2])},
    }
    if language != "csharp":  # whose inputs are arrays of int
        past_32_bits[wide] = {"a": np.int64([2**40, 2**41])}
    with start(language, *subjects) as host:
        assert host.tail(small, {"a": np.uint8([130])})["y"] == 4
        found = host.tail(ranks, {"a": np.float32([np.nan, 1, -np.inf, np.nan, np.inf, 1])})
        assert found["y"].tolist() == [4, 1, 5, 2, 0, 3]
        assert found["z"].tolist() == [2, 1, 5, 4, 0, 3]
        for subject, feeds in past_32_bits.items():
            if language == "python":
                expected = run_onnx(models[subjects.index(subject)], feeds)
                assert_same(host.tail(subject, feeds), expected)
            else:
                with pytest.raises(TailError):
                    host.tail(subject, feeds)


def test_c_reads_a_huge_input_as_no_limit(tmp_path):
    text = "g (float[3] x, int64[1] n) => (float[?] y) { e = Max(n, one)  y = Slice(x, one, e) }"
    subject = emit(as_tail(parse(text, one=np.int64([1]))), tmp_path / "rest.onnx")
    with start("c", subject) as host:
        assert host.tail(subject, {"x": [1, 2, 3], "n": [2**62]})["y"].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("nodes", "condition"),
    [
        ("y = Min(x, huge)", None),
        ("y = Clip(x, , huge)", None),
        ("e = Where(m, huge, x)  y = Slice(x, x, e)", None),
        ("y = ReduceMax(x)", None),
        ("y = Max(x, huge)", 'holds "huge" as the nearest 32-bit integer, so "y" is wrong'),
        ("e = Where(m, huge, x)  y = Sub(e, x)", 'holds "huge"'),
        ("p = Compress(x, m)  y = ReduceMax(p)", 'wrong when "p" is empty'),
    ],
)
def test_a_number_cut_to_32_bits_is_exact_or_a_condition(nodes, condition):
    model = parse(f"g (int64[1] x, bool[1] m) => (int64[?] y) {{ {nodes} }}", huge=np.int64(2**40))
    conditions = lower(as_tail(model).tail).conditions
    assert [condition in each for each in conditions] == ([True] if condition else [])
