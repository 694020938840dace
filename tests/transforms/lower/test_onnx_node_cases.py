"""ONNX's own node tests judge the rewrites: a result either matches them or is refused."""

import copy
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from surgery.core.base.errors import SurgeryError
from surgery.transforms.lower.decompose import Decompose
from surgery.transforms.lower.dilate_kernels import DilateKernels
from surgery.transforms.lower.explicit_pads import ExplicitPads
from surgery.transforms.lower.flatten_softmax import FlattenSoftmax
from surgery.transforms.lower.lift_to_2d import LiftTo2d
from surgery.transforms.lower.plain_pooling import PlainPooling
from surgery.transforms.lower.resize_to_gathers import ResizeToGathers
from surgery.transforms.lower.set_opset import NEWEST, SetOpset
from surgery.transforms.lower.slice_to_gather import SliceToGather
from surgery.transforms.lower.split_groups import SplitGroups
from tests.support import run_onnx, run_unverified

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
MOST_CASES_PER_OP = 40
# Valid results, for which onnxruntime has no kernel in every opset.
WITHOUT_KERNELS = ("test_if_opt", "test_swish")


class Case:
    """One node. Its first input is fed, and the others are fixed, as exporters leave them."""

    def __init__(self, case):
        inputs, outputs = ([as_array(value) for value in side] for side in case.data_sets[0])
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

    def check(self, model):
        onnx.checker.check_model(model)
        for got, expected in zip(run_onnx(model, self.feeds).values(), self.expected, strict=True):
            tolerance = 1e-2 if expected.dtype == np.float16 else 2e-5
            largest = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
            np.testing.assert_allclose(got, expected, 0, tolerance * largest, strict=True)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


@pytest.fixture(scope="module")
def cases():
    """The one-node cases of ordinary types that onnxruntime passes."""
    with warnings.catch_warnings(action="ignore"):
        generated = collect_testcases()
    found, counts = [], Counter()
    for source in generated:
        if len(source.model.graph.node) != 1 or source.model.graph.node[0].domain:
            continue
        if source.name in WITHOUT_KERNELS:
            continue
        try:
            case = Case(source)
            if counts[case.op] < MOST_CASES_PER_OP:
                case.check(case.model)
                found.append(case)
                counts[case.op] += 1
        except Exception:
            continue
    return found


def outcomes(cases, step_for):
    """The ops that were rewritten correctly, and what went wrong by case."""
    passed, failures = Counter(), {}
    for case in cases:
        try:
            case.check(run_unverified(case.model, step_for(case)))
            passed[case.op] += 1
        except SurgeryError as error:
            assert '"node"' in str(error) or case.op in ("If", "Loop", "Scan")
        except Exception as error:
            failures[case.name] = repr(error)[:300]
    return passed, failures


def test_decompositions(cases):
    passed, failures = outcomes(cases, lambda case: Decompose((case.op,)))
    assert failures == {}
    assert len(passed) >= 90


@pytest.mark.parametrize("version", [9, 11, 17, NEWEST])
def test_opsets(cases, version):
    passed, failures = outcomes(cases, lambda _: SetOpset(version))
    assert failures == {}
    assert passed.total() >= 0.8 * len(cases)


@pytest.mark.parametrize("step", RESPELLINGS, ids=lambda step: step.step_name)
def test_respellings(cases, step):
    passed, failures = outcomes([case for case in cases if case.op in step.ops], lambda _: step)
    assert failures == {}
    assert passed
