"""The wrapper's own logic, compiled against a stand-in for the library and called from C."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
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
FLOAT_FIRMWARE = r"""
#include <stdio.h>
#include "unit_tflm.h"

int main(void) {
    unit_tflm_outputs outputs;
    const float x[UNIT_TFLM_X_COUNT] = {-0.7f, 0, 2.345f, 1e30f};
    unit_tflm_inputs inputs = {.x = x};
    if (unit_tflm_init() || unit_tflm_step(&inputs, &outputs)) return 1;
    for (int i = 0; i < UNIT_TFLM_Y_COUNT; i++) printf("%.9g\n", outputs.y[i]);
    return unit_tflm_arena_used() == 0;
}
"""


@pytest.fixture(autouse=True)
def compiler(real_tools):
    if not shutil.which("g++") and not os.environ.get("CI"):
        pytest.skip("there is no g++")


def test_it_carries_the_state_draws_the_noise_and_runs_the_tail(surgery):
    onnx.save(parse(MODEL), "unit.onnx")
    emit = ["--emit", "tflite", "--emit", "c"]
    run = surgery("fix", "unit.onnx", "--target", "tflite-micro", *emit, "-o", "out")
    assert run.status == 0, run.out
    array = re.search(r"_model\[\d+\] = \{(.*),\s*\};", Path("out/unit_tflm.cc").read_text(), re.S)
    assert bytes(map(int, array[1].split(","))) == Path("out/unit.tflite").read_bytes()

    assert printed_by(FIRMWARE) == ["3 2 1", "9 2 2", "3 2 3", "9 3 4"]


@pytest.mark.parametrize(("integers", "step"), [("int8", 4 / 255), ("int16", 3 / 32767)])
def test_floats_go_in_and_come_out_of_a_quantised_model(surgery, real_quantiser, integers, step):
    onnx.save(parse("g (float[1,2,2] x) => (float[1,4] y) { y = Flatten(x) }"), "unit.onnx")
    np.savez("x.npz", x=np.tile(np.float32([[[-1, 0], [1, 3]]]), (4, 1, 1)))
    options = ["--quantise", integers, "--inputs", "x.npz", "--emit", "c", "-o", "out"]
    assert surgery("fix", "unit.onnx", "--target", "tflite-micro", *options).status == 0
    values = list(map(float, printed_by(FLOAT_FIRMWARE, "-DRESHAPE")))
    np.testing.assert_allclose(values, [-0.7, 0, 2.345, 3], atol=step * 0.51)


def printed_by(firmware, *flags):
    Path("out/main.c").write_text(firmware)
    library = ["-I", Path(__file__).with_name("stand_in"), *flags]
    for command in (
        ["gcc", "-std=c99", *STRICT, "-c", "main.c", "unit.c"],
        ["g++", "-std=c++17", *STRICT, *library, "unit_tflm.cc", "main.o", "unit.o", "-o", "main"],
    ):
        subprocess.run(command, cwd="out", check=True)
    done = subprocess.run(["out/main"], check=True, capture_output=True, text=True)
    return done.stdout.splitlines()
