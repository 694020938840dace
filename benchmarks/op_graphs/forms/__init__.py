"""For each op, a function that adds it in a form drawn at random. Importing fills `FORMS`."""

from benchmarks.op_graphs.forms import (  # noqa: F401
    elementwise,
    indexing,
    layers,
    movement,
    reductions,
    signals,
    sources,
    windows,
)
from benchmarks.op_graphs.forms.table import FORMS, Form

__all__ = ["FORMS", "Form"]
