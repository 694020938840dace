"""What `explain` says of a name, or of an importer's error."""

import inspect
import re
import textwrap
from collections.abc import Iterable
from difflib import get_close_matches

from surgery.checker import RULES, Target, builtin_targets, load_target
from surgery.checker.rule import Rule
from surgery.core.base.errors import SurgeryError
from surgery.core.contract.emitters import EMITTERS
from surgery.core.contract.steps import TRANSFORMS
from surgery.recipe import builtin_recipes

WIDTH = 100
# Unity's console shows rich text, and a copy keeps the tags.
RICH_TEXT = re.compile(r"</?(?:b|i|color)(?:=[^>]*)?>")


def explain(text: str) -> str:
    name = text.strip()
    step, dashed = name.replace("-", "_"), name.replace("_", "-")
    steps, rules, recipes = TRANSFORMS.all(), RULES.all(), builtin_recipes()
    if name in steps or (step in steps and name not in rules and name not in recipes):
        return f"{step} (step)\n\n{inspect.getdoc(steps[step])}"
    if dashed in rules:
        return _describe_rule(rules[dashed])
    if dashed in recipes:
        return recipes[dashed].read_text("utf-8").rstrip()
    if emitter := EMITTERS.all().get(name):
        return f"{name} (emitter)\n\n{inspect.getdoc(emitter)}"
    if name in builtin_targets() or re.fullmatch(r".*\.ya?ml", name, re.IGNORECASE):
        return _describe_target(load_target(name))
    if causes := _rules_behind(name):
        opening = "That error comes from:" if len(causes) == 1 else "That error has these causes:"
        return "\n\n".join([opening, *map(_describe_rule, causes)])
    nearest = get_close_matches(name[:WIDTH], [*steps, *rules, *recipes, *builtin_targets()], n=1)
    guess = f'did you mean "{nearest[0]}"? ' if nearest else ""
    raise SurgeryError(
        "that is no rule, step, target or recipe, nor an importer's error that is known",
        f"{guess}`surgery list` shows the names, and `surgery check` finds a model's problems",
    )


def _rules_behind(error: str) -> list[Rule]:
    """The rules whose findings make an importer say this, the closest match first."""
    text = " ".join(RICH_TEXT.sub("", error).split())
    longest: dict[Rule, int] = {}
    for rule in RULES.all().values():
        matches = (re.search(pattern, text) for pattern in rule.errors)
        if lengths := [len(match[0]) for match in matches if match]:
            longest[rule] = max(lengths)
    return sorted(longest, key=longest.__getitem__, reverse=True)


def _describe_rule(rule: Rule) -> str:
    targets = [name for name in builtin_targets() if load_target(name).runs(rule)]
    target = targets[0] if len(targets) == 1 else "TARGET"
    return (
        f"{rule.name} ({rule.severity})\n\n{rule.help}\n\n{_listed('Targets', targets)}\n"
        f"To find it: surgery check MODEL --target {target}\n"
        f"To fix it:  surgery fix MODEL --target {target} -o OUT"
    )


def _describe_target(target: Target) -> str:
    facts: dict[str, Iterable[str] | None] = {
        "Importer": [target.importer] if target.importer else None,
        "Extends": target.ancestors,
        "Highest rank": None if target.max_rank is None else [str(target.max_rank)],
        "Types": sorted(target.dtypes or ()),
        "Ops": sorted(target.ops or ()),
        "Rules": sorted(target.rules),
    }
    lines = [_listed(label, values) for label, values in facts.items() if values]
    command = f"To make a model fit: surgery fix MODEL --target {target.name} -o OUT"
    return "\n".join([f"{target.name} (target)\n\n{target.description}\n", *lines, command])


def _listed(label: str, values: Iterable[str]) -> str:
    text = f"{label}: {', '.join(values) or 'none'}"
    return textwrap.fill(text, WIDTH, subsequent_indent="  ", break_on_hyphens=False)
