"""docs/steps.md, from the steps' docstrings and fields."""

import json
import sys
from collections import Counter
from collections.abc import Collection, Iterator

from surgery.core.base.plugins import plugin_of
from surgery.core.contract.steps import TRANSFORMS
from surgery.recipe.manual import OptionHelp, StepHelp
from tools.generated import publish_page
from tools.step_groups import GROUPS

OPENING = """# Steps

Every step that a [recipe](recipes.md) can name, with the everyday ones first.
`surgery explain STEP` prints the same help.
"""


def page() -> Iterator[str]:
    steps = {name: step for name, step in TRANSFORMS.all().items() if not plugin_of(step)}
    require_grouped(steps)
    yield from (OPENING, "| Job | Steps |", "|---|---|")
    for group in GROUPS:
        yield f"| {_link(group.title)} | {', '.join(_link(f'`{name}`') for name in group.steps)} |"
    for group in GROUPS:
        yield f"\n## {group.title}\n\n{group.when}"
        for name in group.steps:
            yield from _section(name, StepHelp.of(steps[name]))


def require_grouped(steps: Collection[str]) -> None:
    """Each step is in exactly one group, and the groups name nothing else."""
    counts = Counter(name for group in GROUPS for name in group.steps)
    if misplaced := [name for name in steps if counts[name] != 1]:
        sys.exit(f"put each of these in one group of tools/step_groups.py: {', '.join(misplaced)}")
    if unknown := [name for name in counts if name not in steps]:
        sys.exit(f"tools/step_groups.py names steps that do not exist: {', '.join(unknown)}")


def _link(heading: str) -> str:
    anchor = heading.strip("`").lower().replace(" ", "-")
    return f"[{heading}](#{anchor})"


def _section(name: str, help: StepHelp) -> Iterator[str]:
    yield f"\n### {name}\n\n{help.text}"
    if help.options:
        yield "\n| Option | Value | Default | Meaning |\n|---|---|---|---|"
        yield from map(_row, help.options)


def _row(option: OptionHelp) -> str:
    default = "" if option.default in (None, [], {}) else f"`{json.dumps(option.default)}`"
    cells = f"`{option.name}`", option.kind, "required" if option.required else default, option.text
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    publish_page("steps.md", "\n".join(page()))
