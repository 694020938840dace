"""Puts `check` and `fix` before real importers, on drawn graphs or on a folder of models.

The judge is a Python file with `run(target, model: Path, feeds) -> outputs`. It takes and gives
arrays by name in ONNX's axis order, and raises RuntimeError if the importer fails. Or it is a
`--command`, as `fix --judge` takes it; with the target `none`, `fix` has only that to go by.
"""

import argparse
import dataclasses
import functools
import json
import multiprocessing
import runpy
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx

from benchmarks.columns import Model
from benchmarks.judging import tables
from benchmarks.judging.command import run_command
from benchmarks.judging.limits import feeds_with_large_integers, inexpressible
from benchmarks.judging.trial import CORRECT, TRACEBACK, WRONG, Case, Judge, Record, Trial
from benchmarks.op_graphs import Drawn, draw
from benchmarks.op_graphs.maker import LENGTH
from surgery.checker import load_target


def main() -> None:
    options = _parser().parse_args()
    if options.models:
        paths = sorted(options.models.glob(f"{options.only}.onnx"))
        work, items, describe = try_model, [p for p in paths if Model(p).samples], tables.model_line
    else:
        work, items, describe = try_seed, options.seeds, tables.line
    tasks = [(target, item) for target in options.targets for item in items]
    records = []
    for record in _each(functools.partial(_guarded, work, options), tasks, options.jobs):
        records.append(record)
        if options.log:
            with options.log.open("a") as log:
                print(json.dumps(dataclasses.asdict(record)), file=log)
        if options.save:
            print(json.dumps(dataclasses.asdict(record), indent=2))
        elif options.models or record.outcome != CORRECT or tables.is_miss(record):
            print(describe(record), flush=True)
    print(tables.summary(records))
    sys.exit(any(record.outcome in (WRONG, TRACEBACK) for record in records))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    judges = parser.add_mutually_exclusive_group(required=True)
    judges.add_argument("--judge", type=Path, metavar="FILE")
    judges.add_argument("--command")
    add("--targets", nargs="+", required=True)
    add("--seeds", type=_seeds, default="0:100", help="A:B without B, or A,B,C")
    add("--ops", nargs="+", default=(), help="draw graphs about these ops or patterns only")
    add("--models", type=Path, metavar="FOLDER", help="try each NAME.onnx that has a NAME.npz")
    add("--only", default="*", help="a pattern for those models' names")
    add("--jobs", type=int, default=1)
    add("--log", type=Path, metavar="FILE.jsonl", help="append a line for each trial")
    add("--save", type=Path, metavar="FOLDER", help="print each graph; keep it and its result")
    add("--no-verify", action="store_true", help="quicker, but nothing is refused as `differs`")
    return parser


def _seeds(text: str) -> list[int]:
    if ":" in text:
        return list(range(*map(int, text.split(":"))))
    return list(map(int, text.split(",")))


def _each(work, tasks, jobs: int):
    if jobs == 1:
        yield from map(work, tasks)
        return
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(work, tasks)


def _guarded(work, options: argparse.Namespace, task: tuple[str, int | Path]) -> Record:
    """A fault of the benchmark or the judge counts as a traceback, and the run goes on."""
    try:
        return work(options, task)
    except Exception:
        return Record(str(task[1]), task[0], "(in the benchmark)", detail=traceback.format_exc())


@functools.cache
def _judge(path: Path | None, command: str | None) -> Judge:
    if not path:
        return functools.partial(run_command, command)
    sys.path.append(str(path.parent))
    return runpy.run_path(str(path))["run"]


def try_seed(options: argparse.Namespace, task: tuple[str, int]) -> Record:
    target, seed = task
    drawn = draw(seed, load_target(target).ops, options.ops)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.save / target if options.save else Path(scratch)
        if options.save:
            print(onnx.printer.to_text(drawn.model))
        trial = Trial(
            _write(drawn, folder, str(seed), target), target, _judge(options.judge, options.command)
        )
        trial.try_original()
        trial.try_fix(folder / "fixed", verify=not options.no_verify)
    record = trial.record
    record.subject = f"{drawn.subject} {drawn.setting}"
    if record.original_fault:
        record.inexpressible = inexpressible(drawn, target)
    return record


def _write(drawn: Drawn, folder: Path, name: str, target: str) -> Case:
    """`fix` gets a sample only if the graph cannot be understood without one."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.onnx"
    onnx.save(drawn.model, path)
    samples = [folder / f"{name}.{place}.npz" for place in range(len(drawn.feeds))]
    for sample, feeds in zip(samples, drawn.feeds, strict=True):
        np.savez(sample, **feeds)
    dims = (dim for port in drawn.model.graph.input for dim in port.type.tensor_type.shape.dim)
    needs_sample = drawn.live_parameters or any(dim.dim_param == LENGTH for dim in dims)
    large = feeds_with_large_integers(drawn, target)
    return Case(name, path, drawn.feeds, samples[:1] if needs_sample else (), {}, large)


def try_model(options: argparse.Namespace, task: tuple[str, Path]) -> Record:
    target, path = task
    model = Model(path)
    feeds = [dict(np.load(sample)) for sample in model.samples]
    case = Case(path.stem, path, feeds, model.samples, model.pins)
    trial = Trial(case, target, _judge(options.judge, options.command), options.command)
    trial.try_fix(options.save and options.save / target, verify=not options.no_verify)
    return trial.record


if __name__ == "__main__":
    main()
