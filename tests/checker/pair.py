"""A graph that trips a rule, and a near miss. Each family lists its own in `pairs.py`."""

from pathlib import Path
from typing import NamedTuple

from onnx import ModelProto

from surgery.core.program import Program
from surgery.testing import parse


class Pair(NamedTuple):
    rule: str
    target: str
    trips: ModelProto | Path | Program
    near_miss: ModelProto | Path | Program


def varied(rule, target, text, faulty, fine, opset=13, **weights):
    """A pair from one graph, whose text has a `$` for the part in which the two differ."""
    models = (parse(f"g {text.replace('$', part)}", opset, **weights) for part in (faulty, fine))
    return Pair(rule, target, *models)
