"""Every kernel, in every language, against onnxruntime."""

import re

import pytest

from surgery.core.base.runtime import old_release
from surgery.emit.c.bounds import KERNEL_BOUNDS
from surgery.emit.c.tail import kernel_library
from surgery.emit.lowering import lower
from surgery.emit.lowering.rules import TAIL_RULES
from surgery.testing import ops
from tests.emit.graphs import LARGEST_N, MODELS, make_feeds
from tests.emit.hosts import HOSTS, STRICT, as_tail, assert_same, build, emit, start
from tests.support import run_onnx


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conformance")
    return {
        name: emit(as_tail(model), folder / f"{name}.onnx", f"c:batch={LARGEST_N}")
        for name, model in MODELS.items()
    }


@pytest.mark.parametrize("language", HOSTS)
def test_each_language_agrees_with_onnxruntime(language, subjects, subtests):
    sizes = (3, LARGEST_N, 1) if old_release() else (3, LARGEST_N, 0, 1)  # it crashes on 0
    with start(language, *subjects.values()) as host:
        for name, model in MODELS.items():
            if name == "reductions" and old_release():
                continue  # which it refuses
            for n in sizes:
                with subtests.test(f"{name} with N={n}"):
                    feeds = make_feeds(n)
                    own = {port.name: feeds[port.name] for port in model.graph.input}
                    assert_same(host.tail(subjects[name], feeds), run_onnx(model, own))


def test_the_suite_reaches_every_op_and_kernel(subjects):
    assert {op for model in MODELS.values() for op in ops(model)} >= {*TAIL_RULES.all(), "If"}
    plans = [lower(subject.program.tail) for subject in subjects.values()]
    assert {call.kernel for plan in plans for call in plan.calls} == set(KERNEL_BOUNDS)
    emitted = "".join(subject.model.with_suffix(".c").read_text() for subject in subjects.values())
    assert kernel_library().names <= set(re.findall(r"\w+", emitted))


def test_c_sizes_are_true_bounds(subjects):
    for subject in subjects.values():
        assert "with --emit c:batch=6, and" in subject.program.notes[-1]


def test_csharp_allocates_nothing_once_warm(subjects):
    with start("csharp", *subjects.values()) as host:
        for subject in subjects.values():
            host.tail(subject, make_feeds(LARGEST_N))
            assert host.allocated > 0
            host.tail(subject, make_feeds(LARGEST_N))
            assert host.allocated == 0


def test_each_c_kernel_comes_with_all_that_it_needs_and_no_more(tmp_path):
    for kernel in KERNEL_BOUNDS:
        user = f"void (*used)(void) = (void (*)(void)){kernel};"
        opening = "#include <math.h>\n#include <stdint.h>\n#define MAX_RANK 2"
        path = tmp_path / f"{kernel}.c"
        path.write_text("\n".join([opening, kernel_library().needed_by(user), user, ""]))
        build("gcc", *STRICT, "-c", path, "-o", path.with_suffix(".o"))
