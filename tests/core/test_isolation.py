import os
import subprocess
import sys
import threading
import time

import pytest

from surgery.core.base.errors import NativeError
from surgery.core.base.isolation import Worker

BUSY_PARENT = """
from surgery.core.base.isolation import LOGS_SHOWN, Worker
LOGS_SHOWN["library"] = True
Worker("library").call(exec, "import os, time; os.write(2, b'busy'); time.sleep(120)")
"""


@pytest.mark.parametrize(
    ("call", "timeout", "message"),
    [
        ((os.abort,), 60, "library crashed"),
        ((time.sleep, 60), 0.2, "library gave no answer"),
        ((int, "x"), 60, "library: invalid literal"),
    ],
)
def test_a_failure_becomes_an_error_and_the_worker_recovers(call, timeout, message):
    worker = Worker("library")
    with pytest.raises(NativeError, match=message):
        worker.call(*call, timeout=timeout)
    assert worker.call(print, "noise on standard output") is None
    assert worker.call(os.getenv, "ORT_DISABLE_TELEMETRY") == "1"
    worker.stop()


def test_each_thread_has_a_child_that_ends_with_it():
    worker, pids = Worker("library"), []
    own = worker.call(os.getpid)
    thread = threading.Thread(target=lambda: pids.append(worker.call(os.getpid)))
    thread.start()
    thread.join()
    assert pids != [own]
    assert len(worker._children) == 1
    assert worker.call(os.getpid) == own
    worker.stop()


def test_a_busy_child_ends_with_a_killed_parent():
    with subprocess.Popen(
        [sys.executable, "-c", BUSY_PARENT],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as parent:
        assert parent.stderr.read(4) == b"busy"
        parent.kill()
        parent.communicate(timeout=60)  # the child holds this pipe for as long as it lives


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows does not fork")
def test_a_fork_leaves_its_parents_child_alone():
    worker = Worker("library")
    own = worker.call(os.getpid)
    if not (fork := os.fork()):
        os._exit(worker.call(os.getpid) == own)
    assert os.waitpid(fork, 0)[1] == 0
    assert worker.call(os.getpid) == own
    worker.stop()
