"""CPU time, wall time and peak memory of a whole command, its child processes included."""

import contextlib
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import psutil

R = TypeVar("R")

SAMPLE_SECONDS = 0.04
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Usage:
    cpu: float
    wall: float
    megabytes: float
    status: int  # negative if it was stopped at the limit


def measure(command: Sequence[object], cpu_limit: float = float("inf")) -> Usage:
    """Memory is the largest sum over the process tree, and at least the largest process's peak."""
    start, summed = time.perf_counter(), 0
    process = subprocess.Popen(
        [str(word) for word in command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | ONE_THREAD,
    )
    root = psutil.Process(process.pid)
    while True:
        pid, status, usage = os.wait4(process.pid, os.WNOHANG)
        if pid:
            process.returncode = os.waitstatus_to_exitcode(status)
            break
        with contextlib.suppress(psutil.Error):
            tree = [root, *root.children(recursive=True)]
            summed = max(summed, sum(member.memory_info().rss for member in tree))
            if sum(root.cpu_times()[:2]) > cpu_limit:
                root.kill()
        time.sleep(SAMPLE_SECONDS)
    peak = max(summed, usage.ru_maxrss * 1024)
    cpu = usage.ru_utime + usage.ru_stime
    return Usage(cpu, time.perf_counter() - start, peak / 1e6, process.returncode)


def median(runs: Sequence[Usage]) -> Usage:
    return Usage(
        statistics.median(run.cpu for run in runs),
        statistics.median(run.wall for run in runs),
        statistics.median(run.megabytes for run in runs),
        next((run.status for run in runs if run.status), 0),
    )


def in_a_child(function: Callable[..., R], *arguments: object) -> R:
    """Keeps this process small: a command's recorded peak starts at its parent's size."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()
