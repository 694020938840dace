"""What `explain` says of a name, or of an importer's error."""

import inspect
import re
import string
import textwrap
from collections.abc import Iterable
from difflib import get_close_matches

from surgery.checker import RULES, Target, builtin_targets, load_target
from surgery.checker.rule import Rule
from surgery.core.base.errors import SurgeryError
from surgery.core.contract.emitters import EMITTERS
from surgery.core.contract.steps import TRANSFORMS
from surgery.describe.messages import LAST_RESORTS, MESSAGES
from surgery.recipe import builtin_recipes

WIDTH = 100
# Unity's console shows rich text, and a copy keeps the tags.
RICH_TEXT = re.compile(r"</?(?:b|i|color)(?:=[^>]*)?>")
# A shell eats some of these, and a forum or a chat curls or adds others.
QUOTES = "'\"`\u2018\u2019\u201c\u201d"
QUOTE_OR_CLASS = re.compile(rf"((?<!\\)\[(?:\\.|[^\]])*\])|\\?[{QUOTES}]")
OWN_FINDING = re.compile(r"\b(?:error|warning|note)\[([\w-]+)\]")


def explain(text: str) -> str:
    name = text.strip(QUOTES + string.whitespace)
    if own := OWN_FINDING.search(name):
        name = own[1]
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
    if explanation := _describe_error(text):
        return explanation
    nearest = get_close_matches(name[:WIDTH], [*steps, *rules, *recipes, *builtin_targets()], n=1)
    guess = f'did you mean "{nearest[0]}"? ' if nearest else ""
    raise SurgeryError(
        "that is no rule, step, target or recipe, nor an importer's error that is known",
        f"{guess}`surgery list` shows the names, and `surgery check` finds a model's problems",
    )


def _describe_error(pasted: str) -> str:
    text = " ".join(re.sub(f"[{QUOTES}]", "", RICH_TEXT.sub("", pasted)).split())
    rules = RULES.all()
    lengths = {rule: _longest_match(rule.errors, text) for rule in rules.values()}
    causes = sorted(filter(lengths.get, lengths), key=lengths.__getitem__, reverse=True)
    known = MESSAGES if causes else [*MESSAGES, *LAST_RESORTS]
    message = next((each for each in known if _longest_match([each.pattern], text)), None)
    parts = [textwrap.fill(message.meaning, WIDTH)] if message else []
    causes += [
        rules[name] for name in (message.rules if message else ()) if not lengths[rules[name]]
    ]
    if causes:
        parts.append(
            "That error comes from:" if len(causes) == 1 else "That error has these causes:"
        )
    return "\n\n".join([*parts, *map(_describe_rule, causes)])


def _longest_match(patterns: Iterable[str], text: str) -> int:
    """`text` has lost its quotes, so the patterns do without theirs."""
    bare = (QUOTE_OR_CLASS.sub(lambda found: found[1] or "(?:)", each) for each in patterns)
    return max((len(found[0]) for each in bare if (found := re.search(each, text))), default=0)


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
