"""Long runs of the property tests and of the fuzzers for model files."""

import argparse
import faulthandler
import multiprocessing
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tests.robustness.edge_mutants import check_edge_mutant
from tests.robustness.edge_trials import check_edge_trial
from tests.robustness.mangling import check_damaged_model, check_range_reader
from tests.robustness.mutants import check_mutant
from tests.robustness.outcomes import Outcome, summary
from tests.robustness.trials import run_trial

CHECKS = {
    "recipes": lambda seed, folder: run_trial(seed, folder, verify=seed % 5 == 0),
    "edge-pairs": lambda seed, _: check_edge_trial(seed),
    "mutants": check_mutant,
    "edge-mutants": lambda seed, _: check_edge_mutant(seed),
    "range-reader": check_range_reader,
    "damaged-models": check_damaged_model,
}
HANG_SECONDS = 300


def try_seed(check: str, seed: int) -> Outcome:
    faulthandler.enable()
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    try:
        with tempfile.TemporaryDirectory() as folder:
            outcome = CHECKS[check](seed, Path(folder))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}:{place.lineno}"
        return Outcome(check, "traceback", where, f"{error!r:.300}", failed=True)
    finally:
        faulthandler.cancel_dump_traceback_later()
    return outcome if isinstance(outcome, Outcome) else Outcome(check, outcome)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--jobs", type=int, default=1, help="how many processes share the seeds")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop after this long")
    arguments = parser.parse_args()
    deadline = time.monotonic() + 60 * arguments.minutes
    seeds = range(arguments.first, arguments.first + arguments.count)
    outcomes: dict[int, Outcome] = {}
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        results = pool.map(partial(try_seed, arguments.check), seeds)
        for seed, outcome in zip(seeds, results, strict=True):
            outcomes[seed] = outcome
            if outcome.detail:
                print(f"seed {seed}: {outcome.result}: {outcome.detail}", flush=True)
            if time.monotonic() > deadline:
                pool.shutdown(cancel_futures=True)
                break
    print(*summary(outcomes), sep="\n")
    sys.exit(any(outcome.failed for outcome in outcomes.values()))


if __name__ == "__main__":
    main()
