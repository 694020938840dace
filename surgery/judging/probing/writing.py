"""A survey as a target file, with the evidence in its comments."""

import json
import textwrap
from collections.abc import Iterator

from surgery.checker.forms import has_form
from surgery.core.base.text import one_line
from surgery.judging.judge import Failure
from surgery.judging.probing.graphs import Probe
from surgery.judging.probing.survey import DTYPES, OPSETS, RANKS, Survey

WIDTH = 100
# The rule that each failed feature turns on.
RULES = {
    "a constant output": "constant-output",
    "an unread input": "unread-input",
    "free sizes": "free-dimension",
}


def target_text(survey: Survey, judge: str) -> str:
    count = len(survey.failures) + len(survey.features)
    lines = [
        f"# Written by `surgery probe` from {count} small graphs. Other forms are untried.",
        "version: 1",
        f"description: {json.dumps(f'What the judge {judge} was seen to run')}",
        *_ops(survey),
        *_limits(survey),
        "rules:",
        "  local-function:",
        "  input-without-shape:",
        *_file_rules(survey),
        *_faulty_forms(survey),
    ]
    return "\n".join(lines) + "\n"


def working_ops(survey: Survey) -> list[str]:
    return list(filter(survey.has, survey.ops))


def _ops(survey: Survey) -> Iterator[str]:
    yield "# These ops are missing, or fail in their plainest forms:"
    for first, *_ in survey.ops.values():
        if not survey.has(first.op) and (failure := survey.failures.get(first)):
            yield _comment(first.op, failure, "#   ")
    yield "ops: ["
    names = ", ".join(sorted([*working_ops(survey), "Constant"]))
    yield from textwrap.wrap(names, WIDTH, initial_indent="  ", subsequent_indent="  ")
    yield "]"


def _limits(survey: Survey) -> Iterator[str]:
    yield from _evidence(survey, [f"{name} inside" for name in DTYPES], "# ")
    yield f"dtypes: [{', '.join(_working_dtypes(survey, 'inside'))}]"
    if failed := [rank for rank in RANKS if survey.features.get(f"rank {rank}")]:
        yield from _evidence(survey, [f"rank {failed[0]}"], "# ")
        yield f"max_rank: {max([4, *(rank for rank in RANKS if rank < failed[0])])}"


def _file_rules(survey: Survey) -> Iterator[str]:
    for name, rule in RULES.items():
        if survey.features.get(name):
            yield from _evidence(survey, [name], "  # ")
            yield f"  {rule}:"
    if evidence := list(_evidence(survey, [f"{name} as an input" for name in DTYPES], "  # ")):
        yield from evidence
        yield f"  input-dtype: {{allowed: [{', '.join(_working_dtypes(survey, 'as an input'))}]}}"
    if survey.opsets != OPSETS:
        yield "  # A single Relu fails in the opsets beyond these."
        yield f"  opset-range: {{oldest: {survey.opsets[0]}, newest: {survey.opsets[-1]}}}"


def _working_dtypes(survey: Survey, where: str) -> list[str]:
    return ["float32", *(n for n in DTYPES if survey.features.get(f"{n} {where}", True) is None)]


def _faulty_forms(survey: Survey) -> Iterator[str]:
    """A form is what a failed probe has and no working one of its op has."""
    entries = []
    for op in working_ops(survey):
        judged = {p: survey.failures[p] for p in survey.ops[op] if p in survey.failures}
        working = [probe for probe, failure in judged.items() if not failure]
        forms: list[str] = []
        for probe, failure in judged.items():
            if failure:
                entries.append(_comment(str(probe), failure, "      # "))
                is_explained = any(has_form(probe.traits, form) for form in forms)
                if not is_explained and (form := _form(probe, working)):
                    forms.append(form)
        if forms:
            entries.append(f"      {op}: {json.dumps(forms)}")
    if any(not entry.lstrip().startswith("#") for entry in entries):
        yield from ["  faulty-form:", f"    opset: {survey.opset}", "    forms:"]
    yield from entries


def _form(failed: Probe, working: list[Probe]) -> str:
    """Empty if a working probe has all its traits, so that none of them explains the failure."""
    unseen = failed.traits.difference(*(probe.traits for probe in working))
    shared = failed.traits.intersection(*(probe.traits for probe in working))
    narrowest_first = [unseen, failed.traits - working[0].traits, failed.traits - shared]
    # The op's version is blamed only where nothing else explains the failure.
    for traits in (*map(_without_version, narrowest_first), *narrowest_first):
        if not any(traits <= probe.traits for probe in working):
            return ", ".join(sorted(traits))
    return ""


def _without_version(traits: frozenset[str]) -> frozenset[str]:
    return frozenset(trait for trait in traits if not trait.startswith("version"))


def _evidence(survey: Survey, features: list[str], indent: str) -> Iterator[str]:
    for name in features:
        if failure := survey.features.get(name):
            yield _comment(name, failure, indent)


def _comment(subject: str, failure: Failure, indent: str) -> str:
    """The end of a message is where an importer gives its reason."""
    start = f"{indent}{subject}: {failure.kind}: "
    words, room = one_line(failure.words), max(WIDTH + 40 - len(start), 60)
    return start + (words if len(words) <= room else f"... {words[-room:].split(' ', 1)[-1]}")
