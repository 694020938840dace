"""Ends a process together with every process that it has started."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def ended_afterwards(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """For a process that has only just been started, with `start_new_session`."""
    try:
        with _family_of(process.pid):
            yield
    finally:
        process.kill()
        process.wait()


if sys.platform == "win32":
    import _winapi
    import ctypes
    from ctypes.wintypes import HANDLE

    @contextlib.contextmanager
    def _family_of(pid: int) -> Iterator[None]:
        """Windows forgets the children of an ended process, but a job keeps them."""
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = HANDLE
        job = HANDLE(kernel.CreateJobObjectW(None, None))
        with contextlib.suppress(OSError):  # it may have ended already
            member = _winapi.OpenProcess(_winapi.PROCESS_ALL_ACCESS, False, pid)
            kernel.AssignProcessToJobObject(job, HANDLE(member))
            _winapi.CloseHandle(member)
        try:
            yield
        finally:
            kernel.TerminateJobObject(job, 1)
            kernel.CloseHandle(job)

else:

    @contextlib.contextmanager
    def _family_of(pid: int) -> Iterator[None]:
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
