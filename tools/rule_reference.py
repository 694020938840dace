"""docs/rules.md, from the rules' docstrings and the built-in targets."""

from collections import defaultdict
from collections.abc import Iterator

from surgery.checker import RULES, builtin_targets, load_target
from surgery.core.base.plugins import plugin_of
from tools.generated import publish_page

OPENING = """# Rules

Every rule that [`check`](unity.md) can report. `surgery explain RULE` prints the same help. The
severity is the usual one: a finding that cannot be decided is a warning, and a target can set
another.
"""


def page() -> Iterator[str]:
    targets = [load_target(name) for name in builtin_targets()]
    families = defaultdict(list)
    for rule in RULES.all().values():
        if not plugin_of(rule.function):
            families[rule.function.__module__.split(".")[3]].append(rule)
    yield OPENING
    for family in sorted(families, key=lambda name: (name != "general", name)):
        yield f"## {family.replace('_', '-')}\n"
        for rule in families[family]:
            running = ", ".join(target.name for target in targets if target.runs(rule))
            settings = ", ".join(f"`{name}`" for name in rule.settings)
            yield f"### {rule.name}\n\n{rule.help}\n"
            yield f"- Severity: {rule.severity}"
            yield f"- Targets: {'all' if rule.always else running or 'none built in'}"
            yield f"- Settings: {settings}\n" if settings else ""


if __name__ == "__main__":
    publish_page("rules.md", "\n".join(page()))
