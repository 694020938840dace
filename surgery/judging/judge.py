"""Runs a judge: `COMMAND MODEL.onnx INPUTS.npz OUTPUTS.npz`. What it gives back is only data."""

import contextlib
import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from surgery.core.base.errors import NativeError, SurgeryError
from surgery.core.contract.manifest import file_digest
from surgery.core.files.load import weights_files
from surgery.core.graph import Array
from surgery.judging.descendants import ended_afterwards
from surgery.verification.samples.arrays import load_arrays, save_arrays

MOST_CALLS = 200
TIMEOUT_SECONDS = 120.0
LOG_BYTES = 20_000  # at the end of what a judge prints
MOST_PRINTED_BYTES = 2**28  # beyond which it is taken to print for ever
POLL_SECONDS = 0.1
LONGEST_WORDS = 300
# Blank lines, and the frames of a traceback.
CLUTTER = re.compile(r"\s*$|Traceback \(most recent|\s+(File \"|at |\^)|    \S")
ERROR_LINE = re.compile(r"[\w.]*(rror|xception): ")
SOURCE_FOLDERS = re.compile(r"^.*[/\\](?=[^/\\]+\.(?:cpp|cc|hpp|h|cs|rs):\d)")
BATCH_SYNTAX = re.compile(r"[&^%!(),;=]")  # Windows reads a .bat's arguments as a command
WINDOWS_CRASHES = range(0xC0000000, 0xD0000000)


class Failure(NamedTuple):
    kind: Literal["refusal", "crash", "hang", "wrong value"]
    words: str  # the importer's own, or what is wrong with its answer
    log: str = ""


class Failed(NativeError):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.words)
        self.failure = failure


class OutOfCalls(Exception):
    """The judge has been called as often as the user allows."""


class Judge:
    """It remembers its answers, as a real importer can take many seconds to start."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        most_calls: int | None = None,
        timeout: float | None = None,
        progress: Callable[[str], None] = lambda _: None,
        *,
        is_optional: bool = False,
    ) -> None:
        self.name, self.calls = name, 0
        self.most_calls = MOST_CALLS if most_calls is None else most_calls
        self.is_optional = is_optional  # a target has selected it, and not the user
        self.task = ""  # what the calls are for just now
        self._command, self._progress = list(command), progress
        self._timeout = timeout or TIMEOUT_SECONDS
        self._answers: dict[bytes, dict[str, Array] | Failure] = {}

    def run(self, model: Path, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs by name. Raises `Failed`, or `OutOfCalls`."""
        name = BATCH_SYNTAX.sub("_", model.name) if sys.platform == "win32" else model.name
        files = {name: model} | weights_files(model)
        key = _key(files.values(), feeds)
        if key not in self._answers:
            if self.calls >= self.most_calls:
                raise OutOfCalls
            self.calls += 1
            self._progress(f"judge, call {self.calls}: {self.task}")
            self._answers[key] = self._call(files, feeds)
        if isinstance(answer := self._answers[key], Failure):
            raise Failed(answer)
        return answer

    def start_afresh(self, calls: int) -> None:
        """Forget every answer, and allow at least so many more calls."""
        self._answers.clear()
        self.most_calls = max(self.most_calls, self.calls + calls)

    def _call(
        self, files: Mapping[str, Path], feeds: Mapping[str, Array]
    ) -> dict[str, Array] | Failure:
        with tempfile.TemporaryDirectory(prefix="surgery-", ignore_cleanup_errors=True) as name:
            inputs, outputs, log = (Path(name, f) for f in ("inputs.npz", "outputs.npz", "log"))
            model = _copy_model(files, Path(name, "model"))
            save_arrays(inputs, feeds)
            status = self._wait_for([model, inputs, outputs], log)
            printed = _end_of(log).replace(f"{model.parent}{os.sep}", "")
            printed = printed.replace(f"{name}{os.sep}", "")
            if status is None and _is_endless(log):
                return Failure("hang", f"it printed without end: {_gist(printed)}", printed)
            if status is None:
                return Failure("hang", f"it gave no answer in {self._timeout:g} s", printed)
            if status < 0 or status in WINDOWS_CRASHES:
                ending = signal.strsignal(-status) if status < 0 else f"status {status:#x}"
                return Failure("crash", "; ".join(filter(None, [ending, _gist(printed)])), printed)
            if status:
                return Failure("refusal", _gist(printed) or f"exit status {status}", printed)
            try:
                return load_arrays(outputs)
            except (MemoryError, OSError, SurgeryError):
                return Failure("refusal", "it exited with 0, and wrote no readable OUTPUTS.npz")

    def _wait_for(self, files: Sequence[Path], log: Path) -> int | None:
        """The exit status, or None if it hangs. Whatever the judge has started ends with it."""
        with log.open("wb") as printed:
            try:
                process = subprocess.Popen(
                    _command_line([*self._command, *map(str, files)]),
                    cwd=log.parent,
                    stdin=subprocess.DEVNULL,
                    stdout=printed,
                    stderr=printed,
                    start_new_session=True,
                )
            except OSError as error:
                message = f'"{self._command[0]}" cannot be started: {error.strerror}'
                help = "name a program and its arguments, as in --judge 'python judge.py'"
                raise SurgeryError(message, help, "--judge") from None
        deadline = time.monotonic() + self._timeout
        with ended_afterwards(process):
            while time.monotonic() < deadline and not _is_endless(log):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return process.wait(POLL_SECONDS)
        return None


