"""What `diff` prints."""

from collections.abc import Iterator

from rich.text import Text

from surgery.describe.difference import Entry, ModelDifference
from surgery.report.terminal import Row, is_verbose, say, show_table
from surgery.verification.distance import Distances

MARKS = {"removed": Text("-", "red"), "added": Text("+", "green"), "changed": Text("~", "yellow")}
MOST_ROWS = 6  # of each kind of change to nodes and weights


def show_difference(difference: ModelDifference) -> None:
    say(("- ", "red"), difference.files[0], ("\n+ ", "green"), difference.files[1])
    for title, entries in difference.sections.items():
        if entries:
            say((title, "bold"))
            brief = title in ("nodes", "weights") and not is_verbose()
            show_table(_entry_rows(entries, brief=brief), ("", "", ""))
    if not any(difference.sections.values()):
        say("no difference in the interface, ops, nodes or weights")
    _show_values(difference.values)


def _entry_rows(entries: list[Entry], *, brief: bool) -> Iterator[Row]:
    for change, mark in MARKS.items():
        rows = [entry for entry in entries if entry.change == change]
        shown = rows[:MOST_ROWS] if brief else rows
        for entry in shown:
            yield mark, entry.name, entry.detail
        if rest := len(rows) - len(shown):
            yield mark, Text(f"and {rest:,} more; --verbose lists them", "dim"), ""


def _show_values(values: Distances) -> None:
    if values.reason:
        say(("values", "bold"), f" were not compared: {values.reason}")
        return
    say(("values", "bold"), f", in {values.runs} runs")
    rows: list[Row] = []
    for name, distance in values.outputs.items():
        close = f"within tolerance: {distance.error:.1e}" if distance.error else "equal"
        rows.append((name, Text(distance.problem, "red") if distance.problem else close))
    show_table(rows)
