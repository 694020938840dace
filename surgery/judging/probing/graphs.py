"""The probes: a node in some form, or one feature of a file."""

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import yaml
from onnx import ModelProto, numpy_helper

from surgery.checker.forms import spelling_of, traits_of
from surgery.core.base.errors import SurgeryError
from surgery.core.contract.steps import Step
from surgery.core.files.load import from_proto
from surgery.core.files.save import to_proto
from surgery.core.graph import Array, Variable, is_float
from surgery.core.graph.protos import find_schema
from surgery.core.graph.weights import onnx_dtype
from surgery.core.program import Program
from surgery.judging.hearing import model_of
from surgery.judging.pieces import live_nodes
from surgery.rewrite import adapt_output
from surgery.transforms.lower.set_opset import SetOpset

NODE = "node"
CALL = re.compile(r"(?:opset (\d+): )?(?:(\d) = )?(.*)\((.*)\)")
# A list, perhaps with its type in front, or a number.
LITERAL = re.compile(r"(u?int\d+)?(\[[-\d.,\[\]]*\]|(?<!\w)-?[\d.]+)")


@dataclass(frozen=True, eq=False)
class Probe:
    op: str
    call: str  # as the catalogue spells it
    model: ModelProto
    feeds: dict[str, Array]
    traits: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return f"{self.op}{self.call}"


@cache
def _catalogue() -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_name("catalogue.yaml").read_text("utf-8"))


def probes_by_op(opset: int, opsets: range) -> dict[str, list[Probe]]:
    """Each op's plainest use comes first. `opset` is the usual one, among those that work."""
    found: dict[str, list[Probe]] = {}
    for ops, calls in _catalogue()["ops"].items():
        for op, call in itertools.product(ops.split(), calls):
            if probe := _probe(op, call, opset, opsets):
                found.setdefault(op, []).append(probe)
    return {op: [*found[op], *_in_other_opsets(found[op][0], opsets)] for op in sorted(found)}


def _probe(op: str, call: str, opset: int, opsets: range) -> Probe | None:
    """None where the op has no such form in an opset that works."""
    parts = CALL.fullmatch(call)
    assert parts, call
    stated, count, attributes, operands = parts.groups()
    spelt_for = int(stated or max(13, _first_opset(op)))
    constants: dict[str, Array] = {}

    def named(literal: re.Match[str]) -> str:
        value = np.array(json.loads(literal[2]), literal[1])
        constants[name := f"constant{len(constants)}"] = _narrowed(value)
        return name

    outputs = [f"y{index}" for index in range(int(count or 1))]
    line = f"[{NODE}] {', '.join(outputs)} = {op}{attributes}({LITERAL.sub(named, operands)})"
    model, feeds = _around(line, outputs, constants, spelt_for)
    probe = Probe(op, f"{attributes}({operands})", model, feeds)
    keeps_its_own = spelt_for in opsets and (stated or spelt_for > opset)
    return _at_opset(probe, spelt_for if keeps_its_own else opset)


def _narrowed(value: Array) -> Array:
    return value.astype(np.float32) if value.dtype == np.float64 else value


def _first_opset(op: str) -> int:
    return min(s.since_version for s in onnx.defs.get_all_schemas_with_history() if s.name == op)


def _around(
    line: str, outputs: list[str], constants: dict[str, Array], opset: int
) -> tuple[ModelProto, dict[str, Array]]:
    """A model of one line, with the catalogue's inputs and weights that the line names."""
    rng, words = np.random.default_rng(0), dict.fromkeys(re.findall(r"\w+", line))
    known = _catalogue()["inputs"], _catalogue()["weights"]
    inputs, weights = ({name: kind[name] for name in words if name in kind} for kind in known)
    feeds, casts = {}, []
    for name, entry in inputs.items():
        if "dtype" in entry:
            feeds[f"{name}_fed"] = rng.integers(entry["below"], size=entry["shape"]).astype(
                np.float32
            )
            casts.append(f"{name} = Cast<to={onnx_dtype(entry['dtype'])}>({name}_fed)")
        else:
            feeds[name] = _signal(rng, entry["shape"])
    ports = ", ".join(f"float{list(value.shape)} {name}" for name, value in feeds.items())
    model = model_of(
        f"probe ({ports}) => ({', '.join(outputs)}) {{ {' '.join(casts)} {line} }}", opset
    )
    constants |= {
        name: np.array(rng.uniform(0.1, 1, shape), np.float32) for name, shape in weights.items()
    }
    model.graph.initializer.extend(numpy_helper.from_array(v, n) for n, v in constants.items())
    return model, feeds


def _signal(rng: np.random.Generator, shape: list[int]) -> Array:
    """Of both signs, and never near zero."""
    return np.array(rng.uniform(0.2, 2.4, shape) * rng.choice([-1, 1, 1], shape), np.float32)


def _at_opset(probe: Probe, opset: int) -> Probe | None:
    """Its results come out as float32, and one that reads no input is added to one."""
    program = from_proto(probe.model)
    with suppress(SurgeryError):
        Step(SetOpset(opset)).run(program)
        if node := next(program.nodes(probe.op), None):
            traits = traits_of(node, opset)
            for tensor in [t for t in program.graph.outputs if not is_float(t.dtype)]:
                adapt_output(program, tensor, lambda b, x: b.cast(x, np.float32))
            feeds = probe.feeds if node in live_nodes(program.graph) else _made_live(program, probe)
            program.tidy()
            return replace(probe, model=to_proto(program), feeds=feeds, traits=traits)
    return None


def _made_live(program: Program, probe: Probe) -> dict[str, Array]:
    """An importer may have no constant outputs, which is a matter apart from the op."""
    shift = Variable(program.tensor_names.fresh("shift"), np.dtype(np.float32), (1,))
    program.graph.inputs.append(shift)
    adapt_output(program, program.graph.outputs[0], lambda b, x: b.op("Add", shift, x))
    return probe.feeds | {shift.name: np.ones(1, np.float32)}


def _in_other_opsets(probe: Probe, opsets: range) -> Iterator[Probe]:
    """One for each other way in which ONNX has spelt the op."""

    def spelling(opset: int) -> object:
        schema = find_schema(probe.op, "", opset)
        return schema and spelling_of(schema)

    seen = {None, spelling(probe.model.opset_import[0].version)}
    for opset in opsets:
        if spelling(opset) not in seen and (other := _at_opset(probe, opset)):
            seen.add(spelling(opset))
            yield replace(other, call=f"{probe.call} in opset {opset}")


def feature(name: str, graph: str, opset: int, **feeds: Array) -> Probe:
    """A probe of something other than an op."""
    return Probe("", name, model_of(graph, opset), feeds)
