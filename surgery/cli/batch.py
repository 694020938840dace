"""Does one piece of work for each of many models. A failure is a result like any other."""

import gc
import signal
import traceback
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from surgery.core.base.errors import NativeError, SurgeryError
from surgery.core.base.isolation import Worker
from surgery.core.base.plugins import blaming_plugins, load_plugin, loaded_files

T = TypeVar("T")


class Bug(SurgeryError):
    """Our own code failed. The message is the traceback."""


def run_all(tasks: Sequence[Callable[[], T]], jobs: int) -> Generator[T | SurgeryError]:
    """Results come in the tasks' order. With several jobs, tasks and results are pickled."""
    if jobs == 1 or len(tasks) == 1:
        yield from map(_attempt, tasks)
        return
    worker = Worker("the process for this model")

    def delegate(task: Callable[[], T]) -> T | SurgeryError:
        try:
            worker.call(_prepare, loaded_files(), gc.get_threshold(), timeout=None)
            return worker.call(_attempt, task, timeout=None)
        except NativeError as error:
            return NativeError(error.message, "try it alone, or with fewer --jobs")

    with ThreadPoolExecutor(jobs) as threads:
        try:
            yield from threads.map(delegate, tasks)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            worker.interrupt()


def _prepare(plugins: Sequence[Path], thresholds: Sequence[int]) -> None:
    """A worker cleans up when its parent tells it to stop, and only then."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(*thresholds)
    for path in plugins:
        load_plugin(path)


def _attempt(task: Callable[[], T]) -> T | SurgeryError:
    try:
        with blaming_plugins():
            return task()
    except SurgeryError as error:
        return error
    except MemoryError:
        return SurgeryError("out of memory", "free some, or use --no-verify")
    except Exception:
        return Bug(traceback.format_exc(), "this is a bug in onnx-surgery; please report it")
