"""A rewrite matches onnxruntime's run of the original, unless a condition of its own is broken.

An `Example` is tried in several forms: with its sizes N, M and K free or fixed, with NaN and
infinities made in front of it, and behind a filter that may leave nothing. None of this goes
through our verifier.
"""

import re
from dataclasses import dataclass, field

import numpy as np
import pytest
from onnx import ValueInfoProto, helper

from surgery.core.base.errors import SurgeryError
from surgery.core.base.runtime import old_release
from surgery.core.contract.steps import Step
from surgery.core.files.load import from_proto
from surgery.core.files.save import to_proto
from surgery.testing import ops, parse
from tests.support import (
    is_beyond_the_runtime,
    open_onnx,
    skip_if_the_runtime_gets_it_wrong,
    with_domains,
)

ONES, UNEQUAL, EMPTY = ({"N": n, "M": m, "K": k} for n, m, k in [(1, 1, 1), (2, 5, 3), (0, 5, 3)])
PORT = re.compile(r"(\w+)\[([\w,]*)\] (\w+)")
FLOATS = {
    "ordinary": lambda rng, shape: rng.normal(0, 1, shape),
    "zeros": lambda rng, shape: np.zeros(shape),
    "ties": lambda rng, shape: rng.integers(-5, 6, shape) / 2,
    "tiny": lambda rng, shape: rng.normal(0, 1e-30, shape),
    "tens": lambda rng, shape: rng.normal(0, 30, shape),
    "thousands": lambda rng, shape: rng.normal(0, 3000, shape),
}
LARGEST_INTEGERS = dict(zip(FLOATS, [5, 0, 1, 2**25, 2**63, 3000], strict=True))
ONCE_WRONG_UNLESS_FINITE = ("Erf", "MaxPool", "PRelu", "TopK")  # in onnxruntime 1.23


@dataclass(frozen=True)
class Example:
    """Nodes in ONNX's text format. Every tensor named y, y2, y3... is an output."""

    body: str
    inputs: str = "float[N,M] x"
    opset: int = 20
    constants: dict = field(default_factory=dict)  # as `parse` takes them
    limits: dict = field(default_factory=dict)  # the lowest and highest value to feed, by input
    conditional: bool = False  # it may declare a condition even where all inputs are finite


@dataclass(frozen=True)
class Form:
    fixed: dict | None = None
    wild: bool = False  # each float input is divided by another, which may hold zeros
    filtered: bool = False  # the axis N goes through a Compress

    @property
    def may_be_empty(self):
        return self.filtered or self.fixed == EMPTY


FORMS = [
    Form(),
    Form(wild=True),
    Form(filtered=True),
    Form(ONES),
    Form(UNEQUAL),
    Form(UNEQUAL, wild=True),
    Form(EMPTY),
]


def node(call, inputs="float[N,M] x", opset=20, *, before="", outputs="y", **rest):
    """An example around one node, named "node". Keywords that `Example` lacks are constants."""
    options = {key: rest.pop(key) for key in ("limits", "conditional") if key in rest}
    return Example(f"{before} [node] {outputs} = {call}", inputs, opset, rest, **options)


def op_under_test(example):
    return re.search(r"\[node\][^=]*= ([\w.]+)", example.body)[1]


def assert_exact(example, *steps):
    """Give the results for the forms that the steps changed. They may refuse some, but not all."""
    results, seen = [], set()
    for form in _forms_for_an_old_release(example) if old_release() else FORMS:
        original = _model(example, form)
        if (key := original.SerializeToString()) in seen:
            continue
        seen.add(key)
        program = from_proto(original)
        program.tidy()
        untouched = to_proto(program)
        try:
            for step in steps:
                Step(step).run(program)
        except SurgeryError:
            continue
        result = to_proto(program)
        if result == untouched:
            continue
        if not (example.conditional or form.wild or form.may_be_empty):
            assert not program.conditions, [each.sentence() for each in program.conditions]
        if _compare(example, form, original, result, program.conditions):
            results.append(result)
    assert results, "no form of the example was rewritten and run"
    return results


def _forms_for_an_old_release(example):
    """Those on which onnxruntime 1.23 can judge. On empty tensors it is wrong, or crashes."""
    model = _model(example, Form())
    skip_if_the_runtime_gets_it_wrong(model)
    finite_only = any(op in ONCE_WRONG_UNLESS_FINITE for op in ops(model))
    return [form for form in FORMS if not (form.may_be_empty or (form.wild and finite_only))]


