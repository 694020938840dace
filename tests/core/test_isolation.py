import os
import time

import pytest

from surgery.core.base.errors import NativeError
from surgery.core.base.isolation import Worker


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
