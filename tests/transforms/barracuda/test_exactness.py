"""Each layout rule and node rewrite is exact, but where it declares a condition.

onnxruntime alone is the judge of that, and `check` of whether Barracuda reads the result.
"""

import numpy as np
import onnx
import pytest

from surgery.checker import check, load_target
from surgery.core.contract.steps import TRANSFORMS, Step
from surgery.core.files.load import from_proto
from surgery.core.files.save import to_proto
from surgery.rewrite import NodeRewrite
from surgery.transforms.barracuda.lay_out import LayOutForBarracuda, _ops_for
from tests.support import open_onnx
from tests.transforms.barracuda.graphs import LAYOUT, NODE_REWRITES

REWRITES = {
    name: step
    for name, step in TRANSFORMS.all().items()
    if issubclass(step, NodeRewrite) and step.__module__.startswith("surgery.transforms.barracuda")
}
SIZES = [{"n": 1, "m": 1}, {"n": 4, "m": 1}, {"n": 37, "m": 37}, {"n": 3, "m": 3}]
TARGETS = {version: load_target(f"barracuda-{version}") for version in ("1.0", "1.3", "2.0", "3.0")}
RULES = [(op, version) for version in TARGETS for op in sorted(_ops_for(version))]


def floats(rng, shape):
    yield rng.normal(0, 1, shape)
    yield np.zeros(shape)
    yield rng.integers(-2, 3, shape)
    yield rng.integers(-8, 9, shape) / 2
    yield rng.normal(0, 1e-12, shape)
    yield rng.integers(-4000, 4000, shape) / 2


def integers(rng, shape, low, high):
    for peak in (3, 0, 200, 5000, 2**24 + 9, high):
        ends = max(low, -peak), min(high, peak)
        values = rng.integers(*ends, shape, endpoint=True)
        yield np.where(rng.random(shape) < 0.2, rng.choice(ends, shape), values)


def values_for(info, sizes, rng):
    tensor = info.type.tensor_type
    shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    if dtype.kind == "f":
        kinds = floats(rng, shape)
    elif info.name == "i":  # an index into 5 rows
        kinds = integers(rng, shape, -5, 4)
    elif dtype.kind == "b":
        kinds = integers(rng, shape, 0, 1)
    else:
        kinds = integers(rng, shape, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return [values.astype(dtype) for values in kinds]


def cases(model):
    rng, inputs = np.random.default_rng(0), model.graph.input
    for sizes in SIZES:
        for values in zip(*(values_for(info, sizes, rng) for info in inputs), strict=True):
            yield {info.name: value for info, value in zip(inputs, values, strict=True)}


def session(model, tensors=()):
    """Gives `y`, and those of the tensors that the model has."""
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    made = {name for node in model.graph.node for name in node.output}
    for name in made.intersection(tensors) - {"y"}:
        exposed.graph.output.add(name=name)
    runner = open_onnx(exposed)
    names = [output.name for output in runner.get_outputs()]
    return lambda feeds: feeds | dict(zip(names, runner.run(names, feeds), strict=True))


def assert_exact(model, transform):
    program = from_proto(model)
    Step(transform).run(program)
    tensors = [condition.tensor for condition in program.conditions]
    original, rewritten = session(model, tensors), session(to_proto(program), tensors)
    compared = 0
    for feeds in cases(model):
        before, after = original(feeds), rewritten(feeds)
        seen = before | after
        if all(each.assumption.holds(seen[each.tensor]) for each in program.conditions):
            assert_agree(before["y"], after["y"])
            compared += 1
    assert compared, "the conditions never hold"
    return program


def assert_agree(expected, actual):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
        return
    asked = np.isfinite(expected)
    rounding = 1e-6 * np.abs(expected[asked]).max(initial=0)  # of sums made in another order
    np.testing.assert_allclose(actual[asked], expected[asked], rtol=1e-4, atol=rounding)


def left_to_other_steps(program, op, version):
    if (op, version) == ("Multinomial", "1.0"):
        return ["barracuda-broken-op"]
    unread = [tensor for tensor in program.graph.inputs if not tensor.consumers]
    return ["barracuda-empty-tensor" for tensor in unread if 0 in tensor.shape]


@pytest.mark.parametrize(("op", "version"), RULES)
def test_a_layout_rule_is_exact_and_leaves_nothing_to_misread(op, version):
    for model in LAYOUT[op]:
        assert op in [node.op_type for node in model.graph.node]
        program = assert_exact(model, LayOutForBarracuda(version))
        found = [f.rule for f in check(program, TARGETS[version]) if f.severity == "error"]
        assert found == left_to_other_steps(program, op, version)


@pytest.mark.parametrize("name", REWRITES)
def test_a_node_rewrite_is_exact(name):
    for model in NODE_REWRITES[name]:
        program = from_proto(model)
        assert any(REWRITES[name]().can_rewrite(program, node) for node in program.graph.nodes)
        assert_exact(model, REWRITES[name]())