def _command_line(words: list[str]) -> list[str] | str:
    """Python leaves a folder such as `R&D` unquoted, which cuts a batch file's command in two."""
    if sys.platform != "win32" or not words[0].lower().endswith((".bat", ".cmd")):
        return words
    quoted = (f'"{w}"' if _needs_quotes(w) else subprocess.list2cmdline([w]) for w in words)
    return f'"{os.environ.get("COMSPEC", "cmd.exe")}" /d /s /c "{" ".join(quoted)}"'


def _needs_quotes(word: str) -> bool:
    """A backslash at the end would escape the closing one."""
    return Path(word).is_absolute() and bool(BATCH_SYNTAX.search(word)) and word[-1] != "\\"


def _copy_model(files: Mapping[str, Path], folder: Path) -> Path:
    """An importer may rewrite its input, or leave a cache beside it. The model comes first."""
    for place, file in files.items():
        copy = (folder / place).resolve()
        if copy.is_relative_to(folder.resolve()):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    return folder / next(iter(files))


def _key(files: Iterable[Path], feeds: Mapping[str, Array]) -> bytes:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file_digest(file).encode())
    for name, value in feeds.items():
        digest.update(f"{name} {value.dtype} {value.shape}".encode())
        digest.update(
            repr(value.tolist()).encode() if value.dtype == np.object_ else value.tobytes()
        )
    return digest.digest()


def _is_endless(log: Path) -> bool:
    return log.exists() and log.stat().st_size > MOST_PRINTED_BYTES


def _end_of(log: Path) -> str:
    """A judge may have cleared its folder."""
    with contextlib.suppress(FileNotFoundError), log.open("rb") as file:
        file.seek(max(log.stat().st_size - LOG_BYTES, 0))
        return file.read(LOG_BYTES).decode(errors="replace")
    return ""


def _gist(printed: str) -> str:
    """The last lines, which is where a program says why it stops."""
    lines = [line for line in printed.splitlines() if not CLUTTER.match(line)]
    errors = [at for at, line in enumerate(lines) if ERROR_LINE.match(line)]
    last = lines[errors[-1] :] if errors else lines[-1:]
    words = " ".join(SOURCE_FOLDERS.sub("", word) for line in last for word in line.split())
    if len(words) <= LONGEST_WORDS:
        return words
    return f"... {words[-LONGEST_WORDS:].split(' ', 1)[-1]}"
