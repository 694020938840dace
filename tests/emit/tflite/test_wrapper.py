"""The wrapper's own logic, compiled against a stand-in for the library and called from C."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest

from surgery.testing import parse

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
MODEL = """g (float[4] x, float[4] state_in) => (float[4] y, float[4] state_out, int64[1,N] hits) {
    noise = RandomNormalLike(x)
    noisy = Add(x, noise)
    y = Add(noisy, state_in)
    state_out = Add(y, y)
    hits = NonZero(y)
}"""
FIRMWARE = r"""
#include <stdio.h>
#include "unit_tflm.h"

static void ones(unit_tflm_noise_kind kind, float *values, int32_t count, void *context) {
    for (int32_t i = 0; i < count; i++) values[i] = kind == UNIT_TFLM_NORMAL;
    ++*(int *)context;
}

int main(void) {
    static unit_tflm_outputs outputs;
    const float x[] = {-1, 0, -1, 2};
    unit_tflm_inputs inputs = {.x = x};
    int draws = 0;
    if (unit_tflm_step(&inputs, &outputs) != UNIT_TFLM_NOT_READY) return 1;
    if (unit_tflm_init(ones, &draws) != UNIT_TFLM_OK) return 2;
    for (int step = 0; step < 4; step++) {
        if (step == 2) unit_tflm_reset();
        if (step == 3) unit_tflm_state()->state_in[0] = 5;
        if (unit_tflm_step(&inputs, &outputs) != UNIT_TFLM_OK) return 3;
        printf("%g %d %d\n", outputs.y[3], (int)outputs.tail.hits_shape[1], draws);
    }
    return 0;
}
"""


def test_it_carries_the_state_draws_the_noise_and_runs_the_tail(surgery, real_tools):
    if not shutil.which("g++") and not os.environ.get("CI"):
        pytest.skip("there is no g++")
    onnx.save(parse(MODEL), "unit.onnx")
    emit = ["--emit", "tflite", "--emit", "c"]
    run = surgery("fix", "unit.onnx", "--target", "tflite-micro", *emit, "-o", "out")
    assert run.status == 0, run.out
    array = re.search(r"_model\[\d+\] = \{(.*),\s*\};", Path("out/unit_tflm.cc").read_text(), re.S)
    assert bytes(map(int, array[1].split(","))) == Path("out/unit.tflite").read_bytes()

    Path("out/main.c").write_text(FIRMWARE)
    library = ["-I", Path(__file__).with_name("stand_in")]
    for command in (
        ["gcc", "-std=c99", *STRICT, "-c", "main.c", "unit.c"],
        ["g++", "-std=c++17", *STRICT, *library, "unit_tflm.cc", "main.o", "unit.o", "-o", "main"],
    ):
        subprocess.run(command, cwd="out", check=True)
    printed = subprocess.run(["out/main"], check=True, capture_output=True, text=True).stdout
    assert printed.splitlines() == ["3 2 1", "9 2 2", "3 2 3", "9 3 4"]
