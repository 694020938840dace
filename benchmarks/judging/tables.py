"""The records of a run, as text."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence

from benchmarks.judging.trial import CORRECT, OUTCOMES, REFUSED, TRACEBACK, Record

COSTLY = 1.5


def is_miss(record: Record) -> bool:
    return bool(record.original_fault) and not record.errors


def is_false_alarm(record: Record) -> bool:
    return record.original_fault == "" and bool(record.errors)


def work_ratio(record: Record) -> float:
    before, after = record.multiply_adds
    if not before:
        return math.inf if after else 1
    return after / before


def line(record: Record) -> str:
    detail = record.detail.strip().splitlines()[-1:] or [""]
    if is_miss(record):
        detail.append(f"missed by check: {record.original_fault}")
    words = [record.target, record.name, record.subject, f"{record.outcome}:", *detail]
    return " ".join(filter(None, words))[:300]


def model_line(record: Record) -> str:
    work = "{:,} -> {:,} multiply-adds".format(*record.multiply_adds)
    size = "{:,} -> {:,} bytes".format(*record.file_bytes)
    calls = f", {record.calls} calls" if record.calls else ""
    return f"{line(record)} {work} ({work_ratio(record):.2f}x), {size}{calls}"


def summary(records: Sequence[Record]) -> str:
    """A column for each target, and one for all."""
    columns = {r.target: [] for r in records} | {"all": list(records)}
    for record in records:
        columns[record.target].append(record)
    figures = [_figures(column) for column in columns.values()]
    rows = [["", *columns], *([key, *(each[key] for each in figures)] for key in figures[0])]
    width = max(len(row[0]) for row in rows)
    lines = [row[0].ljust(width) + "".join(f"{cell:>21}" for cell in row[1:]) for row in rows]
    reasons = Counter(record.inexpressible for record in records if record.inexpressible)
    return "\n".join([*lines, *(f"not expressible: {n} with {why}" for why, n in reasons.items())])


def _figures(records: Sequence[Record]) -> dict[str, object]:
    outcomes = Counter(record.outcome for record in records)
    expressible = [record for record in records if not record.inexpressible]
    faulty = [record for record in records if record.original_fault]
    sound = [record for record in records if record.original_fault == ""]
    written = [record for record in records if record.outcome not in (REFUSED, TRACEBACK)]
    before, after = (sum(record.multiply_adds[side] for record in written) for side in (0, 1))
    return {
        "models": len(records),
        **{outcome: outcomes[outcome] for outcome in OUTCOMES},
        "correct, of all": _share(outcomes[CORRECT], records),
        "correct, of those that the importer could express": _share(
            sum(record.outcome == CORRECT for record in expressible), expressible
        ),
        "correct with a tail": sum(r.has_tail and r.outcome == CORRECT for r in records),
        "check: misses, of the faulty originals": _share(sum(map(is_miss, faulty)), faulty),
        "check: false alarms, of the sound ones": _share(sum(map(is_false_alarm, sound)), sound),
        "calls of the judge, median": statistics.median(record.calls for record in records),
        "multiply-adds, after over before": f"{after / max(before, 1):.2f}",
        f"results with over {COSTLY} times as many": sum(work_ratio(r) > COSTLY for r in written),
    }


def _share(count: int, among: Sequence[Record]) -> str:
    return f"{count}/{len(among)} {count / len(among):6.1%}" if among else "-"
