"""One model before one importer: as it is, and as `fix` writes it."""

import tempfile
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

import surgery
from benchmarks.judging.reference import Arrays, Reference, runner
from surgery.checker import check_file, load_target
from surgery.core.contract.changes import Chain
from surgery.core.contract.manifest import Manifest
from surgery.core.files.save import to_proto
from surgery.pipeline.history import History
from surgery.readers.source import Source

Judge = Callable[[str, Path, Arrays], Arrays]
NO_CHANGE = Chain(())

CORRECT = "correct"
CONDITIONAL = "exit 0, wrong only where its condition says"
LARGE_INTEGERS = "exit 0, wrong only on integers that the importer cannot hold"
WRONG = "exit 0 and wrong"
REFUSED = "refused"
TRACEBACK = "traceback"
OUTCOMES = (CORRECT, CONDITIONAL, LARGE_INTEGERS, WRONG, REFUSED, TRACEBACK)


@dataclass(frozen=True)
class Case:
    name: str
    path: Path
    feeds: Sequence[Arrays]
    samples: Sequence[Path] = ()  # what `fix` is shown
    pins: Mapping[str, int] = field(default_factory=dict)
    has_large_integers: Sequence[int] = ()  # places in `feeds`


@dataclass
class Record:
    """One line of the log."""

    name: str
    target: str
    subject: str = ""
    inexpressible: str = ""
    original_fault: str | None = None  # empty if the importer gets it right; None if not asked
    errors: list[str] = field(default_factory=list)  # the rules by which `check` fails it
    outcome: str = TRACEBACK
    detail: str = ""
    verdict: str = ""
    steps: list[str] = field(default_factory=list)
    has_tail: bool = False
    calls: int = 0  # of the judge, by `fix`
    multiply_adds: tuple[int, int] = (0, 0)  # before and after
    file_bytes: tuple[int, int] = (0, 0)


