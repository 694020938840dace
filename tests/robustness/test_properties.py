"""Short seeded runs of what `python -m benchmarks.soak` runs at length."""

from collections import Counter

import numpy as np
import pytest

from surgery.testing import parse
from tests.robustness.edge_mutants import EDITS, check_edge_mutant
from tests.robustness.edge_trials import GROUPS, check_edge_trial
from tests.robustness.judge import Judge, Port, runner
from tests.robustness.mangling import check_damaged_model, check_range_reader
from tests.robustness.mutants import check_mutant
from tests.robustness.trials import run_trial


@pytest.mark.parametrize(("seeds", "verify"), [(range(150), False), (range(150, 190), True)])
def test_generated_recipes_on_generated_models(tmp_path, seeds, verify):
    outcomes = Counter(run_trial(seed, tmp_path, verify=verify) for seed in seeds)
    assert outcomes["matched"] > len(seeds) / 2


def test_the_range_reader_agrees_with_protobuf(tmp_path):
    outcomes = Counter(check_range_reader(seed, tmp_path) for seed in range(400))
    assert min(outcomes["matched"], outcomes["refused"]) > 50


def test_damaged_models_never_end_in_a_traceback(tmp_path):
    outcomes = Counter(check_damaged_model(seed, tmp_path) for seed in range(200))
    assert min(outcomes["processed"], outcomes["refused"]) > 20


def test_verification_catches_edited_results(tmp_path):
    assert Counter(check_mutant(seed, tmp_path) for seed in range(12))["caught"] > 3


def test_no_mutant_that_differs_at_an_edge_is_verified():
    outcomes = {seed: check_edge_mutant(seed) for seed in range(2 * len(EDITS))}
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome.failed} == {}
    assert {outcome.group for outcome in outcomes.values()} == set(EDITS)


def test_the_judge_tells_a_rounded_tie_from_a_wrong_choice():
    def is_caught(summed):
        text = (
            "g (float[8,3,2] x) => (int64[8,1,1] y) {{ t = {} y = ArgMax<axis=1, {}>(t) }}".format
        )
        first, last = (parse(text(summed, f"select_last_index={n}")) for n in (0, 1))
        judge = Judge(first, {"x": Port((8, 3, 2), np.float32)}, 1e-3, rounds_inside=True)
        return bool(judge.find_witness(runner(last), ["equal"]))

    assert is_caught("ReduceMax<axes=[2]>(x)")
    assert not is_caught("ReduceMean<axes=[2]>(x)")


def test_no_verified_result_is_wrong_on_edge_inputs():
    outcomes = {seed: check_edge_trial(seed) for seed in range(2 * len(GROUPS))}
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome.failed} == {}
    assert sum(outcome.result == "verified" for outcome in outcomes.values()) > len(outcomes) / 2
