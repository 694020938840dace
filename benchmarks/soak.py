"""Long runs of the property tests and of the fuzzers for model files."""

import argparse
import faulthandler
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from tests.robustness.mangling import check_damaged_model, check_range_reader
from tests.robustness.mutants import check_mutant
from tests.robustness.trials import run_trial

CHECKS = {
    "recipes": lambda seed, folder: run_trial(seed, folder, verify=seed % 5 == 0),
    "mutants": check_mutant,
    "range-reader": check_range_reader,
    "damaged-models": check_damaged_model,
}
HANG_SECONDS = 300


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop after this long")
    arguments = parser.parse_args()
    faulthandler.enable()
    deadline = time.monotonic() + 60 * arguments.minutes
    outcomes: Counter[str] = Counter()
    for seed in range(arguments.first, arguments.first + arguments.count):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        with tempfile.TemporaryDirectory() as folder:
            try:
                outcomes[CHECKS[arguments.check](seed, Path(folder))] += 1
            except Exception as error:
                outcomes["FAILED"] += 1
                place = traceback.extract_tb(error.__traceback__)[-1]
                where = f"{Path(place.filename).name}:{place.lineno}"
                print(f"seed {seed}: {where}: {error!r:.300}", flush=True)
        if time.monotonic() > deadline:
            break
    print(dict(outcomes))
    sys.exit(outcomes["FAILED"] > 0)


if __name__ == "__main__":
    main()
