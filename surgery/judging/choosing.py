"""Which judge runs. A command comes from the user's own words or from a plugin, never a file."""

import functools
import itertools
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from surgery.core.base.errors import SurgeryError, suggest
from surgery.core.base.registry import Registry
from surgery.judging.judge import TIMEOUT_SECONDS, Judge

# -P keeps the script's folder off the path, where it could hide a module.
OPENCV = (sys.executable, "-P", str(Path(__file__).parent / "builtin" / "opencv.py"))
OPENCV_VERSIONS = {"opencv-4": "4", "opencv-5": "5"}

_ADDED: Registry[tuple[str, ...]] = Registry("judge")


def add_judge(name: str, command: str | Sequence[str]) -> None:
    """Let `--judge NAME`, and a target's key `judge`, stand for a command."""
    if name in OPENCV_VERSIONS:
        raise SurgeryError(f'two judges are called "{name}"', "rename yours")
    _ADDED.add(name, _words(command))


@dataclass(frozen=True)
class JudgeOptions:
    command: str | Sequence[str] | None = None  # or a judge's name
    most_calls: int | None = None
    timeout: float | None = None

    def judge(self, selected: str | None, progress: Callable[[str], None]) -> Judge | None:
        """`selected` is the name in a target, whose judge runs only where it can."""
        name = selected if self.command is None else self.command
        if isinstance(name, str) and (name in OPENCV_VERSIONS or name in _ADDED.all()):
            words = _ADDED.all().get(name) or _opencv(name, required=bool(self.command))
        elif self.command is not None:
            words = _words(self.command)
            name = " ".join(Path(word).name for word in words)
        elif selected:
            help = suggest(selected, [*OPENCV_VERSIONS, *_ADDED.all()], "judges")
            message = f'the target selects the judge "{selected}", and there is none of that name'
            raise SurgeryError(message, f"{help}. A command can only come from --judge or a plugin")
        else:
            return None
        if not words:
            return None
        is_optional = self.command is None
        return Judge(name, words, self.most_calls, self.timeout, progress, is_optional=is_optional)


def _words(command: str | Sequence[str]) -> tuple[str, ...]:
    """A judge runs in a folder of its own, so words that are paths from here become absolute."""
    try:
        words = _split(command) if isinstance(command, str) else list(map(os.fspath, command))
    except ValueError as error:
        raise SurgeryError(f"{error} in {command}", "close the quotes", "--judge") from None
    if not words:
        raise SurgeryError("the command is empty", "write --judge 'python judge.py'", "--judge")
    program, *arguments = words
    return _absolute(_find(program) or program), *map(_absolute, arguments)


def _find(program: str) -> str | None:
    """A file here that is called `python` does not stand in for the program.

    On Windows `which` looks here first, unless it is given a folder.
    """
    if sys.platform == "win32" and Path(program).name == program:
        endings = [*os.environ.get("PATHEXT", ".EXE").split(os.pathsep), ""]
        for folder, ending in itertools.product(os.get_exec_path(), endings):
            if folder and (found := shutil.which(str(Path(folder, program + ending)))):
                return found
    return shutil.which(program)


def _absolute(word: str) -> str:
    option, equals, value = word.partition("=")
    if option.startswith("-") and equals and _is_a_path(value):
        return f"{option}={Path(value).absolute()}"
    return str(Path(word).absolute()) if _is_a_path(word) else word


def _split(command: str) -> list[str]:
    """On Windows a backslash separates folders, and escapes nothing."""
    return shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)


def _is_a_path(word: str) -> bool:
    has_folders = word in (".", "..") or "/" in word or os.sep in word
    return os.path.exists(word) if has_folders else os.path.isfile(word)  # noqa: PTH110, PTH113


def _opencv(name: str, *, required: bool) -> tuple[str, ...]:
    version = OPENCV_VERSIONS[name]
    if _installed_opencv() == version:
        return OPENCV
    if required:
        help = f'run pip install "opencv-python-headless=={version}.*"'
        raise SurgeryError(f"cv2 of version {version} cannot be imported", help, "--judge")
    return ()


@functools.cache
def _installed_opencv() -> str:
    found = subprocess.run(OPENCV, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    return found.stdout.strip()
