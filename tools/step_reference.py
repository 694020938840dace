"""docs/steps.md, from the steps' docstrings and fields."""

import json
from collections import defaultdict
from collections.abc import Iterator

from surgery.core.base.plugins import plugin_of
from surgery.core.contract.steps import TRANSFORMS
from surgery.recipe.manual import OptionHelp, StepHelp
from tools.generated import publish_page

OPENING = """# Steps

Every step that a [recipe](recipes.md) can name. `surgery explain STEP` prints the same help.
"""


def page() -> Iterator[str]:
    steps = {name: step for name, step in TRANSFORMS.all().items() if not plugin_of(step)}
    families = defaultdict(list)
    for name, step in steps.items():
        families[step.__module__.split(".")[2]].append(f"[`{name}`](#{name})")
    yield from (OPENING, "| Family | Steps |", "|---|---|")
    yield from (f"| {family} | {', '.join(links)} |" for family, links in sorted(families.items()))
    for name, step in steps.items():
        help = StepHelp.of(step)
        yield f"\n## {name}\n\n{help.text}"
        if help.options:
            yield "\n| Option | Value | Default | Meaning |\n|---|---|---|---|"
            yield from map(_row, help.options)


def _row(option: OptionHelp) -> str:
    default = "" if option.default in (None, [], {}) else f"`{json.dumps(option.default)}`"
    cells = f"`{option.name}`", option.kind, "required" if option.required else default, option.text
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    publish_page("steps.md", "\n".join(page()))
