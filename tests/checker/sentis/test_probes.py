"""`check` and `fix` against what the real importers did with small graphs."""

import json
from pathlib import Path

import pytest

from surgery.testing import errors, findings, run_fixed
from tests.checker.sentis.pairs import PROBES

VERDICTS = json.loads((PROBES / "verdicts.json").read_text())["probes"]
RELEASES = {"sentis-2.1": "2.1.3", "sentis-2.2": "2.2.1", "sentis-2.4": "2.4.0"}
WITHOUT_FIX = {"gridsample_cubic", "input_no_shape", "output_dangling", "rank9"}


def is_faulty(probe, target):
    return VERDICTS[probe][RELEASES[target]]["verdict"] not in ("ok", "renamed")


@pytest.mark.parametrize("target", RELEASES)
def test_errors_are_exactly_the_importers_failures(target):
    flagged = {probe for probe in VERDICTS if errors(PROBES / probe, target)}
    assert flagged == {probe for probe in VERDICTS if is_faulty(probe, target)}


FIXABLE = {
    probe: target
    for target in RELEASES
    for probe in VERDICTS
    if is_faulty(probe, target) and Path(probe).stem not in WITHOUT_FIX
}


@pytest.mark.parametrize(("probe", "target"), FIXABLE.items())
def test_a_faulty_probe_is_fixed_and_verified(probe, target):
    assert run_fixed(PROBES / probe, target).graph.output


@pytest.mark.parametrize(
    ("probe", "rule", "severity"),
    [
        ("clip_data_max", "sentis-cpu-fallback", "warning"),
        ("nonzero_gather", "sentis-readback", "warning"),
        ("lstm_state", "sentis-pixel-backend", "note"),
        ("names_colon_zero", "sentis-name-suffix", "note"),
    ],
)
def test_what_works_with_a_catch_is_no_error(probe, rule, severity):
    assert {d.severity for d in findings(PROBES / f"{probe}.onnx", "sentis-2.2", rule)} == {
        severity
    }


def test_shape_arithmetic_is_not_called_slow():
    assert findings(PROBES / "shape_chain.onnx", "sentis-2.4") == []
