"""Runs the product over a folder of real models, and prints a row per model.

Each column is a module in `columns/` with a function `run(model: Model, out: Path) -> str`.
"""

import argparse
import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from benchmarks import columns
from benchmarks.columns import Model
from surgery.core.base.errors import SurgeryError


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(columns.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds models/ and cases/")
    parser.add_argument("--columns", nargs="+", choices=names, default=names)
    parser.add_argument("--only", default="*", help="a pattern for the models' names")
    arguments = parser.parse_args()
    folders = [arguments.folder / "models", arguments.folder / "cases", arguments.folder]
    paths = [path for folder in folders for path in sorted(folder.glob(f"{arguments.only}.onnx"))]
    if not paths:
        print(f"There is no corpus: {arguments.folder} is absent or holds no models. Nothing ran.")
        return
    width = max(len(path.stem) for path in paths)
    print("model".ljust(width), *(name.ljust(30) for name in arguments.columns), sep="  ")
    failures = 0
    for path in paths:
        cells = [_cell(name, Model(path)) for name in arguments.columns]
        failures += any(cell.startswith("FAILED") for cell in cells)
        print(path.stem.ljust(width), *(cell.ljust(30) for cell in cells), sep="  ", flush=True)
    print(f"{len(paths)} models, {failures} with a failure")
    sys.exit(failures > 0)


def _cell(column: str, model: Model) -> str:
    with tempfile.TemporaryDirectory() as out:
        try:
            return importlib.import_module(f"{columns.__name__}.{column}").run(model, Path(out))
        except SurgeryError as error:
            return f"FAILED: {error.message}"


if __name__ == "__main__":
    main()
