"""Joins like fixes, so that a planned recipe has one step where it could have hundreds."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from surgery.checker.findings import Fix

# Options that list what a step works on. Any other tuple, such as a shape, is one value.
SELECTIONS = frozenset({"nodes", "ops", "names", "tensors", "inputs", "outputs", "avoid"})


def merge_fixes(first: Fix, second: Fix) -> Fix | None:
    """One fix that does the work of both, if there is one."""
    if _kind(first) != _kind(second):
        return None
    steps = [_merge_steps(a, b) for a, b in zip(first.steps, second.steps, strict=True)]
    if None in steps:
        return None
    effects = dict.fromkeys(filter(None, f"{first.effect}; {second.effect}".split("; ")))
    return Fix(
        *steps,
        safety=first.safety,
        phase=first.phase,
        effect="; ".join(effects),
        optional=first.optional,
    )


def _kind(fix: Fix) -> tuple[object, ...]:
    return fix.safety, fix.phase, fix.optional, *map(type, fix.steps)


def _merge_steps(first: Any, second: Any) -> Any:
    joined: dict[str, Any] = {}
    for field in fields(first):
        a, b = getattr(first, field.name), getattr(second, field.name)
        if a == b:
            continue
        if isinstance(a, Mapping) and all(a[key] == b[key] for key in a.keys() & b.keys()):
            joined[field.name] = {**a, **b}
        elif field.name in SELECTIONS and isinstance(a, tuple) and a and b:  # empty selects all
            joined[field.name] = tuple(dict.fromkeys((*a, *b)))
        else:
            return None
    return replace(first, **joined)
