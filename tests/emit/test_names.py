"""No text of a model can break the generated code, or get into it as code."""

import os
import runpy
import subprocess
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper

from surgery.core.files.load import from_proto
from surgery.testing import parse
from tests.emit.hosts import HOSTS, as_tail, assert_same, build, emit, start
from tests.support import CASES, ROOT, run_onnx

NAMES = [
    *("int", "class", "lambda", "None", "NULL", "errno", "new", "string", "np", "math", "print"),
    *("gather", "Values", "tensor", "work", "inputs", "Reset", "RunTail", "Math", "Data", "model"),
    *("a.b", "a/b", "a_b", "A_B", "aB", "a_b_2", "a_b_shape", "a:0", "a", "1", "_"),
    *("???", "$x", "{}", "größe", "速度", "温度", "🙂", "x" * 300, "x" * 301),
    '"; abort(); "', "*/ #error /*", "line\n#error\n", "ends\\", "??/",
    "'''\"\"\"", "\r\x00\u2028}\x85",
]  # fmt: skip
# Windows allows no double quote, question mark or backslash in a file's name.
QUOTED, ESCAPING = ("quo'te", "q'") if os.name == "nt" else ("q\"uo'te??", "q'\"\\")
STEMS = ["2 cats", "math", "模型", QUOTED, "class"]


def hostile_model():
    """Every name is an input, or else an output, an inner tensor and a node."""
    nodes, inputs, outputs = [], [], []
    for index, (source, result) in enumerate(zip(NAMES[::2], NAMES[1::2], strict=False)):
        inner = f"{index}/{source}"
        nodes.append(helper.make_node("Neg", [source], [inner], source, doc_string=result))
        nodes.append(helper.make_node("Concat", [inner, source], [result], result, axis=0))
        inputs.append(helper.make_tensor_value_info(source, TensorProto.FLOAT, [source]))
        outputs.append(helper.make_tensor_value_info(result, TensorProto.FLOAT, [result]))
    graph = helper.make_graph(nodes, "*/", inputs, outputs, doc_string="\n#error")
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


@pytest.mark.parametrize("language", HOSTS)
def test_any_tensor_name_and_file_name_works(language, tmp_path):
    model, small = hostile_model(), parse("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    subjects = [emit(as_tail(model), tmp_path / "names.onnx")]
    subjects += [emit(as_tail(small), tmp_path / f"{stem}.onnx") for stem in STEMS]
    feeds = {port.name: np.float32([index]) for index, port in enumerate(model.graph.input)}
    with start(language, *subjects) as host:
        assert_same(host.tail(subjects[0], feeds), run_onnx(model, feeds))
        for subject in subjects[1:]:
            assert host.tail(subject, {"x": np.float32([2])})["y"] == -2


def test_the_python_class_keeps_the_names_as_they_are(tmp_path):
    model = hostile_model()
    emit(from_proto(model), tmp_path / f"{ESCAPING}.onnx")
    feeds = {port.name: np.float32([1]) for port in model.graph.input}
    actual = runpy.run_path(str(tmp_path / f"{ESCAPING}.py"))["Model"]().run(feeds)
    assert_same(actual, run_onnx(model, feeds))


def test_parts_whose_names_collide_get_classes_of_their_own(tmp_path):
    for stem in ("net.a-b", "net.a_b"):
        emit(
            from_proto(parse("g (float[1] x) => (float[1] y) { y = Neg(x) }")),
            tmp_path / f"{stem}.onnx",
        )
    build("mcs", "-target:library", tmp_path / "NetAB.cs", tmp_path / "NetAB2.cs")
    guards = {path.read_text().split("#ifndef")[1].split()[0] for path in tmp_path.glob("*.h")}
    assert len(guards) == 2


def test_the_output_is_the_same_at_every_run(tmp_path):
    for seed in "12":
        command = [
            sys.executable,
            "-m",
            "surgery",
            "apply",
            "detector",
            CASES / "nms_tail_batched.onnx",
        ]
        command += [
            "--no-verify",
            "--emit=python",
            "--emit=c",
            "--emit=csharp",
            "-o",
            tmp_path / seed,
        ]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed}, cwd=ROOT, check=True)
    first, second = ({p.name: p.read_bytes() for p in (tmp_path / seed).iterdir()} for seed in "12")
    assert first == second
