"""The console, and pieces that every report uses."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from surgery.core.errors import SurgeryError

PIPE_WIDTH = 200


def console(*, stderr: bool = False) -> Console:
    """Markup is off, because names from a model may look like it."""
    screen = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not screen.is_terminal:
        screen.width = PIPE_WIDTH
    return screen


def say(*parts: str | tuple[str, str], stderr: bool = False) -> None:
    """One line, never folded, from texts and `(text, style)` pairs."""
    console(stderr=stderr).print(Text.assemble(*parts), soft_wrap=True)


def table(*headings: str, right: tuple[str, ...] = ()) -> Table:
    grid = Table(box=None, header_style="dim", padding=(0, 0, 0, 2), show_header=any(headings))
    for heading in headings:
        grid.add_column(heading, justify="right" if heading in right else "left", overflow="fold")
    return grid


def show_table(grid: Table) -> None:
    screen = console()
    with screen.capture() as captured:
        screen.print(grid)
    screen.file.write("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()))


def show_error(error: SurgeryError) -> None:
    say(("error: ", "bold red"), str(error), stderr=True)


def show_json(value: Any) -> None:
    print(json.dumps(_plain(value), indent=2))


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A spinner that names the current work, on a terminal only."""
    screen = console(stderr=True)
    if not screen.is_terminal:
        yield lambda _: None
        return
    with screen.status("") as status:
        yield lambda text: status.update(Text(text))


def size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if abs(count) < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} GB"


def _plain(value: Any) -> Any:
    if hasattr(value, "as_json"):
        return value.as_json()
    if is_dataclass(value):
        return {f.name: _plain(getattr(value, f.name)) for f in fields(value) if f.repr}
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return value if isinstance(value, str | int | float | None) else str(value)
