"""ONNX's own node tests judge the rewrites: a result either matches them or is refused."""

import copy
import re
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnxruntime.capi import onnxruntime_pybind11_state as ort

from surgery.core.base.errors import SurgeryError
from surgery.core.base.runtime import old_release
from surgery.transforms.lower.decompose import Decompose
from surgery.transforms.lower.fixed_indices import ResizeToGathers, SliceToGather
from surgery.transforms.lower.flatten_softmax import FlattenSoftmax
from surgery.transforms.lower.set_opset import NEWEST, SetOpset
from surgery.transforms.lower.windows import (
    DilateKernels,
    ExplicitPads,
    LiftTo2d,
    PlainPooling,
    SplitGroups,
)
from tests.support import (
    NEWEST_RUNNABLE,
    is_beyond_the_runtime,
    run_onnx,
    run_unverified,
    runtime_fault,
)

RESPELLINGS = [
    DilateKernels(),
    ExplicitPads(),
    FlattenSoftmax(),
    LiftTo2d(),
    PlainPooling(),
    ResizeToGathers(),
    SliceToGather(),
    SplitGroups(),
]
MOST_ATTENTION_CASES = 40  # they are many, and slow
NARROW_TYPES = re.compile("BFLOAT16|FLOAT[468].*|U?INT[24]")
# Cases that can judge nothing, by the reason and the start of their names. Any other must run.
UNFIT = {
    "its result is random": ("bernoulli", "training_dropout"),
    "it needs a setting or a shape from after opset 28": (
        "gathernd_selected_kv_int32",
        "gemm_high_rank",
        "gemm_linear",
        "hammingwindow",
        "mvn_zero_variance",
        "scatter_elements_mean",
        "scatternd_batched_token_add_int32",
        "scatternd_mean",
    ),
    "ONNX rounds its values to four places": (
        "averagepool_2d_ceil_last_window_starts_on_pad",
        "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
        "roialign",
    ),
    "onnxruntime computes other values than ONNX": (
        "attention_4d_with_past_and_present_qk_matmul_bias_3d_mask_causal",
        "attention_4d_with_past_and_present_qk_matmul_bias_4d_mask_causal",
        "averagepool_1d_dilations_same",
        "sce_small_loss",
    ),
    "onnxruntime has its kernel in some opsets only": ("if_opt", "swish"),
}
REFUSALS = (ort.Fail, ort.InvalidArgument, ort.NotImplemented, ort.RuntimeException, RuntimeError)


class Case:
    """One node. Its first input is fed, and the others are fixed, as exporters leave them."""

    def __init__(self, case):
        inputs, outputs = case.data_sets[0]
        inputs = [as_array(value) for value in inputs]
        # ONNX hands the same models to every test that asks.
        self.name, self.model, self.expected = case.name, copy.deepcopy(case.model), outputs
        graph = self.model.graph
        graph.node[0].name, self.op = "node", graph.node[0].op_type
        for info, value in zip(graph.input[1:], inputs[1:], strict=True):
            graph.initializer.append(numpy_helper.from_array(value, info.name))
        del graph.input[1:]
        self.feeds = {info.name: inputs[0] for info in graph.input}
        self.model.opset_import[0].version = min(self.model.opset_import[0].version, NEWEST)
        self.model.ir_version = max(min(self.model.ir_version, 11), 4)

        self.refusal = None  # the type of error, where onnxruntime cannot run the original

    def check(self, model):
        onnx.checker.check_model(model)
        for got, expected in zip(run_onnx(model, self.feeds).values(), self.expected, strict=True):
            pairs = zip(got, expected, strict=True) if isinstance(got, list) else [(got, expected)]
            for have, want in pairs:
                assert_close(have, as_array(want))


def assert_close(got, expected):
    if expected.dtype.kind in "OU":
        assert got.tolist() == expected.tolist()
        return
    tolerance = 1e-2 if expected.dtype == np.float16 else 2e-5
    largest = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
    np.testing.assert_allclose(got, expected, 0, tolerance * largest, strict=True)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def reason_to_leave_out(source):
    graph = source.model.graph
    if len(graph.node) != 1 or graph.node[0].domain:
        return "it is not one standard node"
    if not all(info.type.HasField("tensor_type") for info in graph.input):
        return "it is fed a sequence or an optional"
    types = (info.type.tensor_type.elem_type for info in (*graph.input, *graph.output))
    if any(NARROW_TYPES.fullmatch(TensorProto.DataType.Name(number)) for number in types):
        return "onnxruntime cannot exchange its types with NumPy"
    if old_release() and (
        source.model.opset_import[0].version > NEWEST_RUNNABLE or runtime_fault(source.model)
    ):
        return "an old onnxruntime lacks its opset, or may get it wrong"
    name = source.name.removeprefix("test_")
    return next((reason for reason, starts in UNFIT.items() if name.startswith(starts)), None)


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        generated = collect_testcases()
    found = []
    for source in generated:
        if reason_to_leave_out(source):
            continue
        case = Case(source)
        try:
            case.check(case.model)
        except REFUSALS as error:  # a rewrite may still run, and then ONNX's values judge it
            case.refusal = type(error)
        except onnx.checker.ValidationError:
            assert source.model.opset_import[0].version > NEWEST, source.name
            continue
        found.append(case)
    surplus = [case for case in found if case.op == "Attention"][MOST_ATTENTION_CASES:]
    return [case for case in found if case not in surplus]


def outcomes(cases, step_for):
    """The ops that were rewritten correctly, and what went wrong by case."""
    passed, failures = Counter(), {}
    for case in cases:
        try:
            case.check(run_unverified(case.model, step_for(case)))
            passed[case.op] += 1
        except SurgeryError as error:
            assert '"node"' in str(error) or case.op in ("If", "Loop", "Scan")
        except (AssertionError, onnx.checker.ValidationError, *REFUSALS) as error:
            if type(error) is not case.refusal and not is_beyond_the_runtime(error):
                failures[case.name] = repr(error)[:300]
    return passed, failures


def test_few_cases_are_left_out(cases):
    assert sum(case.refusal is None for case in cases) >= (750 if old_release() else 1150)
    assert sum(case.refusal is not None for case in cases) <= 60


def test_decompositions(cases):
    passed, failures = outcomes(cases, lambda case: Decompose((case.op,)))
    assert failures == {}
    assert len(passed) >= (75 if old_release() else 100)


@pytest.mark.parametrize("version", [9, 11, 17, NEWEST_RUNNABLE])
def test_opsets(cases, version):
    passed, failures = outcomes(cases, lambda _: SetOpset(version))
    assert failures == {}
    assert passed.total() >= 0.8 * len(cases)


@pytest.mark.parametrize("step", RESPELLINGS, ids=lambda step: step.step_name)
def test_respellings(cases, step):
    passed, failures = outcomes([case for case in cases if case.op in step.ops], lambda _: step)
    assert failures == {}
    assert passed