class Trial:
    def __init__(self, case: Case, target: str, judge: Judge, command: str | None = None):
        self.case, self.target, self.judge = case, target, judge
        self.loaded = None if target == "none" else load_target(target)
        self.guide = {"target": target} if self.loaded else {"judge": command}
        self.reference = Reference(onnx.load(case.path))
        self.record, self.rules = (
            Record(case.name, target),
            self.loaded.rules if self.loaded else {},
        )

    def try_original(self) -> None:
        names = [port.name for port in self.reference.original.graph.output]
        self.record.original_fault = ""
        for place, feeds in enumerate(self.case.feeds):
            if place not in self.case.has_large_integers and not self.record.original_fault:
                self.record.original_fault = self._fault(self.case.path, None, feeds, names)

    def try_fix(self, out: Path | None = None, *, verify: bool = True) -> None:
        case, record = self.case, self.record
        with tempfile.TemporaryDirectory() as folder:
            try:
                found = check_file(case.path, self.loaded) if self.loaded else []
                record.errors = sorted({each.rule for each in found if each.severity == "error"})
                options = {"inputs": case.samples, "pins": case.pins, "verify": verify}
                run = surgery.fix(case.path, out=out or folder, **self.guide, **options)
            except surgery.SurgeryError as error:
                record.outcome, record.detail = REFUSED, f"exit 2: {error.message}"
            except Exception:
                record.outcome, record.detail = TRACEBACK, traceback.format_exc(limit=-3)
            else:
                self._judge_run(run)

    def _judge_run(self, run: surgery.Run) -> None:
        record, (result,) = self.record, run.outcome.results
        record.verdict = run.verdict.status
        record.steps = [step.name for step in run.recipe.steps]
        manifest = Manifest.beside(result.model)
        record.calls = manifest.judge.get("calls", 0) if manifest else 0
        if not run.succeeded:
            errors = (f"{f.rule}: {f.message}" for f in run.findings if f.severity == "error")
            record.outcome = REFUSED
            record.detail = next(errors, f"{run.verdict.status}: {run.verdict.reason}")
            return
        bundle = manifest.bundle(result.model.parent)
        record.has_tail = bool(bundle.tail)
        record.multiply_adds = result.before.cost.multiply_adds, result.after.cost.multiply_adds
        record.file_bytes = self.case.path.stat().st_size, bundle.model.stat().st_size
        # The manifest keeps the steps, and running them again gives their changes of interface.
        history = History.start(Source.open(self.case.path), self.loaded, {})
        history.run(run.recipe.steps)
        changes, names = Chain(history.changes), [port.name for port in history.program.outputs]
        faults = {}
        for place, given in enumerate(self.case.feeds):
            feeds = self.reference.carry(given, changes)
            feeds = _noise(history, feeds) | feeds
            if fault := self._fault(bundle.model, bundle.tail, feeds, names, changes):
                faults.setdefault(self._kind_of_fault(history, place), f"feed {place}: {fault}")
        record.outcome = max(faults, key=OUTCOMES.index, default=CORRECT)
        record.detail = faults.get(record.outcome, "")

    def _fault(self, model, tail, feeds, names, changes=NO_CHANGE) -> str:
        graph = onnx.load(model, load_external_data=False).graph
        given = {port.name: feeds[port.name] for port in graph.input if port.name in feeds}
        if "sentis-name-suffix" in self.rules:  # the finding tells the caller to leave it off
            given = {name.removesuffix(":0"): value for name, value in given.items()}
        try:
            got = self.judge(self.target, model, given)
        except RuntimeError as error:
            return str(error)[:400]
        got = {f"{name}:0": value for name, value in got.items()} | got  # importers cut that off
        if tail:
            try:
                got = got | _run_tail(onnx.load(tail), feeds | got)
            except Exception as error:  # onnxruntime's errors have no base class of their own
                return f"the tail fails on the importer's outputs: {error!s:.300}"
        return self.reference.fault(feeds, got, names, changes)

    def _kind_of_fault(self, history: History, place: int) -> str:
        for step, conditions in enumerate(history.conditions):
            for condition in conditions:
                value = self._value_near(history, step, condition.tensor, self.case.feeds[place])
                if value is not None and not condition.assumption.holds(value):
                    return CONDITIONAL
        return LARGE_INTEGERS if place in self.case.has_large_integers else WRONG

    def _value_near(self, history: History, step: int, tensor: str, feeds: Arrays):
        """A condition names a tensor as it was after its step, or else before it."""
        for count in (step + 1, step):
            given = self.reference.carry(feeds, Chain(history.changes[:count]))
            if tensor in given:
                return given[tensor]
            model = to_proto(history.replayed(count))
            if any(tensor in node.output for node in model.graph.node):
                del model.graph.output[:]
                model.graph.output.add(name=tensor)
                return runner(model)(_noise(history, given) | given)[tensor]
        return None


def _noise(history: History, feeds: Arrays) -> Arrays:
    """Values for the inputs that have taken the place of random nodes."""
    rng, noise = np.random.default_rng(0), {}
    ports = history.program.inputs
    sizes = {
        symbol: size
        for port in ports
        if port.name in feeds
        for symbol, size in zip(port.shape, feeds[port.name].shape, strict=False)
        if isinstance(symbol, str)
    }
    for port in ports:
        if port.name not in feeds and "_noise" in port.name:
            shape = [sizes.get(size, size) for size in port.shape]
            draw = rng.standard_normal if port.name.startswith("normal") else rng.random
            noise[port.name] = np.asarray(draw(shape), np.float32)
    return noise


def _run_tail(tail: onnx.ModelProto, values: Arrays) -> Arrays:
    """Host code reads each tensor by the shape and type that the tail declares for it."""
    feeds = {}
    for port in tail.graph.input:
        declared, value = port.type.tensor_type, values[port.name]
        sizes = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in declared.shape.dim]
        if sizes.count(-1) <= 1 and declared.HasField("shape") and value.ndim != len(sizes):
            value = value.reshape(sizes)
        feeds[port.name] = np.asarray(value, helper.tensor_dtype_to_np_dtype(declared.elem_type))
    return runner(tail)(feeds)