def _model(example, form):
    ports, lines = [], []
    for kind, dims, name in PORT.findall(example.inputs):
        axes = dims.split(",")
        sizes = ",".join(str((form.fixed or {}).get(dim, dim)) for dim in axes)
        if form.wild and kind in ("float", "double", "float16") and name not in example.limits:
            ports += [f"{kind}[{sizes}] {name}_fed", f"{kind}[{sizes}] {name}_divisor"]
            lines.append(f"{name} = Div({name}_fed, {name}_divisor)")
        elif form.filtered and "N" in axes and example.opset >= 9:
            ports.append(f"{kind}[{sizes}] {name}_fed")
            lines.append(f"{name} = Compress<axis={axes.index('N')}>({name}_fed, keep)")
        else:
            ports.append(f"{kind}[{sizes}] {name}")
    if form.filtered and lines:
        ports.append("bool[N] keep")
    outputs = ", ".join(dict.fromkeys(re.findall(r"\by\d?\b", example.body)))
    text = f"g ({', '.join(ports)}) => ({outputs}) {{ {' '.join(lines)} {example.body} }}"
    return with_domains(parse(text, example.opset, **example.constants))


def _compare(example, form, original, result, conditions):
    """Whether any run was compared."""
    rng, compared = np.random.default_rng(0), False
    run_original, run_result = _runner(original), _runner(result)
    for sizes in [form.fixed] if form.fixed else [ONES, UNEQUAL]:
        for kind in FLOATS:
            feeds = {i.name: _values(i, sizes, kind, example, rng) for i in original.graph.input}
            expected = run_original(feeds)
            if isinstance(expected, Exception):
                if is_beyond_the_runtime(expected):
                    pytest.skip(f"onnxruntime {expected}")
                continue
            if fault := _difference(expected, run_result(feeds)):
                excused = any(_is_broken(each, feeds, result, original) for each in conditions)
                assert excused, f"{example.body}, {form}, {kind}: {fault}\nfor {feeds}"
            else:
                compared = True
    return compared


def _runner(model):
    """Gives the outputs, or else onnxruntime's error."""
    sessions = []

    def run(feeds):
        try:
            if not sessions:
                sessions.append(open_onnx(model))
            return sessions[0].run(None, feeds)
        except Exception as error:
            return error

    return run


def _values(info, sizes, kind, example, rng):
    tensor = info.type.tensor_type
    shape = [sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in tensor.shape.dim]
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    limits = example.limits.get(info.name.removesuffix("_fed"))
    if info.name.endswith("_divisor"):
        values = rng.random(shape) > 0.3
    elif dtype.kind == "b":
        values = rng.random(shape) > (1 if kind == "zeros" else 0.4)
    elif dtype.kind == "f":
        values = np.clip(FLOATS[kind](rng, shape), *limits or (None, None))
    else:
        least, most = limits or (np.iinfo(dtype).min, np.iinfo(dtype).max)
        low, high = np.clip([-(size := min(LARGEST_INTEGERS[kind], most)), size], least, most)
        low = least if kind == "tens" else low
        values = np.array(rng.integers(low, high, shape, endpoint=True))
        values.flat[:1] = low
    return np.asarray(values, dtype)


def _difference(expected, found):
    if isinstance(found, Exception):
        return str(found)
    for old, new in zip(expected, found, strict=True):
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            return f"{new.dtype}{new.shape} for {old.dtype}{old.shape}"
        if old.dtype.kind == "f":
            share = 1e-2 if old.dtype.itemsize < 4 else 1e-4
            largest = np.abs(old[np.isfinite(old)]).max(initial=0.1)
            agree = np.isclose(new, old, share, share / 10 * largest, equal_nan=True)
        else:
            agree = old == new
        if not np.all(agree):
            return f"{new[~agree][:4]} for {old[~agree][:4]}"
    return None


def _is_broken(condition, feeds, *models):
    for model in models:
        exposed = type(model)()
        exposed.CopyFrom(model)
        del exposed.graph.output[:]
        exposed.graph.output.append(ValueInfoProto(name=condition.tensor))
        values = [feeds[condition.tensor]] if condition.tensor in feeds else _runner(exposed)(feeds)
        if not isinstance(values, Exception):
            return not condition.assumption.holds(values[0])
    return False
