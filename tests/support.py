"""Paths, and ways to run a model that do not go through our verifier."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from surgery.core.base.runtime import TOO_OLD, old_release, open_session
from surgery.core.contract.steps import Step
from surgery.core.files.load import from_proto
from surgery.core.files.save import to_proto
from surgery.core.graph.old_faults import old_fault
from surgery.transforms.lower.set_opset import NEWEST

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "sample_models"
CASES = ROOT / "tests" / "cases"
FAULTS = ROOT / "tests" / "faults"
NEWEST_RUNNABLE = 23 if old_release() else NEWEST  # of opsets


def open_onnx(model):
    """A session of onnxruntime with its optimisations off."""
    return open_session(str(model) if isinstance(model, Path) else model.SerializeToString())


def run_onnx(model, feeds):
    """Every output by name."""
    session = open_onnx(model)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, dict(feeds)), strict=True))


def skip_if_the_runtime_is_too_old(verdict):
    """An old onnxruntime lacks some forms of ops. The verdict has to say so."""
    account = "; ".join([verdict.reason, *verdict.notes])
    if verdict.status == "not verified" and "onnxruntime" in account and old_release():
        pytest.skip(account)


def is_beyond_the_runtime(error):
    """Whether onnxruntime refused a model for being an old release."""
    return TOO_OLD in str(error) and bool(old_release())


def runtime_fault(model):
    """What the installed onnxruntime is known to get wrong in this model, if it is an old one."""
    nodes = from_proto(model).nodes() if old_release() else []
    return next(filter(None, map(old_fault, nodes)), None)


def skip_if_the_runtime_gets_it_wrong(model):
    if fault := runtime_fault(model):
        pytest.skip(f"this onnxruntime gets {fault} wrong")


@contextmanager
def skipping_what_the_runtime_lacks():
    try:
        yield
    except RuntimeError as error:
        if is_beyond_the_runtime(error):
            pytest.skip(f"onnxruntime {error}")
        raise


def run_unverified(model, *transforms):
    program = from_proto(model)
    for transform in transforms:
        Step(transform).run(program)
    return to_proto(program)


def names(infos):
    return [info.name for info in infos]


def dims(info):
    return [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim]


def with_domains(model):
    """Import each domain that the model's nodes use."""
    for domain in {node.domain for node in model.graph.node} - {""}:
        model.opset_import.add(domain=domain, version=3 if domain == "ai.onnx.ml" else 1)
    return model
