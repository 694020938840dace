"""Every built-in rule has a graph that trips it, and a near miss that does not."""

from functools import cache
from pathlib import Path

import pytest

from surgery.checker import RULES, check, check_file, load_target
from surgery.core.base.plugins import plugin_of
from surgery.core.files.load import from_proto
from surgery.core.program import Program
from tests.checker.barracuda.pairs import PAIRS as BARRACUDA
from tests.checker.general.pairs import PAIRS as GENERAL
from tests.checker.ml_agents.pairs import PAIRS as ML_AGENTS
from tests.checker.sentis.pairs import PAIRS as SENTIS
from tests.checker.tflite.pairs import PAIRS as TFLITE

PAIRS = [*BARRACUDA, *GENERAL, *ML_AGENTS, *SENTIS, *TFLITE]
# Those that read a finished .tflite are in tflite/test_files.py.
BUILT_IN = [
    name
    for name, rule in RULES.all().items()
    if not plugin_of(rule.function) and not rule.reads_tflite
]

target_named = cache(load_target)


def reported(model, target):
    if isinstance(model, Path):
        return check_file(model, target)
    return check(model if isinstance(model, Program) else from_proto(model), target)


@pytest.mark.parametrize("rule", BUILT_IN)
def test_a_rule_reports_its_fault_and_not_the_near_miss(rule):
    pairs = [pair for pair in PAIRS if pair.rule == rule]
    assert pairs, f"add a pair for {rule} to its family's pairs.py"
    for index, pair in enumerate(pairs):
        # A broken graph is spared the other rules, so it would pass for any near miss.
        target = target_named(pair.target).narrowed(select=[rule, "broken-graph"])
        found = reported(pair.trips, target)
        assert rule in {finding.rule for finding in found}, f"pair {index}"
        assert not any("cannot be decided" in finding.message for finding in found)
        assert reported(pair.near_miss, target) == [], f"pair {index}"


def test_every_pair_is_for_a_built_in_rule():
    assert {pair.rule for pair in PAIRS} == set(BUILT_IN)
