"""The `surgery` command. Commands import what they need when they run, so `--help` is quick."""

import gc
import importlib
import io
import pkgutil
import signal
import sys
import traceback

from surgery.cli import commands
from surgery.cli.app import BAD_INPUT, BUG, app
from surgery.cli.streams import forgiving_streams
from surgery.core.base.errors import SurgeryError


def main(arguments: list[str] | None = None) -> None:
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}")
    app.registered_commands.sort(key=lambda command: getattr(command.callback, "__name__", ""))
    # Python's default walks a large graph's objects again and again while they are being made.
    gc.set_threshold(100_000, 50, 100)
    # Being told to stop then cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows a pipe has a narrow code page
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with forgiving_streams():
            app(arguments, prog_name="surgery")
    except SurgeryError as error:
        from surgery.report.terminal import show_error

        show_error(error)
        sys.exit(BAD_INPUT)
    except MemoryError:
        print("error: out of memory\n  help: free some, or use --no-verify", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except Exception:
        traceback.print_exc()
        print("\nThis is a bug in onnx-surgery. Please report it with that text.", file=sys.stderr)
        sys.exit(BUG)
