"""`--emit cmake`, built by CMake."""

import pytest

import surgery
from benchmarks.cortex_m.board import COMPILE
from surgery.testing import parse
from tests.emit.hosts import build

MODEL = parse("g (float[1,4] x) => (float[1,4] y) { y = Exp(x) }")
PROJECT = """
cmake_minimum_required(VERSION 3.13)
project(firmware C)
include("out/my model.cmake")
add_executable(firmware main.c)
target_link_libraries(firmware PRIVATE my_model_model)
"""
MAIN = """
#include "my model.h"
int main(void) {
    static my_model_model model;
    static my_model_model_outputs outputs;
    static const float x[4] = {0};
    my_model_model_inputs inputs = {x};
    return my_model_model_step(&model, &inputs, &outputs) || outputs.y[3] != 1;
}
"""
COMPILER, *FLAGS = COMPILE.split()[:5]
FOR_ARM = [
    "-DCMAKE_SYSTEM_NAME=Generic",
    f"-DCMAKE_C_COMPILER={COMPILER}",
    f"-DCMAKE_C_FLAGS={' '.join(FLAGS)} --specs=nosys.specs",
]


def written(folder, *emit):
    (folder / "my model.onnx").write_bytes(MODEL.SerializeToString())
    return surgery.fix(folder / "my model.onnx", "no-runtime", folder / "out", emit=emit)


@pytest.mark.parametrize("options", [[], FOR_ARM], ids=["here", "cortex-m4"])
def test_a_project_links_the_model(options, tmp_path):
    written(tmp_path, "cmake", "c")
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "main.c").write_text(MAIN)
    build(COMPILER if options else "cc", "--version")
    build("cmake", "-S", tmp_path, "-B", tmp_path / "build", *options)
    build("cmake", "--build", tmp_path / "build")
    if not options:
        build(tmp_path / "build" / "firmware")


def test_it_needs_c(tmp_path):
    with pytest.raises(surgery.SurgeryError, match="lists the files of --emit c"):
        written(tmp_path, "cmake")
