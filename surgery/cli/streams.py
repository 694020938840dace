"""Standard output that can fail without stopping the work, as on a full disk or a closed pipe."""

import contextlib
import errno
import io
import sys
from collections.abc import Iterator
from typing import Any, TextIO

from surgery.core.base.errors import SurgeryError

CLOSED_PIPE = (errno.EPIPE, errno.EINVAL)  # the second is what Windows says


class _Forgiving(io.FileIO):
    """Drops all that is written from the first failure on."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        if not self.failure:
            try:
                return super().write(data)
            except OSError as error:
                self.failure = error
        return len(data)


@contextlib.contextmanager
def forgiving_streams() -> Iterator[None]:
    """A reader that has gone, as `head` does, is no error. Lost output is one, at the end."""
    if sys.__stderr__ and sys.stderr is sys.__stderr__:
        sys.stderr = _reopened(sys.__stderr__)
    if sys.__stdout__ and sys.stdout is sys.__stdout__:
        sys.stdout = _reopened(sys.__stdout__)
    try:
        yield
    except SystemExit:
        if sys.stdout:
            sys.stdout.flush()
        raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
        failure = raw.failure if isinstance(raw, _Forgiving) else None
        if failure and failure.errno not in CLOSED_PIPE:
            message = f"cannot write to standard output: {failure.strerror}"
            help = "make room, or send it elsewhere; the command itself ran to its end"
            raise SurgeryError(message, help) from None
        raise


def _reopened(stream: io.TextIOWrapper) -> TextIO:
    if stream.isatty():
        return stream
    raw = _Forgiving(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(
        io.BufferedWriter(raw), stream.encoding, stream.errors, line_buffering=True
    )
