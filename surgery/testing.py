"""Helpers for testing transforms and rules, ours and plugins' alike."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from onnx import ModelProto, helper, numpy_helper

from surgery.checker import Diagnostic, check_file, load_target
from surgery.core.contract.steps import Step, Transform
from surgery.core.graph.protos import graph_protos
from surgery.pipeline.fixing import fix_model
from surgery.pipeline.runner import Outcome, Settings, apply_recipe
from surgery.recipe import Recipe


def parse(text: str, opset: int = 13, **weights: Any) -> ModelProto:
    """A model from one graph in ONNX's text format.

    Each keyword adds an initializer: an array, or a shape to fill with seeded random floats.
    """
    opsets = [helper.make_opsetid("", opset)]
    graph = onnx.parser.parse_graph(text)
    rng = np.random.default_rng(0)
    for name, value in weights.items():
        array = rng.normal(0, 0.5, value).astype(np.float32) if isinstance(value, tuple) else value
        graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    ir_version = max(helper.find_min_ir_version_for(opsets), 4)
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)


def run_verified(
    model: ModelProto | Path, *transforms: Transform, inputs: Mapping[str, Any] | None = None
) -> ModelProto:
    """Apply the transforms as a recipe would, and insist on a valid result that agrees.

    It may be `conditional`; `surgery.apply` gives the verdict itself.
    """
    with tempfile.TemporaryDirectory(prefix="surgery-") as name:
        source, samples = _as_files(model, inputs, Path(name))
        recipe = Recipe(tuple(map(Step, transforms)))
        return _verified(apply_recipe(recipe, source, Path(name, "out"), Settings(samples)))


def ops(model: ModelProto) -> list[str]:
    """The op types in order, each graph's before its subgraphs'."""
    return [node.op_type for graph in graph_protos(model.graph) for node in graph.node]


def findings(model: ModelProto | Path, target: str | Path, rule: str = "") -> list[Diagnostic]:
    """What `check` reports; with `rule`, only that rule's findings."""
    with tempfile.TemporaryDirectory(prefix="surgery-") as name:
        source, _ = _as_files(model, None, Path(name))
        return [d for d in check_file(source, load_target(target)) if rule in ("", d.rule)]


def errors(model: ModelProto | Path, target: str | Path) -> set[str]:
    """The rules that report an error."""
    return {found.rule for found in findings(model, target) if found.severity == "error"}


def run_fixed(
    model: ModelProto | Path, target: str | Path, inputs: Mapping[str, Any] | None = None
) -> ModelProto:
    """Run `fix`, and insist on a verified result with no error left."""
    with tempfile.TemporaryDirectory(prefix="surgery-") as name:
        source, samples = _as_files(model, inputs, Path(name))
        fixed = fix_model(source, load_target(target), Path(name, "out"), Settings(samples))
        written = _verified(fixed.outcome)
        if not fixed.succeeded:
            raise AssertionError([f"{d.rule}: {d.message}; {d.help}" for d in fixed.remaining])
        return written


def _as_files(
    model: ModelProto | Path, inputs: Mapping[str, Any] | None, folder: Path
) -> tuple[Path, list[Path]]:
    source = model if isinstance(model, Path) else folder / "model.onnx"
    if not isinstance(model, Path):
        onnx.save(model, source)
    samples = [folder / "sample.npz"] if inputs else []
    for path in samples:
        np.savez(path, **(inputs or {}))
    return source, samples


def _verified(outcome: Outcome) -> ModelProto:
    (result,) = outcome.results
    if result.verdict.status not in ("verified", "conditional"):
        raise AssertionError(f"{result.verdict.status}: {result.verdict.reason}")
    onnx.checker.check_model(result.model)
    return onnx.load(result.model)
