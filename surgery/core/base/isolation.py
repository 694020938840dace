"""Runs native libraries in a child process, so that a crash or a hang becomes an error.

This module is also the child's program. It imports little, so that the child starts fast.
"""

import contextlib
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from surgery.core.base.errors import NativeCrash, NativeError, NativeHang

R = TypeVar("R")

DEFAULT_TIMEOUT_SECONDS = 600.0
WATCH_SECONDS = 0.1
TIMEOUT_VARIABLE = "SURGERY_TIMEOUT"
LOGS_SHOWN: dict[str, bool] = {}  # by library
CHILD = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as m; m.serve(int(sys.argv[1]))"


class Worker:
    """A library's child process. Each thread has its own, from its first call until it ends."""

    def __init__(self, library: str, environment: Mapping[str, str] | None = None) -> None:
        self.library = library
        self._environment = environment or {}
        self._of_thread = threading.local()
        self._children: weakref.WeakSet[_Child] = weakref.WeakSet()

    def call(
        self,
        function: Callable[..., R],
        *args: Any,
        timeout: float | None = DEFAULT_TIMEOUT_SECONDS,
    ) -> R:
        """Call a module-level function in the child. What it raises becomes a `NativeError`."""
        child = self._child()
        process, watchdog = child.process, child.watchdog
        assert process.stdin
        assert process.stdout
        timeout = float(os.environ.get(TIMEOUT_VARIABLE) or timeout) if timeout else math.inf
        watchdog.deadline = time.monotonic() + timeout
        try:
            pickle.dump((function, args), process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            succeeded, result = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = process.wait()
            self.stop()
            if watchdog.has_fired:
                raise NativeHang(f"{self.library} gave no answer in {timeout:.0f} s") from None
            raise NativeCrash(f"{self.library} crashed ({_ending(status)})") from None
        except BaseException:
            self.stop()
            raise
        finally:
            watchdog.deadline = math.inf
        if not succeeded:
            raise NativeError(f"{self.library}: {result}")
        return result

    def interrupt(self) -> None:
        """Ask every thread's child to end. Unlike `stop`, this lets them clean up."""
        for child in list(self._children):
            child.process.terminate()

    def stop(self) -> None:
        """Kill this thread's child. The next call starts another."""
        if child := getattr(self._of_thread, "child", None):
            child.kill()

    def _child(self) -> "_Child":
        child = getattr(self._of_thread, "child", None)
        if child is None or not child.kill.alive or child.parent != os.getpid():
            child = self._of_thread.child = _Child(self.library, self._environment)
            self._children.add(child)
        return child


class _Child:
    """A process that is killed when this object goes, at the latest when Python exits."""

    def __init__(self, library: str, environment: Mapping[str, str]) -> None:
        self.parent = os.getpid()
        self.process = subprocess.Popen(
            [sys.executable, "-c", CHILD, str(self.parent), *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if LOGS_SHOWN.get(library) else subprocess.DEVNULL,
            env={**os.environ, **environment},
        )
        self.kill = weakref.finalize(self, _kill, self.process, self.parent)
        self.watchdog = _Watchdog(self.process)


class _Watchdog:
    """Kills a process once `deadline` has passed. Starting a timer costs more than a small call."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self.deadline, self.has_fired = math.inf, False
        threading.Thread(target=self._watch, args=(process,), daemon=True).start()

    def _watch(self, process: "subprocess.Popen[bytes]") -> None:
        while process.returncode is None:
            time.sleep(WATCH_SECONDS)
            if time.monotonic() > self.deadline:
                self.has_fired = True
                process.kill()
                return


def _kill(process: "subprocess.Popen[bytes]", parent: int) -> None:
    if os.getpid() == parent:  # a fork inherits the object, but the process is not its own
        with contextlib.suppress(OSError), process:
            process.kill()


def _ending(status: int) -> str:
    return (signal.strsignal(-status) if status < 0 else None) or f"exit status {status}"


def serve(parent: int) -> None:
    threading.Thread(target=_die_with_parent, args=(parent,), daemon=True).start()
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what libraries print must miss the pipe
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        try:
            function, args = pickle.load(sys.stdin.buffer)
            reply = True, function(*args)
        except Exception as error:
            reply = False, " ".join(str(error).split()) or type(error).__name__
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()


def _die_with_parent(parent: int) -> None:
    """A killed parent cannot stop a library that is still computing."""
    if sys.platform == "win32":  # where an orphan keeps its parent's id
        import _winapi

        handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent)
        _winapi.WaitForSingleObject(handle, _winapi.INFINITE)
    else:
        starter = os.getppid()  # `parent`, unless `sys.executable` is a wrapper
        while os.getppid() == starter:
            time.sleep(1)
    os._exit(1)
