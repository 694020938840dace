"""What came of one seed, and the table that a long run prints."""

from collections import Counter, defaultdict
from dataclasses import dataclass

SEEDS_SHOWN = 12


@dataclass(frozen=True)
class Outcome:
    group: str  # a kind of mutant, or a target
    result: str
    cause: str = ""  # seeds are listed under it
    detail: str = ""
    failed: bool = False


def summary(outcomes):
    """Lines that count each group's results and list seeds by cause, from an outcome per seed."""
    counts, seeds = defaultdict(Counter), defaultdict(list)
    for seed, outcome in outcomes.items():
        counts[outcome.group][outcome.result] += 1
        if outcome.cause:
            seeds[outcome.result, outcome.cause].append(seed)
    for (result, cause), found in sorted(seeds.items()):
        shown = " ".join(map(str, found[:SEEDS_SHOWN])) + (" ..." if found[SEEDS_SHOWN:] else "")
        yield f"{result} ({len(found)}): {cause}: seeds {shown}"
    for group, results in sorted(counts.items()):
        listed = ", ".join(f"{count} {result}" for result, count in results.most_common())
        yield f"{group}: {results.total()} tried: {listed}"
    yield f"{sum(outcome.failed for outcome in outcomes.values())} of {len(outcomes)} failed"
