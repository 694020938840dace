"""What the lowering refuses, and what the generated code reports instead of going wrong."""

import numpy as np
import pytest

from surgery.core.base.errors import SurgeryError
from surgery.testing import parse
from tests.emit.hosts import HOSTS, TailError, as_tail, emit, start

OVER_CAPACITY = 1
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
            with pytest.raises(TailError) as error:
                run(*too_many)
            assert error.value.args == (OVER_CAPACITY,)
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
        ("g (float[1,n] x) => (float[1,n] y) { y = Neg(x) }", "C needs a largest size"),
    ],
)
def test_refusals_name_the_cause(text, message, tmp_path):
    with pytest.raises(SurgeryError, match=message):
        emit(as_tail(parse(text, huge=np.int64(2**40))), tmp_path / "refused.onnx")
