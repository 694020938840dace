"""The `surgery` command. Commands import what they need when they run, so `--help` is quick."""

import importlib
import pkgutil
import sys
import traceback

from surgery.cli import commands
from surgery.cli.app import BAD_INPUT, BUG, app
from surgery.core.errors import SurgeryError


def main(arguments: list[str] | None = None) -> None:
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}")
    try:
        app(arguments, prog_name="surgery")
    except SurgeryError as error:
        from surgery.report.terminal import show_error

        show_error(error)
        sys.exit(BAD_INPUT)
    except Exception:
        traceback.print_exc()
        print("\nThis is a bug in onnx-surgery. Please report it with that text.", file=sys.stderr)
        sys.exit(BUG)
