"""The console, and pieces that every report uses."""

import json
import math
import os
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from typing import Any

from rich.console import Console, RenderableType
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from surgery.core.base.errors import SurgeryError
from surgery.core.base.plugins import PluginError

Row = tuple[str | Text, ...]

PIPE_WIDTH = 200
SECONDS_BETWEEN_LINES = 5.0
# A name from a model could move the cursor, reverse the text, or give GitHub Actions a command.
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
CI_COMMAND = re.compile(r"^(\s*:)(?=:)|(##)(?=(?:vso)?\[)", re.MULTILINE)

# Set once by the command line, for all its threads. The API prints nothing, so never reads it.
_verbosity = "normal"


def set_verbosity(*, quiet: bool, verbose: bool) -> None:
    global _verbosity
    _verbosity = "normal"
    if quiet != verbose:  # together they cancel
        _verbosity = "quiet" if quiet else "verbose"


def is_quiet() -> bool:
    return _verbosity == "quiet"


def is_verbose() -> bool:
    return _verbosity == "verbose"


def console(*, stderr: bool = False) -> Console:
    """Markup is off, because names from a model may look like it."""
    colours: Any = None if os.environ.get("NO_COLOR") else "auto"
    screen = Console(
        stderr=stderr, color_system=colours, markup=False, highlight=False, emoji=False
    )
    if not screen.is_terminal:
        screen.width = PIPE_WIDTH
    return screen


def say(*parts: str | tuple[str, str], stderr: bool = False) -> None:
    """One line, never folded, from texts and `(text, style)` pairs."""
    _show(Text.assemble(*parts, no_wrap=True, overflow="ignore"), console(stderr=stderr))


def show_table(rows: Iterable[Row], headings: tuple[str, ...] = ("", "")) -> None:
    grid = Table(box=None, header_style="dim", padding=(0, 0, 0, 2), show_header=any(headings))
    for heading in headings:
        grid.add_column(heading, overflow="fold")
    for row in rows:
        grid.add_row(*row)
    _show(grid, console())


def show_error(error: SurgeryError) -> None:
    if is_verbose() and isinstance(error, PluginError) and error.__cause__:
        say("".join(traceback.format_exception(error.__cause__)), stderr=True)
    say(("error: ", "bold red"), str(error), stderr=True)


def show_json(value: Any) -> None:
    print(json.dumps(_plain(value), indent=2))


def printable(text: str) -> str:
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def _show(content: RenderableType, screen: Console) -> None:
    segments = [Segment(printable(text), style) for text, style, _ in screen.render(content)]
    with screen.capture() as captured:
        screen.print(Segments(segments), crop=False)
    text = CI_COMMAND.sub(r"\1\2 ", captured.get())
    text = "".join(f"{line.rstrip()}\n" for line in text.removesuffix("\n").split("\n"))
    print(text, end="", file=sys.stderr if screen.stderr else sys.stdout, flush=True)


@contextmanager
def progress(prefix: str = "") -> Iterator[Callable[[str], None]]:
    """A spinner that names the current work, on a terminal; elsewhere a line now and then."""
    screen = console(stderr=True)
    if is_quiet():
        yield lambda _: None
        return
    if not screen.is_terminal:
        with _progress_lines(prefix) as update:
            yield update
        return
    with screen.status("") as status:
        yield lambda text: status.update(Text(prefix + printable(text)))


@contextmanager
def _progress_lines(prefix: str) -> Iterator[Callable[[str], None]]:
    """Short work prints nothing. A thread keeps time, as one step may be all of a long run."""
    current, start, done = "", time.monotonic(), threading.Event()

    def update(text: str) -> None:
        nonlocal current
        current = text
        if is_verbose():
            say(prefix, text, stderr=True)

    def keep_time() -> None:
        while not done.wait(SECONDS_BETWEEN_LINES):
            say(prefix, f"{current} ({time.monotonic() - start:.0f} s)", stderr=True)

    clock = threading.Thread(target=keep_time, daemon=True)
    clock.start()
    try:
        yield update
    finally:
        done.set()
        clock.join()


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _plain(value: Any) -> Any:
    if hasattr(value, "as_json"):
        return _plain(value.as_json())
    if is_dataclass(value):
        return {f.name: _plain(getattr(value, f.name)) for f in fields(value) if f.repr}
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None  # JSON has no such number
    return value if isinstance(value, str | int | float | None) else str(value)
